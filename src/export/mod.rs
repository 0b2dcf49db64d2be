//! Settings for the programs that use a fabric, and papers for the people who build it.
//! Job settings rest only on paths that a probe crossed. Only [`probed`] does I/O.

mod ansys;
mod basis;
mod cabling;
mod ceph;
mod docker;
mod hosts;
mod intelmpi;
mod kind;
mod launcher;
mod nccl;
mod openmpi;
mod probed;
mod render;
mod script;
mod spark_vllm;
mod switch;
#[cfg(test)]
mod tests;
mod title;

pub use kind::Kind;
pub use probed::probe_and_write;
pub use render::paper_for;
