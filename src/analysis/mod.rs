//! What was observed, and what it means: diagnosis, statistics and comparison. It does no I/O.

pub mod bandwidth;
pub mod bench;
mod code;
pub mod compare;
pub mod diagnose;
pub mod discover;
pub mod finding;
pub mod inspect;
pub mod job;
mod latency;
pub mod load;
pub mod machine;
pub mod mpi_trial;
pub mod neighbours;
pub mod outage;
pub mod platform;
pub mod products;
pub mod run;
pub mod stats;
pub mod watch;
