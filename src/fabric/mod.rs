//! The fabric: its graph, its paths and its addresses, and the topology file that describes it.

mod file;
mod file_name;
mod graph;
mod ids;
mod layouts;
mod mac;
mod paths;
pub mod ring;
pub mod short_way;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod topology;

pub use file::{keys_as_json, load, of_hosts, parse, read_text, schema, ssh_host, yaml};
pub use file_name::FileName;
pub use graph::{Cable, Fabric, Medium, Outage, PortRef, Rail, Segment};
pub use ids::{CableId, NodeId, in_order};
pub use layouts::Side;
pub use mac::Mac;
pub use paths::{Hops, Path, PathTable, Reach};
pub use topology::{
    DEFAULT_SUBNET, Dscp, Expect, Fec, Layout, MAX_MTU, MAX_NODES, MAX_PORTS, MAX_RAILS,
    MAX_RELAYS, MIN_MTU, Node, Port, Roce, RoceMode, RoceVersion, Selector, Ssh, Topology, Transit,
    Transport, Trust,
};
