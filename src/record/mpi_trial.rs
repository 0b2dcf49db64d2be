//! The trial job of `validate --mpi`, and what was observed of it.

/// What each rank sends to each other, and how often.
pub const BLOCK_BYTES: usize = 64 << 10;
pub const REPEATS: usize = 8;
/// Each rank prints this, then `RANK of RANKS`, once it has checked all that it received.
pub const DONE: &str = "hopring-mpi-done";

#[derive(Debug, Default)]
pub struct Trial {
    /// The output of `ompi_info --parsable`; empty if there is no such program.
    pub info: String,
    /// The launcher was set up for RDMA.
    pub over_rdma: bool,
    pub succeeded: bool,
    pub output: String,
    /// For each node, the RDMA packets that it sent just before the job, and during it.
    pub idle_packets: Vec<Option<u64>>,
    pub job_packets: Vec<Option<u64>>,
}
