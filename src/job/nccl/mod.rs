//! What NCCL can connect, and what the owner can do where it cannot.
//!
//! None of this has met a GPU. It follows NCCL's `src/transport/net_ib` and `src/graph/search.cc`.

mod choose;
pub mod gid;
mod offer;
pub mod ray;
mod rule;
mod swaps;
#[cfg(test)]
pub mod tests;
mod trouble;

pub use choose::choose;
pub use trouble::{shortfalls, too_old};
