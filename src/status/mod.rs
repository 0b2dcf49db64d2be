//! A quick look at a cluster: its nodes, its cables and its jobs. It sends nothing over the fabric.

pub mod look;
pub mod text;
