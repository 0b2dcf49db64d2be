//! Version 1 of the stored files: what has to be translated between the model and a file.
//!
//! A file names nodes and ports where the model has positions, and has some figures that the model derives. All
//! else is the model's own serialised form, so fields may only be added there, with a default. The files in
//! `tests/fixtures`, which earlier builds wrote, hold both parts to their shape.

mod load;
mod names;
mod node;
mod path_stream;
mod run;
mod state;
mod topology;

pub use names::{Checked, position, require};
pub use run::{Cable, Run};
pub use state::{Journal, State};
pub use topology::{StoredTopology, is_same};
