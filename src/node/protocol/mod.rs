//! What a controller and an agent say to each other: one line of JSON for each message.
//!
//! The agent opens with [`greeting`]. After that, each [`Message`] gets one [`Reply`], in any order. A [`Payload`] follows its line.

mod call;
pub mod calls;
pub mod copy;
pub mod job;
pub mod keeper;
pub mod probe;
pub mod stamp;
mod timing;
mod work;

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::probe::ProbeError;
use crate::plan::probe::spec::ProbeFailure;
pub use call::Call;
use calls::NodeRequest;
use job::JobRequest;
use probe::ProbeRequest;
pub use timing::{ABANDONED, Activity, HEARTBEAT, HEARTBEAT_ID};

/// Goes up with any change to these messages. They are no promise to anyone else.
const PROTOCOL: u32 = 13;
pub const GREETING: &str = "hopring-agent";
/// The longest line that either side reads.
pub const MAX_MESSAGE_BYTES: usize = 8 << 20;
const MAX_PAYLOAD_BYTES: usize = 1 << 30;
/// Where a controller puts its own binary, as `agent-HASH`.
pub const AGENT_FOLDER: &str = "/var/cache/hopring";

pub fn greeting() -> String {
    format!(
        "{GREETING} {} protocol {PROTOCOL}",
        env!("CARGO_PKG_VERSION")
    )
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Message {
    pub id: u64,
    pub request: Request,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    pub id: u64,
    pub result: Result<Body, AgentError>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Body {
    Json(serde_json::Value),
    Binary(Payload),
}

/// Bytes that JSON would make larger and slower. The line has only their number, and reading that makes room for them.
pub struct Payload(pub Vec<u8>);

impl Serialize for Payload {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.len().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match usize::deserialize(deserializer)? {
            length @ ..=MAX_PAYLOAD_BYTES => Ok(Self(vec![0; length])),
            _ => Err(serde::de::Error::custom("its payload is past the limit")),
        }
    }
}

impl std::fmt::Debug for Payload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

/// Why an agent did not do what it was asked. Each reads as a clause about the node.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum AgentError {
    #[error("{holder} is changing this node. Try again when that has finished")]
    Locked { holder: String },
    /// Things are in the way that are not hopring's to change.
    #[error("{}", .0.join("\n"))]
    Conflicts(Vec<String>),
    #[error("the transaction was undone, as the controller had been silent too long")]
    Abandoned,
    #[error("it has changed since the plan was made")]
    Outdated,
    /// Every change was accepted, yet these goals are not met.
    #[error("on reading back, {}", .0.join("; "))]
    Unmet(Vec<String>),
    /// What a rollback left, and then why.
    #[error("could not be put back as it was:\n  {}", .0.join("\n  "))]
    NotRestored(Vec<String>),
    #[error(transparent)]
    Probe(#[from] ProbeError),
    /// The request is about something that the agent does not have open.
    #[error("{0}")]
    Unexpected(String),
    /// The kernel, a file or a program failed.
    #[error("{0}")]
    System(String),
}

impl AgentError {
    pub fn probe_failure(&self) -> Option<ProbeFailure> {
        if let Self::Probe(error) = self {
            Some(error.failure)
        } else {
            None
        }
    }
}

impl From<io::Error> for AgentError {
    fn from(error: io::Error) -> Self {
        Self::System(error.to_string())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Node(NodeRequest),
    /// With the probe's number.
    Probe(u64, ProbeRequest),
    Job(JobRequest),
    /// A [`copy::CopyRequest`].
    Copy(Payload),
}

impl Request {
    pub fn deadline(&self) -> Duration {
        match self {
            Self::Node(request) => request.deadline(),
            Self::Probe(_, request) => request.deadline(),
            Self::Job(request) => request.deadline(),
            Self::Copy(_) => call::ENDLESS,
        }
    }

    pub fn is_heartbeat(&self) -> bool {
        matches!(self, Self::Node(NodeRequest::Heartbeat(_)))
    }
}
