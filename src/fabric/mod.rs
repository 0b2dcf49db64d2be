//! The fabric: its graph, its paths and its addresses, and the topology file that describes it.

mod file;
mod mac;
mod port;
pub mod topology;

pub use file::{load, of_hosts, parse, schema};
pub use mac::Mac;
pub use port::{Hops, PortRef, Rail, Side};
