//! `lab up`: starts a supervisor and waits for its guests.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use serde::{Deserialize, Serialize};

use super::blueprint::Blueprint;
use super::commands::await_boot;
use super::dir::LabDir;
use super::image::Image;
use super::lifetime::Process;
use super::system::System;
use super::{access, control, image, tool};
use crate::error::{Context, Error, Result};

pub struct Options {
    pub system: System,
    pub kvm: bool,
    /// The lab ends, and removes its files, when this process does.
    pub owner: Option<u32>,
}

const STARTING: &str = "starting the lab's supervisor";

/// What a new supervisor is told on its stdin.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub dir: PathBuf,
    pub image: Image,
    pub blueprint: Blueprint,
    pub kvm: bool,
    pub owner: Option<Process>,
}

/// Builds the guests' image, unless it is there already.
pub fn build_image(system: &System) -> Result<()> {
    tool::require_all()?;
    image::ensure(system)?;
    Ok(())
}

/// Boots a lab and returns the path of its topology file once every guest takes a login.
pub fn up(dir: &Path, blueprint: &Blueprint, options: &Options) -> Result<PathBuf> {
    let owner = options.owner.map(find_owner).transpose()?;
    let dir = LabDir::new(dir)?;
    dir.check_free()?;
    if !cfg!(target_arch = "x86_64") {
        return Err(Error::could_not_run(
            "the lab's guests are x86-64, and so must this machine be.",
        ));
    }
    tool::require_all()?;
    let launch = Launch {
        dir: dir.path().to_owned(),
        image: image::ensure(&options.system)?,
        blueprint: blueprint.clone(),
        kvm: options.kvm,
        owner,
    };

    let mut command = Command::new(std::env::current_exe().context(STARTING)?);
    command
        .args(["lab", "supervise"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut supervisor = command.spawn().context(STARTING)?;
    let leash = supervisor.stdin.take().expect("piped");
    let answer = supervisor.stdout.take().expect("piped");
    let booted = boot(&dir, &launch, leash, answer);
    let reaper = std::thread::spawn(move || supervisor.wait());
    if let Err(error) = booted {
        // The supervisor is taking the lab down.
        let _ = reaper.join();
        return Err(error);
    }
    Ok(dir.topology())
}

fn find_owner(id: u32) -> Result<Process> {
    Process::find(id).ok_or_else(|| Error::bad_input(format!("--owner {id}: no such process.")))
}

/// Gives the supervisor its lab, waits for the guests, and then asks for the lab to stay.
/// If `leash` closes before that, whatever the reason, the supervisor takes the lab down.
fn boot(dir: &LabDir, launch: &Launch, mut leash: ChildStdin, answer: ChildStdout) -> Result<()> {
    control::send(&leash, launch).context(STARTING)?;
    control::read_answer::<()>(answer)?;
    let hardware = &launch.blueprint.hardware;
    for guest in hardware.guests() {
        let name = &hardware.node(guest).name;
        await_boot(dir, guest, name, 1, hardware.nodes.len())?;
        for part in &launch.image.system.parts {
            let mut check = access::as_root(dir, guest, name, &["sh", "-c", part.check()]);
            tool::run(&mut check, &format!("starting {} on {name}", part.name()))?;
        }
    }
    leash.write_all(b"\n").context(STARTING)
}
