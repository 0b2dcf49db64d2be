//! The state of each cable and node. It does no I/O.

pub mod neighbours;
