//! The kinds of export, and what each needs to have proven.

use crate::facts::Ucx;
use crate::job::rdma::{Library, Needs};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// Node addresses in cable order, for any mpirun
    Hostfile,
    /// Lines for /etc/hosts
    Hosts,
    /// An Open MPI launcher: RDMA where it is proven, otherwise TCP
    Openmpi,
    /// An Open MPI launcher that always uses TCP
    OpenmpiTcp,
    /// An Intel MPI launcher
    Intelmpi,
    /// Machine lists for Ansys Mechanical and Fluent
    Ansys,
    /// NCCL's environment
    Nccl,
    /// A checklist for the switch
    Switch,
    /// A Graphviz drawing
    Dot,
    /// Which plug goes where
    Cabling,
    /// A script that prints the flags and the env file for a container
    Docker,
    /// The .env file of eugr/spark-vllm-docker
    #[value(alias = "spark-vllm-docker")]
    SparkVllm,
    /// The network lines of ceph.conf
    Ceph,
}

impl Kind {
    /// The library whose RDMA it sets up. `ucx` is Open MPI's.
    pub(super) fn library(self, ucx: Ucx) -> Option<Library> {
        match self {
            Self::Openmpi => Some(Library::Ucx(ucx)),
            Self::Intelmpi | Self::Ansys => Some(Library::Libfabric),
            Self::Nccl | Self::Docker | Self::SparkVllm => Some(Library::Nccl),
            _ => None,
        }
    }

    pub fn needs(self, ucx: Ucx) -> Needs {
        match self {
            Self::Hostfile | Self::Hosts => Needs::NodeAddresses,
            _ => Needs::Transport(self.library(ucx).into_iter().collect()),
        }
    }
}
