//! One node's part in a halo exchange or an allreduce.

use std::io;
use std::time::Instant;

use super::{Carrier, unsuited};
use crate::plan::probe::spec::{Measured, Script, Step};

/// Times each repeat. The sum is checked every time, so a lost or misplaced message gives no figure.
pub fn run(peers: &mut [&mut dyn Carrier], script: &Script) -> io::Result<Measured> {
    let mut nanoseconds = Vec::with_capacity(script.repeats);
    for _ in 0..script.repeats {
        let (start, mut number) = (Instant::now(), script.start);
        for step in &script.steps {
            let (Step::Send(peer) | Step::Add(peer) | Step::Take(peer)) = *step;
            let peer = peers.get_mut(peer).ok_or_else(unsuited)?;
            match step {
                Step::Send(_) => peer.send(number, script.bytes)?,
                Step::Add(_) => number = number.wrapping_add(peer.receive(script.bytes)?),
                Step::Take(_) => number = peer.receive(script.bytes)?,
            }
        }
        nanoseconds.push(start.elapsed().as_nanos() as u64);
        if number != script.end {
            return Err(io::Error::other(format!("the sum came out as {number}, not {}", script.end)));
        }
    }
    Ok(Measured { nanoseconds, ..Measured::default() })
}
