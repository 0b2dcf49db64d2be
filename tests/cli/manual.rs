use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::hopring;

fn files(folder: &str, ending: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.to_str().unwrap().ends_with(ending))
        .collect()
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    ["docs", "docs/contributing", "."]
        .map(|folder| files(folder, ".md"))
        .concat()
        .into_iter()
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

fn blocks(language: &str) -> Vec<String> {
    let of_page = |text: String| {
        text.split("```")
            .filter_map(|block| {
                block
                    .strip_prefix(&format!("{language}\n"))
                    .map(str::to_owned)
            })
            .collect::<Vec<_>>()
    };
    pages().flat_map(|(_, text)| of_page(text)).collect()
}

#[test]
fn every_example_topology_plans() {
    let examples = [
        blocks("yaml"),
        files("topologies", ".yaml")
            .iter()
            .map(|path| fs::read_to_string(path).unwrap())
            .collect(),
    ]
    .concat();
    assert!(examples.len() >= 10);
    for example in examples {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, example).unwrap();
        hopring(&["plan", "--offline", file.path().to_str().unwrap()]).exits(0);
    }
}

/// The words after each `hopring` in a block of commands, or in a span of code that starts with it or with a command.
fn documented_commands() -> Vec<String> {
    let typed = blocks("console").concat();
    let typed = typed
        .lines()
        .filter_map(|line| line.strip_prefix("$ "))
        .map(str::to_owned);
    let lines = Vec::from_iter(
        blocks("sh")
            .concat()
            .lines()
            .map(str::to_owned)
            .chain(typed),
    );
    let in_blocks = lines
        .iter()
        .flat_map(|line| line.split(" #").next().unwrap().split(['&', '|']));
    let in_blocks = in_blocks.filter_map(|part| Some(part.split_once("hopring ")?.1.to_owned()));

    let prose =
        String::from_iter(pages().map(|(_, text)| String::from_iter(text.split("```").step_by(2))));
    let help = hopring(&["-h"]).stdout;
    let is_a_command =
        |span: &&str| help.contains(&format!("\n  {}  ", span.split(' ').next().unwrap()));
    let spans = prose.split('`').skip(1).step_by(2);
    let in_prose = spans.filter_map(|span| {
        span.strip_prefix("hopring ")
            .or(Some(span).filter(is_a_command))
    });
    Vec::from_iter(in_blocks.chain(in_prose.map(str::to_owned)))
}

#[test]
fn every_documented_command_and_flag_exists() {
    let commands = BTreeSet::from_iter(documented_commands());
    assert!(commands.len() > 60, "{commands:?}");
    for command in commands {
        let words = Vec::from_iter(
            command
                .split([' ', '\n', '[', ']'])
                .map(|word| word.split('=').next().unwrap())
                .take_while(|word| *word != "--"),
        );
        let named = if words[0] == "lab" {
            words.len().min(2)
        } else {
            1
        };
        let help = hopring(&[&words[..named], &["-h"]].concat())
            .exits(0)
            .stdout;
        for flag in words.iter().filter(|word| word.starts_with("--")) {
            assert!(
                help.split([' ', '\n', '[']).any(|word| word == *flag),
                "{command}: {flag}"
            );
        }
    }
}

#[test]
fn every_console_example_has_its_output() {
    for block in blocks("console") {
        assert!(
            block
                .lines()
                .any(|line| !line.starts_with("$ ") && line != "..."),
            "run scripts/manual for {block}"
        );
    }
}

fn anchors(page: &str) -> Vec<String> {
    let headings = page
        .lines()
        .filter_map(|line| line.strip_prefix('#'))
        .map(|line| line.trim_start_matches('#').trim());
    let kept =
        |heading: &str| heading.replace(|c: char| !c.is_alphanumeric() && c != ' ' && c != '-', "");
    headings
        .map(|heading| kept(heading).replace(' ', "-").to_lowercase())
        .collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (path, text) in pages() {
        let targets = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            assert!(file.exists(), "{}: {target}", path.display());
            let is_there = anchor.is_empty()
                || anchors(&fs::read_to_string(file).unwrap()).contains(&anchor.into());
            assert!(is_there, "{}: {target}", path.display());
        }
    }
}
