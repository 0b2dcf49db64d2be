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
use crate::node::protocol::job::{EndMode, LINGER, Swept};

/// How long a process has after each kind of signal.
const GRACE: Duration = Duration::from_secs(5);
/// How many times SIGKILL is sent within one [`GRACE`].
const KILLS: u32 = 25;
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub fn descendants() -> Vec<Pid> {
    let mut children: HashMap<i32, Vec<Pid>> = HashMap::new();
    for name in sysfs::names("/proc") {
        let Ok(pid) = name.parse() else {
            continue;
        };
        if let Some(parent) = parent_of(pid) {
            children.entry(parent).or_default().push(Pid::from_raw(pid));
        }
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
    let stat = String::from_utf8_lossy(&stat);
    let (_, after_name) = stat.rsplit_once(')')?;
    after_name.split_whitespace().nth(1)?.parse().ok()
}

pub fn has_rdma_open(pid: Pid) -> bool {
    let Ok(files) = fs::read_dir(format!("/proc/{pid}/fd")) else {
        return false;
    };
    for file in files.flatten() {
        if let Ok(target) = fs::read_link(file.path())
            && target
                .to_string_lossy()
                .starts_with("/dev/infiniband/uverbs")
        {
            return true;
        }
    }
    false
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

/// Ends every descendant, with ever stronger signals.
pub fn end_all(mode: EndMode) -> Swept {
    let linger = if mode == EndMode::Linger {
        LINGER
    } else {
        Duration::ZERO
    };
    if are_gone_within(linger) {
        return Swept::Nothing;
    }
    if mode == EndMode::Interrupt && end_on(Signal::SIGINT, GRACE) {
        return Swept::Signalled;
    }
    if end_on(Signal::SIGTERM, GRACE) {
        return Swept::Signalled;
    }
    // Again and again, since a process may fork between being found and being killed.
    for _ in 0..KILLS {
        if end_on(Signal::SIGKILL, GRACE / KILLS) {
            return Swept::Killed;
        }
    }
    Swept::Left(descendants().len())
}

/// Sends `signal` to every descendant, wakes those that are stopped, and returns whether all ended in time.
fn end_on(signal: Signal, timeout: Duration) -> bool {
    for pid in descendants() {
        // It may have just ended.
        if kill(pid, signal).is_ok() {
            let _ = kill(pid, Signal::SIGCONT);
        }
    }
    are_gone_within(timeout)
}

fn are_gone_within(timeout: Duration) -> bool {
    let gone = poll_until(&mut Timeout::after(timeout), POLL_INTERVAL, || {
        if reap(|_, _| {}) { None } else { Some(()) }
    });
    gone.is_some()
}
