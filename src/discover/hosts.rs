//! The hosts that are to be discovered. Their ids and a ring's first node rest on their order.

use std::collections::HashMap;
use std::path::Path;

use super::hostfile;
use crate::error::{Context, Error, Result};
use crate::fabric::{self, Topology};
use crate::facts::NodeFacts;

/// The hosts in the arguments, which may have commas between them, and in the file. One argument alone can only be a file.
pub fn named(arguments: &[String], file: Option<&Path>) -> Result<Vec<String>> {
    if let ([only], None) = (arguments, file)
        && Path::new(only).exists()
    {
        return hostfile::read(Path::new(only));
    }
    let mut hosts = Vec::new();
    for argument in arguments {
        let names = argument.split(',').map(str::trim);
        hosts.extend(names.filter(|name| !name.is_empty()).map(String::from));
    }
    if let Some(file) = file {
        hosts.extend(hostfile::read(file)?);
    }
    if hosts.len() < 2 {
        return Err(Error::bad_input(
            "a fabric has two hosts or more. Name them, or give the path of a hostfile.",
        ));
    }
    Ok(hosts)
}

/// Refuses two hosts that are one machine.
pub fn check_distinct<'a>(
    hosts: &Topology,
    facts: impl Iterator<Item = &'a NodeFacts>,
) -> Result<()> {
    let mut seen = HashMap::new();
    for (node, facts) in hosts.nodes.iter().zip(facts) {
        // Containers on one machine share its boot id, but not its ports.
        let macs: Vec<_> = facts.links.iter().map(|link| link.mac).collect();
        if let Some(earlier) = seen.insert((&facts.boot_id, &facts.hostname, macs), &node.host) {
            return Err(Error::bad_input(format!(
                "{earlier} and {} are one machine, {}. Name it once.",
                node.host, facts.hostname
            )));
        }
    }
    Ok(())
}

/// A topology that only names the hosts, in order, and says how to reach them.
pub fn topology(mut hosts: Vec<String>, ssh_config: Option<&Path>) -> Result<Topology> {
    // A mistake is named by its place among the arguments, so they are checked before they are sorted.
    fabric::of_hosts(&hosts)?;
    sort(&mut hosts);
    let mut topology = fabric::of_hosts(&hosts)?;
    if let Some(config) = ssh_config {
        // The file that is printed may be saved anywhere.
        topology.ssh.config = Some(std::path::absolute(config).context("--ssh-config")?);
    }
    Ok(topology)
}

/// Sorts hosts by the machine's name, with `n2` before `n10`.
pub fn sort(hosts: &mut [String]) {
    hosts.sort_by_cached_key(|host| sort_key(host));
}

/// The name in runs of digits and of other bytes. Each run of digits comes after its length.
fn sort_key(host: &str) -> Vec<(usize, Vec<u8>)> {
    let machine = host.rsplit('@').next().unwrap_or(host).to_ascii_lowercase();
    let runs = machine
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let mut key = Vec::new();
    for run in runs {
        let digits = if run[0].is_ascii_digit() {
            run.len()
        } else {
            0
        };
        key.push((digits, run.to_vec()));
    }
    key
}
