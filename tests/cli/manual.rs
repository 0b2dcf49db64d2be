use std::fs;
use std::path::{Path, PathBuf};

use crate::hopring;

fn files(folder: &str, ending: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.to_str().unwrap().ends_with(ending)).collect()
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    [files("docs", ".md"), files(".", "README.md")]
        .concat()
        .into_iter()
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

fn blocks(language: &str) -> Vec<String> {
    let of_page = |text: String| {
        text.split("```")
            .filter_map(|block| block.strip_prefix(&format!("{language}\n")).map(str::to_owned))
            .collect::<Vec<_>>()
    };
    pages().flat_map(|(_, text)| of_page(text)).collect()
}

#[test]
fn every_example_topology_plans() {
    let examples =
        [blocks("yaml"), files("topologies", ".yaml").iter().map(|path| fs::read_to_string(path).unwrap()).collect()]
            .concat();
    assert!(examples.len() >= 10);
    for example in examples {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, example).unwrap();
        hopring(&["plan", "--offline", file.path().to_str().unwrap()]).exits(0);
    }
}

#[test]
fn every_example_command_and_flag_exists() {
    let blocks = blocks("sh").concat();
    let commands: Vec<&str> = blocks
        .lines()
        .flat_map(|line| line.split("&&"))
        .filter_map(|part| part.trim().strip_prefix("hopring "))
        .collect();
    assert!(commands.len() > 15);
    for command in commands {
        let words: Vec<&str> = command.split([' ', '=']).take_while(|word| *word != "#").collect();
        let help = hopring(&[&words[..if words[0] == "lab" { 2 } else { 1 }], &["-h"]].concat()).exits(0);
        words.iter().filter(|word| word.starts_with("--")).fold(help, |help, flag| help.says(flag));
    }
}

#[test]
fn every_link_leads_to_a_file() {
    for (path, text) in pages() {
        let targets = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next())
            .filter(|target| !target.contains("://"));
        targets.for_each(|target| assert!(path.with_file_name(target).exists(), "{}: {target}", path.display()));
    }
}
