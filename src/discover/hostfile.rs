//! The hosts in a file that an owner has already: MPI's hostfile, a scheduler's list of nodes, or Ansible's inventory.

use std::collections::BTreeSet;
use std::path::Path;

use super::inventory::Inventory;
use crate::error::{Error, Result};
use crate::fabric;
use crate::text::printable;

/// Each of the hosts once.
pub fn read(path: &Path) -> Result<Vec<String>> {
    let text = fabric::read_text(path, "a hostfile")?;
    parse(&text).map_err(|why| Error::bad_input(format!("{}: {}", path.display(), printable(&why))))
}

fn parse(text: &str) -> Result<Vec<String>, String> {
    let text = text.trim_start_matches('\u{feff}');
    let mut lines = Vec::new();
    for line in text.split(['\n', '\r']) {
        let line = line.split('#').next().unwrap_or_default().trim();
        if !line.is_empty() && !line.starts_with(';') {
            lines.push(line);
        }
    }
    let hosts = if lines.iter().any(|line| line.starts_with("hosts:")) {
        Inventory::of_yaml(text)?.logins()?
    } else if lines
        .iter()
        .any(|line| line.starts_with('[') || line.contains("ansible_"))
    {
        Inventory::of_ini(&lines).logins()?
    } else {
        // A scheduler lists a host once for each of its slots.
        let all: BTreeSet<String> = lines.into_iter().flat_map(of_mpi_line).collect();
        all.into_iter().collect()
    };
    for host in &hosts {
        if host.contains('[') {
            return Err(format!(
                "{host} is a range. Put each host on a line of its own."
            ));
        }
        fabric::ssh_host(host)?;
    }
    if hosts.len() < 2 {
        return Err("it names fewer than two hosts. Put one on each line.".into());
    }
    Ok(hosts)
}

/// `n1 slots=16`, `n1:16`, `n1 16`, or several of those with commas or spaces between.
fn of_mpi_line(line: &str) -> Vec<String> {
    // Open MPI allows spaces round the `=` of an option.
    let joined = line.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let mut hosts = Vec::new();
    for word in joined.split(|c: char| c == ',' || c.is_whitespace()) {
        // MPICH has the slots after a colon, and then its options.
        let parts: Vec<&str> = word.split(':').collect();
        let host = match parts[..] {
            [host, slots] if is_number(slots) => host,
            [host, .., option] if option.contains('=') => host,
            _ => word,
        };
        if !host.is_empty() && !host.contains('=') && !is_number(host) {
            hosts.push(host.into());
        }
    }
    hosts
}

fn is_number(word: &str) -> bool {
    word.parse::<u32>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_programs_list_gives_the_same_hosts() {
        for text in [
            "n1\nroot@192.0.2.2\n",
            "\u{feff}# the rack\r\nn1 slots=16 max_slots=32\r\n\r\n  root@192.0.2.2\tslots = 16 # new\r\n",
            "n1:16\rroot@192.0.2.2:16:ifhn=x",
            "n1 16\nroot@192.0.2.2 16",
            "n1\nn1\nroot@192.0.2.2\nroot@192.0.2.2\n",
            "n1 slots=2, root@192.0.2.2 slots=2",
            "[ring]\nn1\nn2 ansible_host=192.0.2.2 ansible_user='root'\n; a note\n[all:vars]\nx=1\n[all:children]\nring\n",
            "[all]\nn1 ansible_port=22\nn2 ansible_ssh_user=root ansible_ssh_host=192.0.2.2\n[ring]\nn1\nn2",
            "all:\n  hosts:\n    n2: {ansible_host: 192.0.2.2, ansible_user: root}\n  children:\n    ring:\n      hosts:\n        n1:\n        n2:\n",
        ] {
            assert_eq!(parse(text).unwrap(), ["n1", "root@192.0.2.2"], "{text}");
        }
        for text in [
            "[ring]\na\nb\n[ring:vars]\nansible_user = me",
            "ring:\n  hosts: {a: , b: }\n  vars: {ansible_user: me}",
        ] {
            assert_eq!(parse(text).unwrap(), ["me@a", "me@b"]);
        }
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        for (text, why) in [
            ("[ring]\na\nb\n[web]\nc", "its groups differ (ring, web)"),
            ("c\n[ring]\na\nb", "its groups differ"),
            ("a ansible_port=2201\nb", "ssh config"),
            ("a\nb\nc;d", "is not a host name"),
            ("n[1-3]", "is a range"),
            ("[ring]\nn[1:3]", "is a range"),
            ("all:\n\thosts:\n\t\ta:", "YAML"),
            ("all:\n  hosts:\n    a:\u{a0}\n    b:\n    c:", "YAML"),
            ("n1\nn1", "fewer than two"),
        ] {
            let refusal = parse(text).unwrap_err();
            assert!(refusal.contains(why), "{text}: {refusal}");
        }
    }
}
