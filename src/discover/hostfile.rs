//! The hosts in a file that an owner has already: MPI's hostfile, a scheduler's list of nodes, or Ansible's inventory.

use std::path::Path;

use serde_json::Value;

use crate::error::{Error, Result};
use crate::fabric;

/// The hosts in the order of the file, each once.
pub fn read(path: &Path) -> Result<Vec<String>> {
    let text = fabric::read_text(path, "a hostfile")?;
    let hosts = parse(&text);
    if hosts.len() < 2 {
        return Err(Error::bad_input(format!(
            "{}: it names fewer than two hosts. Put one on each line.",
            path.display()
        )));
    }
    Ok(hosts)
}

fn parse(text: &str) -> Vec<String> {
    let mut listed = Vec::new();
    of_yaml_group(&fabric::keys_as_json(text), &mut listed);
    if listed.is_empty() {
        listed = of_lines(text);
    }
    // A scheduler lists a host once for each of its slots.
    let mut seen = std::collections::HashSet::new();
    listed.retain(|host| seen.insert(host.clone()));
    listed
}

fn of_lines(text: &str) -> Vec<String> {
    let mut hosts = Vec::new();
    let mut section = None;
    for line in text.trim_start_matches('\u{feff}').lines() {
        let line = line.split(['#', ';']).next().unwrap_or_default().trim();
        if line.starts_with('[') {
            section = Some(line);
        } else if section.is_none() {
            hosts.extend(of_mpi_line(line));
        } else if !section.is_some_and(|name| name.contains(':')) {
            // Not `[all:vars]` or `[all:children]`.
            hosts.extend(of_inventory_line(line));
        }
    }
    hosts
}

/// `n1 slots=16`, `n1:16`, or several hosts with commas or spaces between.
fn of_mpi_line(line: &str) -> Vec<String> {
    if line.contains("ansible_") {
        return of_inventory_line(line).into_iter().collect();
    }
    let mut hosts = Vec::new();
    let words = line.split(|c: char| c == ',' || c.is_whitespace());
    // Open MPI allows spaces round the `=` of an option.
    let names = words.filter(|word| !word.is_empty()).take_while(|word| {
        !word.contains('=')
            && !["slots", "max_slots", "max-slots", "cpu", "count"].contains(word)
            && !is_number(word)
    });
    for name in names {
        match name.split_once(':') {
            Some((host, slots)) if is_number(slots) => hosts.push(host.into()),
            _ => hosts.push(name.into()),
        }
    }
    hosts
}

fn is_number(word: &str) -> bool {
    word.parse::<u32>().is_ok()
}

/// `n1 ansible_host=192.0.2.1 ansible_user=root`
fn of_inventory_line(line: &str) -> Option<String> {
    let name = line.split_whitespace().next()?;
    let host = variable(line, "ansible_host=");
    Some(login(variable(line, "ansible_user="), host.unwrap_or(name)))
}

fn variable<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let value = line
        .split_whitespace()
        .find_map(|word| word.strip_prefix(key))?;
    Some(value.trim_matches(['"', '\'']))
}

/// Adds the keys under every `hosts`, however deep.
fn of_yaml_group(group: &Value, listed: &mut Vec<String>) {
    for (key, value) in group.as_object().into_iter().flatten() {
        if key != "hosts" {
            of_yaml_group(value, listed);
            continue;
        }
        for (name, variables) in value.as_object().into_iter().flatten() {
            let host = variables["ansible_host"].as_str().unwrap_or(name);
            listed.push(login(variables["ansible_user"].as_str(), host));
        }
    }
}

fn login(user: Option<&str>, host: &str) -> String {
    match user {
        Some(user) => format!("{user}@{host}"),
        None => host.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_programs_list_gives_the_same_hosts() {
        for text in [
            "n1\nroot@192.0.2.2\n",
            "\u{feff}# the rack\r\nn1 slots=16 max_slots=32\r\n\r\n  root@192.0.2.2\tslots = 16 # new\r\n",
            "n1:16\nroot@192.0.2.2:16",
            "n1 16\nroot@192.0.2.2 16",
            "n1\nn1\nroot@192.0.2.2\nroot@192.0.2.2\n",
            "n1, root@192.0.2.2",
            "[ring]\nn1\nn2 ansible_host=192.0.2.2 ansible_user='root'\n[all:vars]\nx=1\n[all:children]\nring\n",
            "n1\nn2 ansible_user=root ansible_host=192.0.2.2\n",
            "all:\n  children:\n    ring:\n      hosts:\n        n1:\n        n2: {ansible_host: 192.0.2.2, ansible_user: root}\n",
        ] {
            assert_eq!(parse(text), ["n1", "root@192.0.2.2"], "{text}");
        }
    }
}
