//! What a bench records of the user's job.

use serde::{Deserialize, Serialize};

use super::stats::interval::Estimate;
use crate::fabric::Transport;
use crate::units::Quantity;

/// The user's job, as it was set up in one way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub command: String,
    pub runs: Vec<JobRun>,
    /// How a `--run` command would name the topology file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// `None` for a `--run` command, which hopring does not start on the nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<Setup>,
    /// What its ranks sent to other nodes in one run, if their MPI has told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traffic: Option<Vec<Flow>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    /// In the order of their ranks.
    pub nodes: Vec<String>,
    /// The ranks on each node; `None` if it is no MPI job.
    pub slots: Option<usize>,
    pub routing: Routing,
    pub figure: Option<Figure>,
    /// A digest of its variables, its container and its mpirun.
    pub options: String,
    /// hopring's library was loaded into its ranks.
    #[serde(default)]
    pub profiled: bool,
}

/// The ways that a job's messages take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Routing {
    pub transport: Transport,
    /// The pairs of nodes that have TCP although the rest have RDMA.
    pub tcp_pairs: Vec<[String; 2]>,
    /// RDMA goes east round the ring, even where west is shorter.
    pub is_one_way: bool,
    /// The rails that a large message is spread over.
    pub lanes: usize,
}

/// Where the job's output has its own measure of itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    pub pattern: String,
    /// More is better. Otherwise it is a time in seconds.
    pub is_rate: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobRun {
    /// The longest life of a rank. For `--run`, the whole command.
    pub seconds: f64,
    /// MPI's own start and end are left out of `seconds`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub without_mpi_start: bool,
    /// What the fabric's RDMA ports sent meanwhile; `None` if they have no such counter.
    pub rdma_packets: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tcp_packets: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transport: Option<JobTransport>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub figure: Option<f64>,
    /// How much of `seconds` even the busiest rank was not at work of its own, but in MPI.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mpi_seconds: Option<f64>,
}

/// What carried a job, as far as the counters prove it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobTransport {
    Rdma,
    Tcp,
    Mixed,
    Unknown,
}

/// Messages of about one size, from one rank to the ranks of another node.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flow {
    pub rank: usize,
    /// That node's position among the job's.
    pub to: usize,
    pub messages: u64,
    /// Of all of them together.
    pub bytes: u64,
}

impl Job {
    /// The command, less the name of the topology file.
    pub fn identity(&self) -> String {
        match &self.file {
            Some(file) => self.command.replace(file, "FILE"),
            None => self.command.clone(),
        }
    }

    pub fn figure(&self) -> Option<&Figure> {
        self.setup.as_ref()?.figure.as_ref()
    }

    /// The transport that it was set up for.
    pub fn transport(&self) -> Option<Transport> {
        Some(self.setup.as_ref()?.routing.transport)
    }

    pub fn quantity(&self) -> Quantity {
        match self.figure() {
            Some(figure) if figure.is_rate => Quantity::Rate,
            _ => Quantity::Micros,
        }
    }

    /// Each run's own figure, or else its time, as a [`Self::quantity`].
    pub fn values(&self) -> Vec<f64> {
        let scale = match self.quantity() {
            Quantity::Rate => 1.0,
            _ => 1e6,
        };
        let runs = self.runs.iter();
        runs.map(|run| scale * run.figure.unwrap_or(run.seconds))
            .collect()
    }

    pub fn estimate(&self) -> Option<Estimate> {
        Estimate::of(&self.values())
    }

    /// The time of its ranks, whatever its own figure, in units of which a second has `per_second`.
    pub fn ranks_time(&self, per_second: f64) -> Option<Estimate> {
        let times: Vec<f64> = self
            .runs
            .iter()
            .map(|run| per_second * run.seconds)
            .collect();
        Estimate::of(&times)
    }

    pub fn is_timed_without_mpi_start(&self) -> bool {
        self.runs.iter().all(|run| run.without_mpi_start)
    }

    /// The share of its time that even its busiest rank spent in MPI, if it was profiled.
    pub fn mpi_share(&self) -> Option<f64> {
        let in_mpi: Option<f64> = self.runs.iter().map(|run| run.mpi_seconds).sum();
        let whole: f64 = self.runs.iter().map(|run| run.seconds).sum();
        Some(in_mpi? / whole).filter(|share| share.is_finite())
    }

    /// Whether the counters show that a run did not take the transport that it was set up for.
    pub fn took_other_transport(&self) -> bool {
        let mut proven = self.runs.iter().filter_map(|run| run.transport);
        match self.transport() {
            Some(Transport::Rdma) => proven.any(|it| it == JobTransport::Tcp),
            Some(Transport::Tcp) => {
                proven.any(|it| matches!(it, JobTransport::Rdma | JobTransport::Mixed))
            }
            None => false,
        }
    }
}

impl Setup {
    pub fn ranks(&self) -> usize {
        self.nodes.len().saturating_mul(self.slots.unwrap_or(1))
    }
}

impl Routing {
    /// Every pair by its shortest way.
    pub fn shortest(transport: Transport) -> Self {
        Self {
            transport,
            tcp_pairs: Vec::new(),
            is_one_way: false,
            lanes: 1,
        }
    }
}
