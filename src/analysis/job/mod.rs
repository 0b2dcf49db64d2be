//! What a job on some of the nodes can use, and what it did use. A choice rests only on paths that a probe crossed.

pub mod cut;
pub mod proof;
pub mod rdma;
pub mod tcp;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod traffic;
pub mod why_tcp;
