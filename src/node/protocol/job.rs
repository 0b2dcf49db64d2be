//! The messages that concern a user's job.

use std::ffi::OsString;
use std::fmt;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::call::{ENDLESS, QUICK, SLOW, calls};
use super::keeper::{InputPart, JobAt, KeptJob, Live, LogPart, Order, Position, Traffic};
use super::timing::ABANDONED;
pub use super::work::{Container, Environment, SetUp, Stream, Work};
use crate::fabric::NodeId;
use crate::facts;
use crate::facts::libraries::{Libraries, Nccl, Verbs};
use crate::record::job::Flow;
use crate::store::job::{self as stored, JobRecord};

/// The programs that are taken to start a parallel job, with the NCCL of their own Python environment.
pub const PYTHON_PROGRAMS: [&str; 7] = [
    "python",
    "torchrun",
    "vllm",
    "sglang",
    "ray",
    "accelerate",
    "deepspeed",
];

/// The agent answers [`ReadLog`] and [`PutInput`] within this time, even if nothing has happened.
pub const LONGEST_POLL: Duration = Duration::from_secs(5);
/// Time for what a rank leaves running, such as the `tee` or `xz` at the end of its output.
pub const LINGER: Duration = Duration::from_secs(10);
/// Gives Open MPI's daemon on each node the path of that node's agent.
pub const AGENT_VARIABLE: &str = "HOPRING_AGENT";
/// In one of hopring's own variables, the agent that starts the program puts its path in place of this.
pub const AGENT_PLACEHOLDER: &str = "%agent%";
/// The first node holds this much of a job's standard input that has not been read.
pub const HELD_INPUT_BYTES: usize = 64 << 20;

/// The deadline of a call that the agent answers within [`LONGEST_POLL`].
const POLL: Duration = LONGEST_POLL.saturating_add(ABANDONED);

calls! {
    /// The agent answers each of these on a thread of its own.
    JobRequest {
        Assign => (), QUICK;
        Prepare => Prepared, QUICK;
        Ucx => FoundUcx, SLOW;
        Libfabric => Libraries, SLOW;
        FindNccl => Option<Nccl>, SLOW;
        MpiBuild => String, SLOW;

        Begin => (), QUICK;
        Start => (), QUICK;
        Events => Option<Vec<Event>>, ENDLESS;
        End => Ended, SLOW;
        Tail => String, QUICK;
        Conclude => (), QUICK;

        Keep => Vec<String>, SLOW;
        AwaitStart => Option<Live>, SLOW;
        Jobs => Vec<KeptJob>, QUICK;
        ReadLog => LogPart, POLL;
        PutInput => bool, POLL;
        Stop => JobRecord, SLOW;
        Rates => Vec<Option<f64>>, QUICK;
    }
}

/// Tells a login's agent what the calls that follow are about. A keeper's agent knows.
#[derive(Serialize, Deserialize)]
pub struct Assign(pub Work);

/// Asks what the job needs to know of the node.
#[derive(Serialize, Deserialize)]
pub struct Prepare;

/// Asks which UCX this mpirun would use.
#[derive(Serialize, Deserialize)]
pub struct Ucx(pub PathBuf);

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

/// Asks which NCCL the job's program would load.
#[derive(Serialize, Deserialize)]
pub struct FindNccl;

/// Asks what `ompi_info` says of the build that this mpirun belongs to.
#[derive(Serialize, Deserialize)]
pub struct MpiBuild(pub PathBuf);

/// Comes before the first [`Start`].
#[derive(Serialize, Deserialize)]
pub struct Begin {
    /// The ports whose counters are to be read.
    pub ports: Vec<String>,
    /// The node's own address and the others', if the job is to be stopped when the routes between them move.
    pub routes: Option<(Ipv4Addr, Vec<Ipv4Addr>)>,
}

#[derive(Serialize, Deserialize)]
pub struct Start(pub Program);

/// Waits for some events, or gives `None` once the job has ended and all have been fetched.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Events;

/// Ends every process of the job.
#[derive(Serialize, Deserialize)]
pub struct End(pub EndMode);

/// Fetches the end of the output of a job that has no keeper.
#[derive(Serialize, Deserialize)]
pub struct Tail;

/// Gives the keeper the job's end, for its record.
#[derive(Serialize, Deserialize)]
pub struct Conclude(pub stored::End);

/// Starts a keeper. The reply has what the user should know.
#[derive(Serialize, Deserialize)]
pub struct Keep(pub Box<Order>);

/// Waits on the first node until the programs have been started. The reply is `None` if the job has ended.
#[derive(Serialize, Deserialize)]
pub struct AwaitStart(pub JobAt);

/// Lists the user's jobs on the node of this name.
#[derive(Serialize, Deserialize)]
pub struct Jobs(pub String);

#[derive(Serialize, Deserialize)]
pub struct ReadLog {
    pub job: JobAt,
    pub position: Position,
    pub reading: Reading,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Reading {
    /// The reply comes at once.
    SoFar,
    /// The reply waits for output.
    Following,
    /// The same, and the job waits sooner than its log drop what has not been read.
    HoldingBack,
}

/// Gives the job of this name some input. The reply says whether there was room.
#[derive(Serialize, Deserialize)]
pub struct PutInput(pub String, pub InputPart);

#[derive(Serialize, Deserialize)]
pub struct Stop(pub JobAt, pub Ending);

/// Asks how many bits a second each of these ports is sending.
#[derive(Serialize, Deserialize)]
pub struct Rates(pub Vec<String>);

/// Why a job is over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Ending {
    Finished,
    Failed {
        node: NodeId,
        role: Role,
        status: u8,
    },
    Lost {
        node: NodeId,
        cause: String,
    },
    /// The user has ended it, as if by this signal.
    Interrupted(i32),
    /// The routes between its nodes have moved, so it is to start again with other settings.
    Rerouted,
}

impl Ending {
    pub fn mode(&self) -> EndMode {
        match self {
            Self::Finished => EndMode::Linger,
            Self::Interrupted(libc::SIGINT) => EndMode::Interrupt,
            _ => EndMode::Terminate,
        }
    }
}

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
        f.write_str(self.name())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Prepared {
    /// The user's login shell.
    pub shell: OsString,
    pub has_folder: bool,
    pub obstacle: Option<Obstacle>,
    pub lacks_image: bool,
    /// The node has a GPU, which Docker cannot give to a container.
    pub lacks_gpu_toolkit: bool,
}

/// Why a job cannot start on a node.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Obstacle {
    NoProgram,
    NotExecutable,
    Docker(String),
}

/// The agent that starts it adds the [`Work`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Program {
    pub role: Role,
    /// A rank's are those of the work.
    pub arguments: Vec<OsString>,
    /// Added to the login's. A later value replaces an earlier one.
    pub environment: Environment,
    pub folder: Option<OsString>,
    /// The name of the job whose keeper has the standard input, if that is for this program.
    pub input: Option<String>,
    pub profiling: Profiling,
}

/// What a bench wants to know of an MPI rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Profiling {
    #[default]
    Off,
    Times,
    /// This needs an Open MPI that has its monitoring, and a job that is set up for TCP.
    TimesAndTraffic,
}

/// What a supervisor has measured of a rank that has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankTimes {
    /// From its start to its end.
    pub seconds: f64,
    /// MPI's own start and end are known, and left out of `seconds`.
    pub without_mpi_start: bool,
    /// The rest is known only of a rank that was profiled.
    pub rank: Option<usize>,
    pub mpi_seconds: Option<f64>,
    pub sent: Option<Vec<Flow>>,
}

impl RankTimes {
    pub fn of(life: Duration) -> Self {
        Self {
            seconds: life.as_secs_f64(),
            without_mpi_start: false,
            rank: None,
            mpi_seconds: None,
            sent: None,
        }
    }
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
    /// Comes before a rank's `Exit`. Only its agent hears this.
    Timed(RankTimes),
    /// mpirun asks for this to be run on another node.
    RemoteShell { host: String, command: String },
    /// The job is to be ended on every node.
    Stop(Ending),
    /// The node's keeper was killed.
    KeeperGone,
}

impl Event {
    pub fn output(stream: Stream, bytes: &[u8]) -> Self {
        Self::Output {
            stream,
            bytes: bytes.into(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ended {
    /// `None` if the counters could not be read.
    pub traffic: Option<Traffic>,
    /// The most TCP segments that the node's MPI ranks can have sent, without those of mpirun's daemons.
    pub ranks_tcp: Option<u64>,
    pub ranks: Vec<RankTimes>,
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
