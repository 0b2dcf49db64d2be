//! What was promised at the release, held against the released binary itself. `scripts/test --all` runs these.

#[allow(dead_code, reason = "the namespace tests use more of it")]
#[path = "../namespaces/cluster.rs"]
mod cluster;
mod node_address;
mod plans;
#[path = "../support/mod.rs"]
mod support;
mod upgrade;
