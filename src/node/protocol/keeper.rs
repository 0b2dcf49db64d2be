//! What is said to, and about, the keeper that holds a job on each of its nodes.

use std::ffi::OsString;
use std::net::SocketAddrV4;

use serde::{Deserialize, Serialize};

use super::work::{SetUp, Stream, Work};
use crate::fabric::NodeId;
use crate::facts::Counters;
use crate::node::peer::Key;
use crate::store::job::{self, JobRecord};

/// All that a keeper is told. It has the user's arguments and variables, so it travels only over ssh.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub record: JobRecord,
    /// The keeper's own node, by its position and by its name.
    pub node: NodeId,
    pub node_name: String,
    pub work: Work,
    /// The job's first node, and where its keeper listens for all the keepers.
    pub first: NodeId,
    pub conductor: SocketAddrV4,
    pub key: Key,
    /// For the first node alone: what its conductor is to do.
    pub plan: Option<serde_json::Value>,
}

/// Which job's files are meant.
#[derive(Clone, Serialize, Deserialize)]
pub struct JobAt {
    pub node_name: String,
    pub name: String,
    pub id: String,
}

/// What a keeper says of its job just now. A keeper of another build may leave anything out.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Live {
    pub id: String,
    /// With these a job is found even if its folder has been removed, or its host renamed.
    pub record: Option<JobRecord>,
    pub folder: OsString,
    pub exit: Option<Exit>,
    /// The first node alone knows these four.
    pub has_started: bool,
    pub set_up: Option<SetUp>,
    /// Why the job is not running just now, between two starts.
    pub waiting: Option<String>,
    pub restarts: u32,
    /// The nodes whose keepers have long been silent.
    pub silent: Vec<NodeId>,
    /// Some of the standard input has come, and its end has not.
    pub awaits_input: bool,
    pub traffic: Option<Traffic>,
}

/// The status of a node's own rank, or of mpirun, while the job is not over yet.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Exit {
    pub is_of_mpirun: bool,
    pub status: u8,
}

/// The readings of a node's counters at a job's start and since.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Traffic {
    pub before: Counters,
    pub after: Counters,
    /// A process of the job was seen with an RDMA device open.
    pub opened_rdma: bool,
}

/// A job that one node has a record of.
#[derive(Serialize, Deserialize)]
pub struct KeptJob {
    pub record: JobRecord,
    /// `None` if its keeper has gone.
    pub live: Option<Live>,
}

/// Some of what one program printed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Chunk {
    /// By the node's clock, since 1970.
    pub micros: u64,
    /// Tells the node's programs apart.
    pub program: u32,
    pub stream: Stream,
    #[serde(with = "hex")]
    pub bytes: Vec<u8>,
}

pub fn micros_now() -> u64 {
    (1e6 * job::now()) as u64
}

impl Chunk {
    pub fn now(program: u32, stream: Stream, bytes: Vec<u8>) -> Self {
        Self {
            micros: micros_now(),
            program,
            stream,
            bytes,
        }
    }

    pub fn note(text: &str) -> Self {
        Self::now(0, Stream::Note, format!("{text}\n").into())
    }
}

/// A place in a job's log.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub segment: u64,
    pub offset: u64,
}

#[derive(Serialize, Deserialize)]
pub struct LogPart {
    pub chunks: Vec<Chunk>,
    pub next: Position,
    /// The node's time, as a chunk has it.
    pub micros: u64,
    /// Given only after a wait that has brought no output.
    pub exit: Option<Exit>,
    /// The job's record, once the keeper has gone and all of the log has been read.
    pub last: Option<JobRecord>,
}

/// Some of a job's standard input. A part may come twice, after a connection was lost.
#[derive(Clone, Serialize, Deserialize)]
pub struct InputPart {
    pub offset: u64,
    /// None at all is the end, whatever the offset.
    #[serde(with = "hex")]
    pub bytes: Vec<u8>,
}
