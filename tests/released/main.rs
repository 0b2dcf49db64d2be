//! What was promised at the release, held against the released binary itself. `scripts/test --all` runs these.

mod plans;
#[path = "../support/mod.rs"]
mod support;
mod upgrade;
