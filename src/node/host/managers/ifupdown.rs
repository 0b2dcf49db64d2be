//! `/etc/network/interfaces` and the files that it takes in, as ifupdown and ifupdown2 read them.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::claim::{self, Claim, File, Port};
use super::marks;
use crate::plan::state::Manager;

/// The words that end a stanza, beside those that begin with `allow-`.
const KEYWORDS: [&str; 9] = [
    "iface",
    "mapping",
    "auto",
    "source",
    "source-directory",
    "vlan",
    "rename",
    "no-auto-down",
    "no-scripts",
];

pub fn files(root: &Path) -> Vec<File> {
    let mut files: Vec<File> = Vec::new();
    let mut queue = vec![root.join("etc/network/interfaces")];
    while let Some(path) = queue.pop() {
        let Ok(real) = path.canonicalize() else {
            continue;
        };
        if files.iter().any(|file| file.path == real) {
            continue;
        }
        let Some(file) = claim::read(Manager::Ifupdown, real) else {
            continue;
        };
        for (start, line) in marks::lines(&file.text) {
            queue.extend(sourced(root, &path, &words(start, line)));
        }
        files.push(file);
    }
    files
}

/// The files that a line of the file at `from` takes in.
fn sourced(root: &Path, from: &Path, line: &[(Range<usize>, String)]) -> Vec<PathBuf> {
    let [(_, keyword), (_, named), ..] = line else {
        return Vec::new();
    };
    let pattern = match named.strip_prefix('/') {
        Some(absolute) => root.join(absolute),
        None => from.with_file_name(named),
    };
    match keyword.as_str() {
        "source" => matching(&pattern),
        "source-directory" => matching(&pattern)
            .iter()
            .flat_map(|folder| claim::within(folder))
            .filter(|path| path.extension().is_none())
            .collect(),
        _ => Vec::new(),
    }
}

fn matching(pattern: &Path) -> Vec<PathBuf> {
    let options = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    match glob::glob_with(&pattern.to_string_lossy(), options) {
        Ok(paths) => paths.flatten().collect(),
        Err(_) => Vec::new(),
    }
}

/// Each word of a line, with its place in the file.
fn words(start: usize, line: &[u8]) -> Vec<(Range<usize>, String)> {
    let mut words = Vec::new();
    let mut at = start;
    for word in line.split(u8::is_ascii_whitespace) {
        if !word.is_empty() {
            let text = String::from_utf8_lossy(word).into_owned();
            words.push((at..at + word.len(), text));
        }
        at += word.len() + 1;
    }
    words
}

fn names_one_of(ports: &[Port], word: &str) -> bool {
    let name = claim::without_label(word);
    ports.iter().any(|port| port.is_named(name))
}

/// `iface PORT inet manual` alone does nothing, and Proxmox writes it for every port. Under `auto`, ifupdown2 clears the port.
pub fn claim(text: &[u8], ports: &[Port]) -> Option<Claim> {
    let mut parts = Vec::new();
    let mut configures = false;
    let mut in_our_stanza = false;
    for (start, line) in marks::lines(text).filter(|(_, line)| !marks::is_idle(line)) {
        let words = words(start, line);
        let keyword = words[0].1.as_str();
        let whole_line = start..start + line.len();
        if keyword == "auto" || keyword.starts_with("allow-") {
            in_our_stanza = false;
            let ours: Vec<_> = words[1..]
                .iter()
                .filter(|(_, word)| names_one_of(ports, word))
                .map(|(at, _)| at.clone())
                .collect();
            configures |= !ours.is_empty();
            if ours.len() == words.len() - 1 {
                parts.push(whole_line);
            } else {
                parts.extend(ours);
            }
            continue;
        }
        if KEYWORDS.contains(&keyword) {
            in_our_stanza = keyword == "iface"
                && words
                    .get(1)
                    .is_some_and(|(_, name)| names_one_of(ports, name));
        }
        if in_our_stanza {
            configures |=
                keyword != "iface" || words.get(3).is_some_and(|(_, method)| method != "manual");
            parts.push(whole_line);
        }
    }
    if !configures {
        return None;
    }
    Some(Claim::Parts(parts))
}
