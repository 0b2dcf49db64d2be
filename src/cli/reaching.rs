//! The options of every command that logs in to nodes.

use std::fs::File;
use std::io::{IsTerminal, stdin};
use std::os::fd::AsFd;
use std::path::PathBuf;

use crate::error::{Context, Error, Result};
use crate::ssh::{agents, sudo};

#[derive(clap::Args)]
pub struct Reaching<A: clap::Args> {
    #[command(flatten)]
    args: A,
    /// Read the nodes' sudo password as one line from standard input
    #[arg(long, display_order = 90)]
    sudo_password_stdin: bool,
    /// Send this hopring binary to the nodes of its architecture; may be repeated
    #[arg(long, value_name = "FILE", display_order = 90)]
    agent: Vec<PathBuf>,
}

impl<A: clap::Args> Reaching<A> {
    /// Puts these options into effect, and returns the command's own.
    pub fn prepare(self) -> Result<A> {
        agents::prefer(&self.agent)
            .map_err(|cause| Error::bad_input(format!("--agent {cause}.")))?;
        // A terminal would echo the line. There the password is asked for, as without the option.
        if self.sudo_password_stdin && !stdin().is_terminal() {
            // Not through `Stdin`, whose buffer would take more than the line.
            let input = File::from(
                stdin()
                    .as_fd()
                    .try_clone_to_owned()
                    .context("--sudo-password-stdin")?,
            );
            sudo::read_password(input).map_err(|cause| {
                Error::bad_input(format!(
                    "--sudo-password-stdin: {cause}. Give it as the first line of standard input."
                ))
            })?;
        }
        Ok(self.args)
    }
}
