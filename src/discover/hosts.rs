//! The hosts that are to be discovered. Their ids and a ring's first node rest on their order.

use std::path::Path;

use crate::error::{Context, Result};
use crate::fabric::{self, Topology};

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
