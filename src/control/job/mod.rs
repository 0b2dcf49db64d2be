//! A user's job on some of the nodes. Everything here runs as the ssh user, so a probe that passes shows
//! what that user's job can do.

mod conduct;
pub mod launch;
pub mod survey;

pub use conduct::{Chunk, Ending};
