//! What ends a lab besides `lab down`: an interrupted `lab up`, a signal, or the end of its owner or its folder.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};

use super::dir::MARKER;

/// A process, told from a later one with the same id by when it started.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Process {
    id: u32,
    started: u64,
}

impl Process {
    /// The process with this id. `None` if it has ended, even if its parent has yet to notice.
    pub fn find(id: u32) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // proc(5): the state is field 3 and the start time field 22. The name before them may hold anything.
        let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let started = fields.get(19)?.parse().ok()?;
        let is_zombie = fields[0] == "Z";
        if is_zombie {
            return None;
        }
        Some(Self { id, started })
    }
}

/// Returns once `lab up` has gone, saying whether it asked for the lab to stay.
pub fn was_kept() -> bool {
    std::io::stdin().read_exact(&mut [0]).is_ok()
}

/// Returns when the owner has ended or the current folder is no longer a lab's.
pub fn await_orphaning(owner: Option<Process>) {
    while Path::new(MARKER).exists()
        && owner.is_none_or(|owner| Process::find(owner.id) == Some(owner))
    {
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// Returns once the process has had a SIGTERM or a SIGINT.
pub fn await_signal() -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        tokio::select! {
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    })
}
