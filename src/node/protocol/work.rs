//! What a job is, in the words that its calls and its keepers share.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

pub type Environment = Vec<(OsString, OsString)>;

/// The user's own part of a job. It may hold secrets, so each node gets it over ssh, and it never crosses the fabric.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Work {
    pub name: String,
    pub command: Vec<OsString>,
    /// These replace hopring's own.
    pub environment: Environment,
    /// Where it starts, on each node that has this folder.
    pub folder: Option<OsString>,
    pub container: Option<Container>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Container {
    pub image: String,
    pub volumes: Vec<OsString>,
    /// More options for `docker run`.
    pub arguments: Vec<OsString>,
}

/// What a job was set up for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SetUp {
    Tcp,
    Rdma,
    /// Its data has no TCP to fall back on, but its daemons use some, however little the job itself sends.
    MpiOverRdma,
    /// Some of its pairs have TCP for their data, though they may send none.
    MpiOverBoth {
        ranks_per_node: usize,
    },
    /// RDMA, for a job whose data is known to take this many packets from each node. Any TCP is then not its data.
    RdmaOfAtLeast(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
    /// A line of hopring's own, in a job's log.
    Note,
}
