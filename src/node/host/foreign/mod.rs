//! What is not hopring's on its ports: each thing is put back after a change, or is a reason to refuse that change.

pub mod hazards;
mod kept;
mod leaning;
pub mod object;

pub use kept::Kept;
