//! The messages that concern a user's job.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::call::{QUICK, SLOW, calls};
use super::timing::ABANDONED;
use crate::facts;
use crate::facts::libraries::{Libraries, Nccl, Verbs};

/// The agent answers [`Output`] and [`Events`] within this time, even if nothing has happened.
pub const LONGEST_POLL: Duration = Duration::from_secs(5);
/// Time for what a rank leaves running, such as the `tee` or `xz` at the end of its output.
pub const LINGER: Duration = Duration::from_secs(10);
/// Gives Open MPI's daemon on each node the path of that node's agent.
pub const AGENT_VARIABLE: &str = "HOPRING_AGENT";

pub type Environment = Vec<(OsString, OsString)>;

/// The deadline of a call that the agent answers within [`LONGEST_POLL`].
const POLL: Duration = LONGEST_POLL.saturating_add(ABANDONED);

calls! {
    /// The agent answers each of these on a thread of its own.
    JobRequest {
        Prepare => Prepared, QUICK;
        Ucx => FoundUcx, SLOW;
        Libfabric => Libraries, SLOW;
        FindNccl => Option<Nccl>, SLOW;
        MpiBuild => String, SLOW;
        Start => (), QUICK;
        Output => Option<Vec<Event>>, POLL;
        Events => Option<Vec<Event>>, POLL;
        End => Ended, QUICK;
    }
}

/// Asks what a job needs to know of the node, given the folder that it should run in.
#[derive(Serialize, Deserialize)]
pub struct Prepare(pub Option<OsString>);

/// Asks which UCX this mpirun would use.
#[derive(Serialize, Deserialize)]
pub struct Ucx(pub PathBuf, pub Environment);

#[derive(Debug, Serialize, Deserialize)]
pub struct FoundUcx {
    pub version: facts::Ucx,
    pub verbs: Verbs,
}

impl FoundUcx {
    pub const UNKNOWN: Self = Self {
        version: facts::Ucx::Unknown,
        verbs: Verbs::Unknown,
    };
}

/// Asks what Intel MPI would find.
#[derive(Serialize, Deserialize)]
pub struct Libfabric;

/// Asks which NCCL this program would load.
#[derive(Serialize, Deserialize)]
pub struct FindNccl {
    pub program: OsString,
    pub environment: Environment,
    pub folder: Option<OsString>,
}

/// Asks what `ompi_info` says of the build that this mpirun belongs to.
#[derive(Serialize, Deserialize)]
pub struct MpiBuild(pub PathBuf);

#[derive(Serialize, Deserialize)]
pub struct Start(pub Program);

/// Fetches some [`Event::Output`], or `None` once the job has ended and all have been fetched.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Output;

/// Fetches the other events likewise. They do not wait behind output that nobody reads.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Events;

/// Ends every process of the job.
#[derive(Serialize, Deserialize)]
pub struct End(pub EndMode);

/// What comes before the SIGTERM and SIGKILL that end a job's processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EndMode {
    /// Nothing comes first.
    Terminate,
    /// The job has succeeded, and what it left running has [`LINGER`] to finish.
    Linger,
    /// SIGINT, as a terminal would send it.
    Interrupt,
}

/// Arguments and variables may hold secrets, so they are kept out of the log.
impl fmt::Debug for JobRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Prepare(_) => "Prepare",
            Self::Ucx(_) => "Ucx",
            Self::Libfabric(_) => "Libfabric",
            Self::FindNccl(_) => "FindNccl",
            Self::MpiBuild(_) => "MpiBuild",
            Self::Start(_) => "Start",
            Self::Output(_) => "Output",
            Self::Events(_) => "Events",
            Self::End(_) => "End",
        })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Prepared {
    /// The path of the agent's binary.
    pub agent: String,
    /// The user's login shell.
    pub shell: OsString,
    pub has_folder: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Program {
    pub role: Role,
    /// At least one.
    pub arguments: Vec<OsString>,
    /// Added to the login's. A later value replaces an earlier one.
    pub environment: Environment,
    pub folder: Option<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// The user's command, once on the node.
    Rank,
    /// The user's command, as often as mpirun starts it.
    MpiRank,
    Mpirun,
    /// What mpirun would have started through ssh.
    Daemon,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    Output {
        stream: Stream,
        #[serde(with = "hex")]
        bytes: Vec<u8>,
    },
    /// A signal gives 128 and its number, as in a shell.
    Exit { role: Role, status: u8 },
    /// An MPI rank has ended, and has sent at most so many TCP segments to other nodes. Only its agent hears this.
    SentTcp(u64),
    /// mpirun asks for this to be run on another node.
    RemoteShell { host: String, command: String },
}

impl Event {
    pub fn output(stream: Stream, bytes: &[u8]) -> Self {
        Self::Output {
            stream,
            bytes: bytes.into(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ended {
    /// A process of the job was seen with an RDMA device open.
    pub opened_rdma: bool,
    /// The most TCP segments that the node's MPI ranks can have sent, without those of mpirun's daemons.
    pub ranks_tcp: Option<u64>,
    pub swept: Swept,
}

/// What it took to end a job's processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Swept {
    /// They ended by themselves.
    Nothing,
    Signalled,
    Killed,
    /// This many are another user's, or stuck in the kernel.
    Left(usize),
}
