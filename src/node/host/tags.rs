//! Starts, finds and stops the process that holds a port's relay tags, since a card forgets them when that ends.
//!
//! It is a service of its own, so that it outlives an ssh session and a restart of hopring's main service.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::fcntl::{Flock, FlockArg};
use nix::net::if_::if_nametoindex;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::{activity, lock, program};
use crate::node::poll::wait_until;
use crate::plan::change::Found;
use crate::plan::setting::{Item, Setting};
use crate::plan::tag::Tag;

/// For a holder to start or stop.
const TIMEOUT: Duration = Duration::from_secs(20);

/// What a holder says of itself.
#[derive(Serialize, Deserialize)]
pub struct Status {
    pub pid: u32,
    pub tags: Vec<Tag>,
    /// The call that failed and why, for as long as the card does not have the tags.
    pub refusal: Option<String>,
}

/// A holder goes by its port's index, and ends when that does.
fn name(index: u32) -> String {
    format!("tags-{index}")
}

fn status_file(index: u32) -> PathBuf {
    Path::new(lock::RUN).join(name(index) + ".json")
}

/// The file that a holder keeps locked while it runs.
pub fn lock_file(index: u32) -> io::Result<File> {
    lock::file(&(name(index) + ".lock"))
}

pub fn write_status(index: u32, status: &Status) -> io::Result<()> {
    let text = serde_json::to_string(status)?;
    crate::files::swap_in(&status_file(index), 0o600, text.as_bytes())
}

/// `None` unless a holder runs for this port.
pub fn status(port: &str) -> io::Result<Option<Status>> {
    match if_nametoindex(port) {
        Ok(index) => status_at(index),
        Err(nix::Error::ENODEV) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

fn status_at(index: u32) -> io::Result<Option<Status>> {
    let text = match fs::read(status_file(index)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => text?,
    };
    match Flock::lock(lock_file(index)?, FlockArg::LockSharedNonblock) {
        Ok(_) => Ok(None),
        Err((_, nix::Error::EWOULDBLOCK)) => Ok(Some(serde_json::from_slice(&text)?)),
        Err((_, error)) => Err(error.into()),
    }
}

pub fn list(ports: &BTreeSet<&str>) -> io::Result<Vec<Found>> {
    let mut found = Vec::new();
    for port in ports {
        if let Some(status) = status(port)? {
            let setting = Setting::new(port, Item::Tags(status.tags));
            found.push(Found::new(setting, true));
        }
    }
    Ok(found)
}

/// Returns once the holder has tried the card. A refusal is no failure here: the holder reports it, and keeps trying.
pub fn start(index: u32, tags: &[Tag]) -> io::Result<()> {
    forget(index)?;
    let binary = this_build()?;
    let index_text = index.to_string();
    let tags_text = serde_json::to_string(tags)?;
    let arguments = ["hold-tags", &index_text, &tags_text];
    let unit = format!("hopring-{}", name(index));
    if !program::start_unit(&unit, &[], &binary, &arguments)? {
        let mut holder = Command::new(binary);
        holder.args(arguments).process_group(0).current_dir("/");
        holder
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        holder.spawn()?;
    }
    wait_for(index, true, "the holder of the tags did not start")
}

/// The installed copy if it will do, since SELinux lets systemd start none from the agents' cache.
fn this_build() -> io::Result<PathBuf> {
    let size = fs::metadata("/proc/self/exe")?.len();
    if fs::metadata(program::INSTALLED).is_ok_and(|installed| installed.len() == size) {
        return Ok(program::INSTALLED.into());
    }
    std::env::current_exe()
}

/// Returns once the card no longer has the tags, and the RDMA device is closed.
pub fn stop(port: &str) -> io::Result<()> {
    let Some(status) = status(port)? else {
        return Ok(());
    };
    let index = if_nametoindex(port)?;
    match kill(Pid::from_raw(status.pid as i32), Signal::SIGTERM) {
        Ok(()) | Err(nix::Error::ESRCH) => {}
        Err(error) => return Err(error.into()),
    }
    wait_for(index, false, "the holder of the tags did not stop")?;
    forget(index)
}

fn forget(index: u32) -> io::Result<()> {
    match fs::remove_file(status_file(index)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

fn wait_for(index: u32, is_to_run: bool, otherwise: &str) -> io::Result<()> {
    activity::wait_for(|| {
        wait_until(TIMEOUT, otherwise, || {
            Ok(status_at(index)?.is_some() == is_to_run)
        })
    })
}
