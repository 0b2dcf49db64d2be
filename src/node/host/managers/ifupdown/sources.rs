//! Finds `/etc/network/interfaces` and the files that it takes in.

use std::path::{Path, PathBuf};

use super::syntax;
use crate::node::host::managers::found::Found;
use crate::plan::state::Manager;

/// Proxmox keeps the changes that are not yet applied in the second, and moves it over the first at boot.
const MAIN_FILES: [&str; 2] = ["etc/network/interfaces", "etc/network/interfaces.new"];

pub fn find(root: &Path, found: &mut Found) {
    for file in MAIN_FILES {
        follow(root, &root.join(file), found);
    }
}

fn follow(root: &Path, path: &Path, found: &mut Found) {
    let Some(real) = found.resolve(path) else {
        return;
    };
    if found.files.iter().any(|file| file.path == real) {
        return;
    }
    let Some(file) = found.read(Manager::Ifupdown, real) else {
        return;
    };
    for stanza in syntax::stanzas(&file.text) {
        for word in stanza.head.texts() {
            let named = word.trim_matches(['"', '\'']);
            let pattern = match named.strip_prefix('/') {
                Some(absolute) => root.join(absolute),
                None => path.with_file_name(named),
            };
            for sourced in sourced(&stanza.head.key, &pattern, found) {
                if !sourced.is_dir() {
                    follow(root, &sourced, found);
                }
            }
        }
    }
}

fn sourced(keyword: &str, pattern: &Path, found: &mut Found) -> Vec<PathBuf> {
    match keyword {
        "source" => matching(pattern, found),
        "source-directory" => {
            let mut paths = Vec::new();
            for folder in matching(pattern, found) {
                paths.extend(found.within(&folder));
            }
            paths.retain(|path| has_plain_name(path));
            paths
        }
        _ => Vec::new(),
    }
}

fn has_plain_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.iter()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte))
}

fn matching(pattern: &Path, found: &mut Found) -> Vec<PathBuf> {
    let options = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    // To a shell, a pattern that is not well formed is a name, and two stars are one.
    let written = pattern.to_string_lossy().replace("**", "*");
    let Ok(matches) = glob::glob_with(&written, options) else {
        return vec![pattern.into()];
    };
    let mut paths = Vec::new();
    for matched in matches {
        match matched {
            Ok(path) => paths.push(path),
            Err(error) => found.unread.push((error.path().into(), error.into())),
        }
    }
    paths
}
