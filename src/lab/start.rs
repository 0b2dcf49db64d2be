//! `lab up`: starts a supervisor and waits for its guests.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use super::blueprint::Blueprint;
use super::commands::await_boot;
use super::dir::LabDir;
use super::lifetime::Process;
use super::{control, image, tool};
use crate::error::{Context, Error, Result};

pub struct Options {
    pub kvm: bool,
    /// The lab ends, and removes its files, when this process does.
    pub owner: Option<u32>,
}

/// What a new supervisor is told on its stdin.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub dir: PathBuf,
    pub image: PathBuf,
    pub blueprint: Blueprint,
    pub kvm: bool,
    pub owner: Option<Process>,
}

/// Boots a lab and returns the path of its topology file once every guest takes a login.
pub fn up(dir: &Path, blueprint: &Blueprint, options: &Options) -> Result<PathBuf> {
    let find = |id| {
        Process::find(id).ok_or_else(|| Error::bad_input(format!("--owner {id}: no such process.")))
    };
    let owner = options.owner.map(find).transpose()?;
    let dir = LabDir::new(dir)?;
    dir.check_free()?;
    if !cfg!(target_arch = "x86_64") {
        return Err(Error::could_not_run(
            "the lab's guests are x86-64, and so must this machine be.",
        ));
    }
    tool::require_all()?;
    let image = image::ensure()?;
    let launch = Launch {
        dir: dir.path().to_owned(),
        image,
        blueprint: blueprint.clone(),
        kvm: options.kvm,
        owner,
    };
    let hardware = &blueprint.hardware;
    let await_guest = |guest| {
        await_boot(
            &dir,
            guest,
            &hardware.node(guest).name,
            1,
            hardware.nodes.len(),
        )
    };

    let doing = "starting the lab's supervisor";
    let mut command = Command::new(std::env::current_exe().context(doing)?);
    command
        .args(["lab", "supervise"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut supervisor = command.spawn().context(doing)?;
    let mut leash = supervisor.stdin.take().expect("piped");
    let booted = control::send(&leash, &launch)
        .context(doing)
        .and_then(|()| control::read_answer::<()>(supervisor.stdout.take().expect("piped")))
        .and_then(|()| hardware.guests().try_for_each(await_guest))
        .and_then(|()| leash.write_all(b"\n").context(doing));
    // If this pipe closes with nothing more written, whatever the reason, the supervisor takes the lab down.
    drop(leash);
    let reaper = std::thread::spawn(move || supervisor.wait());
    if booted.is_err() {
        let _ = reaper.join();
    }
    booted.map(|()| dir.topology())
}
