//! Probes, times and loads the paths of a connected cluster.

pub mod arp;
mod background;
pub mod bandwidth;
pub mod cabling;
pub mod connection;
pub mod dial;
pub mod examine;
pub mod forwarding;
pub mod generator;
pub mod latency;
pub mod load;
pub mod loss;
pub mod paths;
pub mod streams;
mod timing;
