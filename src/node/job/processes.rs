//! This process's descendants: finding them, and ending them.

use std::collections::HashMap;
use std::fs;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::node::host::sysfs;
use crate::node::poll::{Timeout, poll_until};
use crate::node::protocol::job::{LINGER, Manner, Swept};

/// How long a process has after each kind of signal.
const GRACE: Duration = Duration::from_secs(5);
const KILLS: u32 = 25;
const GLANCE: Duration = Duration::from_millis(10);

pub fn descendants() -> Vec<Pid> {
    let mut children: HashMap<i32, Vec<Pid>> = HashMap::new();
    for pid in sysfs::names("/proc")
        .iter()
        .filter_map(|name| name.parse().ok())
    {
        children
            .entry(parent_of(pid).unwrap_or(0))
            .or_default()
            .push(Pid::from_raw(pid));
    }
    let mut found = children.remove(&Pid::this().as_raw()).unwrap_or_default();
    let mut next = 0;
    while let Some(pid) = found.get(next) {
        found.extend(children.remove(&pid.as_raw()).unwrap_or_default());
        next += 1;
    }
    found
}

/// The line is `PID (NAME) STATE PARENT ...`, and the name may hold any bytes (proc_pid_stat(5)).
fn parent_of(pid: i32) -> Option<i32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&stat)
        .rsplit_once(')')?
        .1
        .split_whitespace()
        .nth(1)?
        .parse()
        .ok()
}

pub fn has_rdma_open(pid: Pid) -> bool {
    let files = fs::read_dir(format!("/proc/{pid}/fd"))
        .into_iter()
        .flatten()
        .flatten();
    let mut targets = files.filter_map(|file| fs::read_link(file.path()).ok());
    targets.any(|target| {
        target
            .to_string_lossy()
            .starts_with("/dev/infiniband/uverbs")
    })
}

/// Collects each child that has ended, with its status as a shell gives it. Returns whether any is left.
pub fn reap(mut ended: impl FnMut(Pid, u8)) -> bool {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(pid, code)) => ended(pid, code as u8),
            Ok(WaitStatus::Signaled(pid, signal, _)) => ended(pid, 128 + signal as u8),
            Ok(WaitStatus::StillAlive) => return true,
            Err(Errno::ECHILD) => return false,
            _ => {}
        }
    }
}

pub fn end_all(manner: Manner) -> Swept {
    if manner == Manner::Patience && are_gone_within(LINGER) || are_gone_within(Duration::ZERO) {
        return Swept::Nothing;
    }
    let ask = |signal, patience| {
        send(&[signal, Signal::SIGCONT]);
        are_gone_within(patience)
    };
    if manner == Manner::Interrupt && ask(Signal::SIGINT, GRACE) || ask(Signal::SIGTERM, GRACE) {
        return Swept::Signalled;
    }
    // Again and again, since a process may fork between being found and being killed.
    if (0..KILLS).any(|_| ask(Signal::SIGKILL, GRACE / KILLS)) {
        Swept::Killed
    } else {
        Swept::Left(descendants().len())
    }
}

fn send(signals: &[Signal]) {
    for pid in descendants() {
        // It may have just ended.
        let _ = signals.iter().try_for_each(|signal| kill(pid, *signal));
    }
}

fn are_gone_within(patience: Duration) -> bool {
    let gone = poll_until(&mut Timeout::after(patience), GLANCE, || {
        if reap(|_, _| {}) { None } else { Some(()) }
    });
    gone.is_some()
}
