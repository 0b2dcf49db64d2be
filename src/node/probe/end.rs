//! What every kind of probe offers at one end of a connection.

use std::sync::atomic::AtomicBool;

use super::cpu;
use super::error::Result;
use crate::plan::probe::spec::{Endpoint, Measured, Work};

/// One end of a connection. Each call that waits gives up soon after `stop` is set.
pub trait ProbeEnd {
    fn endpoint(&self) -> Endpoint;
    /// Both ends call this at the same time.
    fn connect(&mut self, other: Endpoint, stop: &AtomicBool) -> Result<()>;
    /// `None` if connecting is all that it can do.
    fn channel(&mut self) -> Option<&mut dyn DataChannel>;
}

/// A connection that carries data.
pub trait DataChannel {
    /// Chooses how to wait during the next task. One that will poll takes a core for it.
    fn ready(&mut self, may_poll: bool) -> Option<cpu::Core>;
    /// Whether the kernel moves its data on threads of its own, as Soft-RoCE does.
    fn works_in_the_kernel(&self) -> bool {
        false
    }
    fn lead(&mut self, work: Work, stop: &AtomicBool) -> Result<Measured>;
    /// Answers until the leader is done.
    fn follow(&mut self, work: Work, stop: &AtomicBool) -> Result<()>;
    /// Sends a message of `bytes` that opens with `number`.
    fn send(&mut self, number: u64, bytes: usize) -> Result<()>;
    fn receive(&mut self, bytes: usize) -> Result<u64>;
}
