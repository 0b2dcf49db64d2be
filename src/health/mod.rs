//! The state of each cable and node. It does no I/O.
//!
//! [`cable`] is the one judge of a cable, which `validate`, `heal`, `watch` and `run` all ask.
//! [`observe`] reads a run's evidence for it, and [`outage`] turns its answers into what routes keep off.

pub mod cable;
pub mod neighbours;
pub mod observe;
pub mod outage;
