//! Passes what a program prints on to the agent, in whole lines where it can.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::node::protocol::job::{Event, Role, Stream};

const CHUNK_BYTES: usize = 64 << 10;
/// The start of a line is held this long for its end. The controller joins what is cut all the same.
pub const HOLD: Duration = Duration::from_millis(300);
/// A pipe holds at most this many chunks (`/proc/sys/fs/pipe-max-size`). Any more come from a process that lives on.
const DRAINED_CHUNKS: usize = 32;

pub fn send(mut agent: &UnixStream, event: &Event) -> io::Result<()> {
    agent.write_all((serde_json::to_string(event)? + "\n").as_bytes())
}

/// The reading end of one of a program's two streams.
pub struct Relay {
    role: Role,
    stream: Stream,
    from: File,
    /// The start of a line whose end has not come yet.
    held: Vec<u8>,
    held_since: Instant,
}

impl Relay {
    pub fn new(role: Role, stream: Stream, from: OwnedFd) -> Self {
        Self {
            role,
            stream,
            from: from.into(),
            held: Vec::new(),
            held_since: Instant::now(),
        }
    }

    pub fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(self.from.as_fd(), PollFlags::POLLIN)
    }

    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// Sends the whole lines that have come or, to `drain`, everything. Returns whether the stream is still open.
    pub fn pass_on(&mut self, agent: &UnixStream, drain: bool) -> io::Result<bool> {
        let mut chunk = vec![0; CHUNK_BYTES];
        let mut is_open = true;
        // Any read uses up a budget of one byte.
        let mut budget = if drain {
            DRAINED_CHUNKS * CHUNK_BYTES
        } else {
            1
        };
        while is_open && budget > 0 && self.is_readable()? {
            // A terminal reports its end as an error.
            let length = self.from.read(&mut chunk).unwrap_or(0);
            is_open = length > 0;
            budget = budget.saturating_sub(length);
            if self.held.is_empty() {
                self.held_since = Instant::now();
            }
            self.held.extend(&chunk[..length]);
            self.send(agent, self.ready_bytes())?;
        }
        if drain || !is_open || self.held_since.elapsed() >= HOLD {
            self.send(agent, self.held.len())?;
        }
        Ok(is_open)
    }

    fn is_readable(&self) -> io::Result<bool> {
        Ok(poll(&mut [self.poll_fd()], PollTimeout::ZERO)? > 0)
    }

    /// How many bytes need not be held: the whole lines, and the rest too once it fills a chunk.
    fn ready_bytes(&self) -> usize {
        let last_end = self.held.iter().rposition(|byte| b"\n\r".contains(byte));
        let lines = last_end.map_or(0, |end| end + 1);
        if self.held.len() - lines >= CHUNK_BYTES {
            self.held.len()
        } else {
            lines
        }
    }

    /// Sends the first `length` bytes that are held.
    fn send(&mut self, agent: &UnixStream, length: usize) -> io::Result<()> {
        if length == 0 {
            return Ok(());
        }
        let mut bytes: Vec<u8> = self.held.drain(..length).collect();
        if let Role::Mpirun | Role::Daemon = self.role {
            bytes = without_false_alarms(&bytes);
        }
        let event = Event::output(self.stream, &bytes);
        send(agent, &event)?;
        self.held_since = Instant::now();
        Ok(())
    }
}

/// Open MPI warns when its remote shell has started before it could be put in a process group. The shell does that itself.
fn without_false_alarms(bytes: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        let text = String::from_utf8_lossy(line);
        if !(text.contains("Warning: setpgid(") && text.contains("failed in parent")) {
            kept.extend(line);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_open_mpis_lines_only_the_setpgid_warning_is_dropped() {
        let said = "a\n[n1:7] plm:rsh: Warning: setpgid(9,9) failed in parent with errno=Permission denied(13)\nb";
        assert_eq!(without_false_alarms(said.as_bytes()), b"a\nb");
    }
}
