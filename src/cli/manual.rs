//! What the program can say about itself: the file's schema, shell completions and manual pages.

use std::path::Path;

use super::output::Output;
use crate::error::{Context, Exit, Result};
use crate::fabric;

/// The schema is a JSON document already, so `--json` changes nothing.
pub fn schema() -> Exit {
    Output::new(false).file("schema", &format!("{:#}\n", fabric::schema()));
    Exit::Done
}

pub fn completions(mut command: clap::Command, shell: clap_complete::Shell, out: &Output) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "hopring", &mut script);
    out.file("completions", &String::from_utf8_lossy(&script));
    Exit::Done
}

pub fn pages(command: clap::Command, dir: &Path) -> Result<Exit> {
    std::fs::create_dir_all(dir)
        .and_then(|()| clap_mangen::generate_to(command, dir))
        .context(dir.display())
        .map(|()| Exit::Done)
}
