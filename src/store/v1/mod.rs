//! Version 1 of the stored files, as structs of their own, so that the model can change and the files do not.
//!
//! Fields may only be added, with a default. Plain values that name no port, such as settings, facts and
//! latencies, are shared with the model; the files in `tests/fixtures` hold those to their shape.

mod load;
mod node;
mod run;
mod state;
mod topology;

pub use run::{Cable, Run};
pub use state::{Journal, State};
pub use topology::{Checked, position, require};
