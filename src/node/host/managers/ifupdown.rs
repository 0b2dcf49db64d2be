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
        let real = path
            .canonicalize()
            .ok()
            .filter(|real| files.iter().all(|file| file.path != *real));
        let Some(file) = real.and_then(|real| claim::read(Manager::Ifupdown, real)) else {
            continue;
        };
        queue.extend(
            marks::lines(&file.text)
                .flat_map(|(start, line)| sourced(root, &path, &words(start, line))),
        );
        files.push(file);
    }
    files
}

fn sourced(root: &Path, from: &Path, line: &[(Range<usize>, String)]) -> Vec<PathBuf> {
    let [(_, keyword), (_, named), ..] = line else {
        return Vec::new();
    };
    let path = named.strip_prefix('/').map_or_else(
        || from.with_file_name(named),
        |absolute| root.join(absolute),
    );
    let options = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let found = || {
        glob::glob_with(&path.to_string_lossy(), options)
            .into_iter()
            .flatten()
            .flatten()
    };
    match keyword.as_str() {
        "source" => found().collect(),
        "source-directory" => found()
            .flat_map(|folder| claim::within(&folder))
            .filter(|path| path.extension().is_none())
            .collect(),
        _ => Vec::new(),
    }
}

/// Each word of a line, with its place in the file.
fn words(start: usize, line: &[u8]) -> Vec<(Range<usize>, String)> {
    let placed = line.split(u8::is_ascii_whitespace).scan(start, |at, word| {
        let range = *at..*at + word.len();
        *at = range.end + 1;
        Some((range, String::from_utf8_lossy(word).into_owned()))
    });
    placed.filter(|(range, _)| !range.is_empty()).collect()
}

/// `iface PORT inet manual` alone does nothing, and Proxmox writes it for every port. Under `auto`, ifupdown2 clears the port.
pub fn claim(text: &[u8], ports: &[Port]) -> Option<Claim> {
    // `eth0:1` is a further address of eth0.
    let is_ours = |word: &str| {
        ports
            .iter()
            .any(|port| port.is_named(word.split(':').next().unwrap_or(word)))
    };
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
                .filter(|(_, word)| is_ours(word))
                .map(|(at, _)| at.clone())
                .collect();
            configures |= !ours.is_empty();
            parts.extend(if ours.len() == words.len() - 1 {
                vec![whole_line]
            } else {
                ours
            });
            continue;
        }
        if KEYWORDS.contains(&keyword) {
            in_our_stanza =
                keyword == "iface" && words.get(1).is_some_and(|(_, name)| is_ours(name));
        }
        if in_our_stanza {
            configures |=
                keyword != "iface" || words.get(3).is_some_and(|(_, method)| method != "manual");
            parts.push(whole_line);
        }
    }
    configures.then_some(Claim::Parts(parts))
}
