//! Topologies, settings, observations and the run record, as plain data. Nothing here does I/O.

pub mod bench;
pub mod card;
pub mod change;
mod document;
pub mod facts;
pub mod finding;
mod mac;
pub mod machine;
pub mod mpi;
mod place;
pub mod probe;
pub mod products;
pub mod run;
pub mod setting;
pub mod state;
pub mod text;
pub mod topology;
pub mod units;

pub use document::Document;
pub use mac::Mac;
pub use place::{Hops, Place, Rail, Side};
