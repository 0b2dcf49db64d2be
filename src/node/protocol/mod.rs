//! What a controller and an agent say to each other: one line of JSON for each message.
//!
//! The agent opens with [`greeting`]. After that, each [`Call`] gets one [`Reply`], in any order.

pub mod job;
pub mod stamp;

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::probe::ProbeError;
use crate::fabric::{Mac, RoceVersion};
use crate::facts::Detail;
use crate::facts::software::Software;
use crate::plan::change::Diff;
use crate::plan::probe::spec::{Beacons, Endpoint, ProbeFailure, Spec, Task};
use crate::plan::router::Router;
use crate::plan::setting::Stage;
use crate::plan::state::{Agreement, Wanted};

/// Goes up with any change to these messages. They are no promise to anyone else.
const PROTOCOL: u32 = 7;
pub const GREETING: &str = "hopring-agent";
/// The longest line that either side reads.
pub const MAX_MESSAGE_BYTES: usize = 8 << 20;
/// How often a controller shows that it is alive.
pub const HEARTBEAT: Duration = Duration::from_secs(2);
/// A node that hears nothing for this long undoes its transaction, and ends its job.
pub const ABANDONED: Duration = Duration::from_secs(20);
/// Where a controller puts its own binary, as `agent-HASH`.
pub const AGENT_FOLDER: &str = "/var/cache/hopring";

pub fn greeting() -> String {
    format!(
        "{GREETING} {} protocol {PROTOCOL}",
        env!("CARGO_PKG_VERSION")
    )
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    pub id: u64,
    pub request: Request,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    pub id: u64,
    pub result: Result<serde_json::Value, AgentError>,
}

/// The answer to a heartbeat. It is given at once, whatever the agent is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activity {
    /// Goes up as the work goes on.
    pub steps: u64,
    pub is_on_card: bool,
}

/// The number of every heartbeat's call.
pub const HEARTBEAT_ID: u64 = 0;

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
    /// These are carried out one after another.
    Node(NodeRequest),
    /// Each probe has a number and a thread of its own.
    Probe(u64, ProbeRequest),
    Job(job::JobRequest),
}

/// Each names its answer, unless that is nothing.
#[derive(Debug, Serialize, Deserialize)]
pub enum NodeRequest {
    /// `Activity`.
    Heartbeat,
    /// `NodeFacts`, given the client's and the server's address of the ssh connection.
    Inventory(Option<[IpAddr; 2]>),
    /// A `PortFacts` for each port, with the GID of the address beside its name.
    Ports {
        ports: Vec<(String, Option<Ipv4Addr>)>,
        version: RoceVersion,
        detail: Detail,
    },
    /// Which of this software is `Absent`.
    Software(Vec<Software>),
    /// The `Counters` of these ports.
    Counters(Vec<String>),
    /// A `Firmware` for each PCI address.
    Firmware(Vec<String>),
    /// The names of the chains that drop forwarded packets.
    Firewall,
    /// `Machine`.
    Machine,
    /// `Diff`.
    Diff(Wanted),
    /// Takes the node's lock, and checks that the changes are still those that were shown.
    Begin {
        holder: String,
        wanted: Wanted,
        shown: Option<Box<Diff>>,
    },
    /// Writes the transaction's journal.
    Start,
    /// Makes the transaction's changes up to and including this stage.
    Apply(Stage),
    /// Does all else that can fail. The change then stays, even if the controller goes.
    Prepare(Agreement),
    /// A list of what the user must see to.
    Commit,
    Rollback,
    /// Commits or takes back a change that another controller left prepared.
    Resolve {
        holder: String,
        number: u64,
        commit: bool,
    },
    /// A `RouterReport` on the daemon of this node device.
    Router(String, Router),
    /// Has that daemon try its failed sessions now.
    Revive(String),
    /// For each port, whether the address beside it answers ARP there.
    Arp(Vec<(String, Ipv4Addr)>),
    ForgetRepairs,
    /// Removes the copies of the agent, unless the node still holds a fabric.
    Leave,
    /// Why the node will not, if it will not.
    Reboot,
    Listen(Beacons),
    Announce,
    /// A list of `Heard` for each port, after at least this long.
    Heard(Duration),
    /// Sends beacons from one listening port to each of these addresses.
    Burst {
        sender: usize,
        to: Vec<Mac>,
    },
    /// For each port, the frames that it has had off the wire, if it counts them.
    FrameCounts(Vec<String>),
    /// With the addresses that each port is to ask for.
    StartPulse(Beacons, Vec<Vec<Ipv4Addr>>),
    /// A `Silence` for each port of the pulse.
    Silences,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ProbeRequest {
    /// An `Endpoint` for each.
    Open(Vec<Spec>),
    Connect(Vec<Endpoint>),
    /// `Measured`.
    Perform(Task),
    Close,
}

impl Request {
    /// How long a controller waits for the reply, from an agent that shows that it is at work.
    pub fn deadline(&self) -> Duration {
        Duration::from_secs(match self {
            // A driver reload takes seconds for each port, and so can the firmware tool.
            Self::Node(_) | Self::Probe(_, ProbeRequest::Perform(_)) => 300,
            Self::Job(job::JobRequest::Output | job::JobRequest::Events) => {
                (job::LONGEST_POLL + ABANDONED).as_secs()
            }
            _ => 60,
        })
    }
}
