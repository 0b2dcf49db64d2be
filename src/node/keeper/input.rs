//! Holds a job's standard input until its first rank reads it.
//!
//! If the controller goes before the input's end, the rank is left waiting. It must not take a part for the whole.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Condvar, Mutex};

use crate::node::mutex::locked;
use crate::node::protocol::job::HELD_INPUT_BYTES;
use crate::node::protocol::keeper::InputPart;

#[derive(Default)]
pub struct Input {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    parts: VecDeque<Vec<u8>>,
    held_bytes: usize,
    received: u64,
    has_ended: bool,
}

impl Input {
    /// Returns false if there is no room for it yet.
    pub fn put(&self, part: InputPart) -> bool {
        let mut queue = locked(&self.queue);
        if part.offset != queue.received && !part.bytes.is_empty() {
            return part.offset < queue.received;
        }
        if queue.held_bytes + part.bytes.len() > HELD_INPUT_BYTES {
            return false;
        }
        queue.has_ended = part.bytes.is_empty();
        queue.received += part.bytes.len() as u64;
        queue.held_bytes += part.bytes.len();
        queue.parts.push_back(part.bytes);
        self.changed.notify_all();
        true
    }

    pub fn is_awaited(&self) -> bool {
        let queue = locked(&self.queue);
        queue.received > 0 && !queue.has_ended
    }

    /// Returns at the end of the input.
    pub fn give_to(&self, mut rank: &UnixStream) -> io::Result<()> {
        loop {
            let mut queue = self
                .changed
                .wait_while(locked(&self.queue), |queue| queue.parts.is_empty())
                .expect("no holder panics");
            let part = queue.parts.pop_front().unwrap_or_default();
            queue.held_bytes -= part.len();
            drop(queue);
            if part.is_empty() {
                return Ok(());
            }
            rank.write_all(&part)?;
        }
    }
}
