//! `/etc/network/interfaces` and the files that it takes in, as ifupdown and ifupdown2 read them.
//! Where the two differ, a port counts as claimed if either would claim it.

mod names;
mod sources;
mod syntax;
#[cfg(test)]
mod tests;
mod uses;

use std::ops::Range;

use super::claim::{Claim, File, Port, Use};
use crate::facts::obstacle::Obstacle;
use crate::plan::state::Manager;
use names::Mention;
pub use sources::find;
use syntax::{Line, Stanza};

/// The ports' own stanzas, and their names in `auto` lines.
/// `iface PORT inet manual` alone does nothing, and Proxmox writes it for every port. Under `auto`, ifupdown2 clears the port.
pub fn claim(file: &File, files: &[File], ports: &[Port]) -> Option<Claim> {
    let mut parts = Vec::new();
    let mut configures = false;
    for stanza in syntax::stanzas(&file.text) {
        if stanza.head.is_start_list() {
            let listed = parts_of_list(&stanza.head, ports);
            configures |= !listed.is_empty();
            parts.extend(listed);
        } else if stanza
            .interface()
            .is_some_and(|name| is_one_of(name, ports))
        {
            configures |= stanza.has_settings() || all_stanzas(files).iter().any(starts_all);
            parts.push(stanza.head.at);
            parts.extend(stanza.options.into_iter().map(|line| line.at));
        }
    }
    if !configures {
        return None;
    }
    Some(Claim::Parts(parts))
}

fn is_one_of(word: &str, ports: &[Port]) -> bool {
    ports.iter().any(|port| names::is_name_of(word, port))
}

/// The ports' names in an `auto` line, or the whole line if it has no others.
fn parts_of_list(line: &Line, ports: &[Port]) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    for word in &line.values {
        if is_one_of(&word.text, ports) {
            parts.push(word.at.clone());
        }
    }
    if !parts.is_empty() && parts.len() == line.values.len() {
        parts.clear();
        parts.push(line.at.clone());
    }
    parts
}

fn all_stanzas(files: &[File]) -> Vec<Stanza> {
    let mut stanzas = Vec::new();
    for file in files {
        if file.manager == Manager::Ifupdown {
            stanzas.extend(syntax::stanzas(&file.text));
        }
    }
    stanzas
}

fn starts_all(stanza: &Stanza) -> bool {
    stanza.head.key == "auto" && stanza.head.texts().contains(&"all")
}

pub fn obstacles(file: &File, files: &[File], port: &Port) -> Vec<Obstacle> {
    let mut obstacles = Vec::new();
    for stanza in syntax::stanzas(&file.text) {
        if let Some((used, line)) = uses::of(&stanza, port) {
            let what = format!("{} ({})", used.said_of(port), place(line));
            let mut obstacle = Obstacle::new(&file.path, &what);
            if let (Use::Member(master), Some(interface)) = (&used, stanza.interface()) {
                let all = all_stanzas(files);
                obstacle.takes_the_port = is_started(master, &all) || is_started(interface, &all);
            }
            obstacles.push(obstacle);
        } else if let Some(what) = inseparable(&stanza, port) {
            let what = format!("{what} ({})", place(&stanza.head));
            obstacles.push(Obstacle::new(&file.path, &what));
        }
    }
    obstacles
}

fn place(line: &Line) -> String {
    format!("`{}`, line {}", line.key, line.number)
}

/// What a stanza does to the port in a way that cannot be commented out for that port alone.
fn inseparable(stanza: &Stanza, port: &Port) -> Option<String> {
    let name = &port.names[0];
    let head = &stanza.head;
    let words = match stanza.interface() {
        Some(interface) if stanza.has_settings() => vec![interface],
        None if head.is_start_list() || head.key == "rename" => head.texts(),
        _ => return None,
    };
    for word in &words {
        let is_name = names::is_name_of(word, port);
        let is_pattern =
            names::is_pattern_for(word, port) || names::mention(word, port) == Some(Mention::Port);
        if head.key == "rename" {
            let keeps_its_name = word.rsplit('=').next().is_some_and(|new| new == name);
            if (is_name || is_pattern) && !keeps_its_name {
                return Some(format!("renames {name}"));
            }
        } else if !is_name && is_pattern {
            return Some(format!("configures {name} as one of {word}"));
        } else if is_name && head.is_continued && words.len() > 1 {
            // ifupdown2 continues a comment too, so a mark there would hide the other names from it.
            return Some(format!("lists {name} in a line that a backslash continues"));
        }
    }
    None
}

/// Whether a boot brings the interface up, for its own sake or for that of one which is built on it.
fn is_started(interface: &str, stanzas: &[Stanza]) -> bool {
    let mut waiting = vec![interface];
    let mut seen = Vec::new();
    while let Some(name) = waiting.pop() {
        if seen.contains(&name) {
            continue;
        }
        seen.push(name);
        let device = Port {
            names: vec![name.into()],
            ..Port::default()
        };
        for stanza in stanzas {
            if starts(stanza, &device) {
                return true;
            }
            if uses::of(stanza, &device).is_some() {
                waiting.extend(stanza.interface());
            }
        }
    }
    false
}

fn starts(stanza: &Stanza, device: &Port) -> bool {
    stanza.head.is_start_list() && names::mention_in_list(&stanza.head.texts(), device).is_some()
}
