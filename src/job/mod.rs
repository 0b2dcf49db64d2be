//! What a job on some of the nodes can use, and what it did use. A choice rests only on paths that a probe crossed.

pub mod conduct;
pub mod cut;
pub mod launch;
pub mod marked;
pub mod networks;
pub mod proof;
pub mod rdma;
pub mod settings;
pub mod survey;
pub mod tcp;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod text;
pub mod traffic;
pub mod why_tcp;
