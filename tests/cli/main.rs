//! What needs no node: the command line's promises, stored files, and the manual.

mod advice;
mod files;
mod manual;
mod promises;
mod structure;
#[path = "../support/mod.rs"]
mod support;

use std::process::Command;

fn hopring(words: &[&str]) -> support::Ran {
    support::run(
        Command::new(support::HOPRING)
            .args(words)
            .current_dir(env!("CARGO_MANIFEST_DIR")),
    )
}
