//! The process that holds one port's relay tags in its card. `host/tags.rs` starts and stops it.

mod mlx5;

use std::fs;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::fcntl::{Flock, FlockArg};
use nix::net::if_::if_indextoname;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;

use crate::node::host::rdma;
use crate::node::host::tags::{self, Status};
use crate::plan::tag::Tag;
use mlx5::Rules;

/// How often it looks whether the port and its RDMA device are still there.
const LOOK_MS: u16 = 500;
/// How long after a card's refusal it tries again.
const RETRY: Duration = Duration::from_secs(10);

/// An RDMA device. One that is made anew has the same name, but another folder in sysfs.
#[derive(PartialEq)]
struct Device {
    name: String,
    folder: PathBuf,
    inode: u64,
}

impl Device {
    fn on(port: &str) -> Option<Self> {
        let rdma = rdma::port_of(port)?;
        let folder = rdma.folder();
        Some(Self {
            inode: fs::metadata(&folder).ok()?.ino(),
            name: rdma.device,
            folder,
        })
    }

    fn is_there(&self) -> bool {
        fs::metadata(&self.folder).is_ok_and(|folder| folder.ino() == self.inode)
    }
}

/// One attempt to give the card its tags.
struct Attempt {
    device: Option<Device>,
    rules: Result<Rules, String>,
    at: Instant,
}

impl Attempt {
    fn new(port: &str, tags: &[Tag]) -> Self {
        let device = Device::on(port);
        let rules = match &device {
            Some(device) => Rules::add(&device.name, tags),
            None => Err("the port has no RDMA device".into()),
        };
        let at = Instant::now();
        Self { device, rules, at }
    }

    fn still_stands(&self) -> bool {
        let is_same_device = self.device.as_ref().is_some_and(Device::is_there);
        is_same_device && (self.rules.is_ok() || self.at.elapsed() < RETRY)
    }
}

/// Runs until it is told to stop or the port goes, as at a driver reload. It removes the rules before it returns: one
/// owner's card sent at a fraction of its speed after their holder had been killed.
pub fn hold(index: u32, tags_as_json: &str) -> io::Result<()> {
    let endings: SigSet = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]
        .into_iter()
        .collect();
    endings.thread_block()?;
    let signals = SignalFd::new(&endings)?;
    let _running = Flock::lock(tags::lock_file(index)?, FlockArg::LockExclusive)
        .map_err(|(_, error)| error)?;

    let mut status = Status {
        pid: std::process::id(),
        tags: serde_json::from_str(tags_as_json)?,
        refusal: None,
    };
    let mut is_first = true;
    while let Some(port) = name_of(index) {
        let attempt = Attempt::new(&port, &status.tags);
        let refusal = attempt.rules.as_ref().err().cloned();
        if is_first || refusal != status.refusal {
            is_first = false;
            status.refusal = refusal;
            tags::write_status(index, &status)?;
        }
        loop {
            let mut watched = [PollFd::new(signals.as_fd(), PollFlags::POLLIN)];
            if poll(&mut watched, PollTimeout::from(LOOK_MS))? > 0 {
                return Ok(());
            }
            if !attempt.still_stands() || name_of(index).is_none() {
                break;
            }
        }
    }
    Ok(())
}

/// `None` once the port has gone.
fn name_of(index: u32) -> Option<String> {
    let name = if_indextoname(index).ok()?.to_string_lossy().into_owned();
    // nix gives an empty name for an index that there is not.
    if name.is_empty() { None } else { Some(name) }
}
