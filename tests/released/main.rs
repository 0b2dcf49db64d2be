//! What was promised at each release, held against the released binaries themselves. `scripts/test --all` runs these.

#[allow(dead_code, reason = "the namespace tests use more of it")]
#[path = "../namespaces/cluster.rs"]
mod cluster;
mod healed;
mod node_address;
mod plans;
mod releases;
#[path = "../support/mod.rs"]
mod support;
mod upgrade;
