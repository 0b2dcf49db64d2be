//! The environment variables that put each library on the fabric. `hopring run` sets them, and exports write them.

pub mod intelmpi;
pub mod nccl;
pub mod openmpi;
pub mod ranks;
pub mod ucx;
mod variable;

pub use variable::{Value, Variable, of_node};
