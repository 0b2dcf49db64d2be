//! What is probed, in which order, and what each end of a probe is told.

pub mod bench;
pub mod collectives;
pub mod coverage;
pub mod load;
pub mod schedule;
pub mod spec;
pub mod subject;
