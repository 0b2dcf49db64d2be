//! One node's part in a halo exchange or an allreduce.

use std::time::Instant;

use super::end::DataChannel;
use super::error::{Result, unsuited};
use crate::plan::probe::spec::{Measured, ProbeFailure, Script, Step};

/// Times each repeat. The sum is checked every time, so a lost or misplaced message gives no figure.
pub fn run(peers: &mut [&mut dyn DataChannel], script: &Script) -> Result<Measured> {
    let mut nanoseconds = Vec::with_capacity(script.repeats);
    for _ in 0..script.repeats {
        let start = Instant::now();
        let mut number = script.start;
        for step in &script.steps {
            let peer = peers.get_mut(step.peer()).ok_or_else(unsuited)?;
            match step {
                Step::Send(_) => peer.send(number, script.bytes)?,
                Step::Add(_) => number = number.wrapping_add(peer.receive(script.bytes)?),
                Step::Take(_) => number = peer.receive(script.bytes)?,
            }
        }
        nanoseconds.push(start.elapsed().as_nanos() as u64);
        if number != script.end {
            return Err(ProbeFailure::Corrupted
                .because(format!("the sum came out as {number}, not {}", script.end)));
        }
    }
    Ok(Measured::timed(nanoseconds))
}
