//! What Intel MPI would find on this node: the system's UCX, and the devices of libfabric's verbs provider.

use std::process::Command;

use super::{query, ucx};
use crate::facts::libraries::{Libraries, Verbs};

/// `fi_info` fails if the provider has no device. Any other failure says nothing.
const LIST: &str = "fi_info -p verbs || [ $? = 61 ]";

pub fn libraries() -> Libraries {
    let ucx = match ucx::ask(&["libucp.so.0".into()], &Vec::new()) {
        Some(found) => found.verbs,
        None => Verbs::NotInstalled,
    };
    let libfabric = match query::output(
        Command::new("sh")
            .args(["-c", LIST])
            .env_remove("FI_PROVIDER"),
    ) {
        Ok(text) => Verbs::Devices(domains(&text)),
        Err(_) => Verbs::Unknown,
    };
    Libraries {
        ucx,
        libfabric,
        nccl: None,
    }
}

/// The verbs provider names each of its domains after the device.
fn domains(listing: &str) -> Vec<String> {
    let mut names: Vec<String> = listing
        .lines()
        .filter_map(|line| line.trim().strip_prefix("domain: "))
        .map(String::from)
        .collect();
    names.sort();
    names.dedup();
    names
}
