//! Each command that a message advises, with its flags, is one that some test types as it was printed.

use std::collections::BTreeSet;
use std::fs;

use crate::support::advice::arguments;

const VERBS: [&str; 20] = [
    "plan", "apply", "validate", "run", "heal", "watch", "down", "bench", "export", "inspect",
    "discover", "compare", "report", "lab", "status", "logs", "stop", "copy", "fetch", "forecast",
];

fn texts(pattern: &str) -> Vec<(String, String)> {
    let paths = glob::glob(&format!("{}/{pattern}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    paths
        .flatten()
        .map(|path| {
            (
                path.display().to_string(),
                fs::read_to_string(path).unwrap(),
            )
        })
        .collect()
}

/// The commands in a line, each as its name and flags: `apply --reboot`.
fn commands(line: &str) -> Vec<String> {
    let mut commands = Vec::new();
    for (start, name) in line.match_indices("hopring ") {
        let words = arguments(&line[start + name.len()..]);
        if !words.first().is_some_and(|verb| VERBS.contains(verb)) {
            continue;
        }
        let length = if words[0] == "lab" { 2 } else { 1 };
        let (name, rest) = words.split_at(length.min(words.len()));
        let flags = rest
            .iter()
            .filter(|word| word.starts_with("--") && word.len() > 2);
        commands.push(
            name.iter()
                .chain(flags)
                .copied()
                .collect::<Vec<_>>()
                .join(" "),
        );
    }
    commands
}

#[test]
fn every_advised_command_is_followed_by_a_test() {
    let mut advised = BTreeSet::new();
    for (path, text) in texts("src/**/*.rs") {
        if path.rsplit_once("/src/").unwrap().1.contains("test") {
            continue;
        }
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for line in product
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"))
        {
            advised.extend(commands(line));
        }
    }
    let mut followed = BTreeSet::new();
    for (_, text) in texts("tests/**/*.rs") {
        for call in [".follow(", ".advice("] {
            for after in text.split(call).skip(1) {
                let statement = after.split(';').next().unwrap();
                followed.extend(statement.split('"').skip(1).step_by(2).flat_map(commands));
            }
        }
    }
    assert!(advised.len() > 25, "{advised:?}");
    let untried: Vec<&String> = advised.difference(&followed).collect();
    assert!(untried.is_empty(), "no test follows {untried:?}");
}
