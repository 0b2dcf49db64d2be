//! The record of a run: what was observed, its findings and its verdict. It does no I/O.

pub mod bench;
pub mod chain;
pub mod code;
pub mod finding;
pub mod job;
pub mod latency;
pub mod load;
mod node;
pub mod outage;
pub mod platform;
pub mod run;
pub mod stats;
mod stream;
pub mod verdict;
