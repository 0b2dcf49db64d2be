//! A job's processes: finding them, and ending them.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::fs;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::node::host::sysfs;
use crate::node::poll::{Timeout, poll_until};
use crate::node::protocol::job::{EndMode, LINGER, Swept};

/// How long a process has after each kind of signal.
const GRACE: Duration = Duration::from_secs(5);
/// How many times SIGKILL is sent within one [`GRACE`].
const KILLS: u32 = 25;
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Every process of a kept job has this variable, unless it has cleared its environment.
pub const MARK_VARIABLE: &str = "HOPRING_MARK";

pub enum Whose {
    Descendants,
    /// Those with this value of [`MARK_VARIABLE`], for when all of hopring's own processes were killed.
    Marked(String),
}

impl Whose {
    fn find(&self) -> Vec<Pid> {
        match self {
            Self::Descendants => descendants(),
            Self::Marked(mark) => marked(mark),
        }
    }

    fn are_gone(&self) -> bool {
        match self {
            Self::Descendants => !reap(|_, _| {}),
            Self::Marked(mark) => marked(mark).is_empty(),
        }
    }
}

fn marked(mark: &str) -> Vec<Pid> {
    let wanted = format!("{MARK_VARIABLE}={mark}");
    let mut found = Vec::new();
    for name in sysfs::names("/proc") {
        if let Ok(pid) = name.parse()
            && let Ok(variables) = fs::read(format!("/proc/{pid}/environ"))
            && variables
                .split(|byte| *byte == 0)
                .any(|one| one == wanted.as_bytes())
        {
            found.push(Pid::from_raw(pid));
        }
    }
    found
}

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
        let mut status = 0;
        // nix's `waitpid` collects a child that a real-time signal has ended, and then gives only an error.
        // SAFETY: the kernel writes one int.
        match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
            0 => return true,
            -1 if Errno::last() == Errno::EINTR => {}
            -1 => return false,
            pid if libc::WIFSIGNALED(status) => {
                ended(Pid::from_raw(pid), 128 + libc::WTERMSIG(status) as u8);
            }
            pid => ended(Pid::from_raw(pid), libc::WEXITSTATUS(status) as u8),
        }
    }
}

/// Ends them all, with ever stronger signals.
pub fn end_all(whose: &Whose, mode: EndMode) -> Swept {
    let linger = if mode == EndMode::Linger {
        LINGER
    } else {
        Duration::ZERO
    };
    if are_gone_within(whose, linger) {
        return Swept::Nothing;
    }
    if mode == EndMode::Interrupt && end_on(whose, Signal::SIGINT, GRACE) {
        return Swept::Signalled;
    }
    if end_on(whose, Signal::SIGTERM, GRACE) {
        return Swept::Signalled;
    }
    // Again and again, since a process may fork between being found and being killed.
    for _ in 0..KILLS {
        if end_on(whose, Signal::SIGKILL, GRACE / KILLS) {
            return Swept::Killed;
        }
    }
    Swept::Left(whose.find().len())
}

/// Sends `signal` to them all, wakes those that are stopped, and returns whether all ended in time.
fn end_on(whose: &Whose, signal: Signal, timeout: Duration) -> bool {
    for pid in whose.find() {
        // It may have just ended.
        if kill(pid, signal).is_ok() {
            let _ = kill(pid, Signal::SIGCONT);
        }
    }
    are_gone_within(whose, timeout)
}

fn are_gone_within(whose: &Whose, timeout: Duration) -> bool {
    let gone = poll_until(&mut Timeout::after(timeout), POLL_INTERVAL, || {
        if whose.are_gone() { Some(()) } else { None }
    });
    gone.is_some()
}
