//! The probe as it runs on a card: two agents poll, with `tests/shm-verbs` for their verbs. Its log is the witness.

mod cards;
mod faults;
mod figures;
mod rig;
#[path = "../support/mod.rs"]
mod support;
