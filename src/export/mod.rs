//! Settings for the programs that use a fabric, and papers for the people who build it.
//! Job settings rest only on paths that a probe crossed. Nothing here does I/O.

mod ansys;
mod basis;
mod cabling;
mod ceph;
mod docker;
mod hosts;
mod intelmpi;
mod launcher;
mod nccl;
mod openmpi;
mod script;
mod spark_vllm;
mod switch;
#[cfg(test)]
mod tests;
mod title;

use crate::error::Result;
use crate::fabric::{Topology, Transport};
use crate::facts::Ucx;
use crate::job::proof::Proof;
use crate::job::rdma::{Library, Needs};
use basis::Basis;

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
    fn library(self, ucx: Ucx) -> Option<Library> {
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

/// An export that needs only the topology; `None` for one that rests on proven paths.
pub fn paper(kind: Kind, topology: &Topology) -> Option<Result<String>> {
    match kind {
        Kind::Switch => Some(switch::checklist(topology)),
        Kind::Dot => Some(Ok(cabling::dot(topology))),
        Kind::Cabling => Some(Ok(cabling::list(topology))),
        Kind::Ceph => Some(Ok(ceph::networks(topology))),
        _ => None,
    }
}

/// Any export, given what [`Kind::needs`] asks for.
pub fn settings(kind: Kind, proof: &Proof, ucx: Ucx) -> Result<String> {
    let library = kind.library(ucx);
    match kind {
        Kind::Hostfile => hosts::hostfile(proof),
        Kind::Hosts => hosts::etc_hosts(proof),
        Kind::Openmpi | Kind::OpenmpiTcp => openmpi::launcher(&Basis::new(proof, library)?),
        Kind::Intelmpi => intelmpi::launcher(&Basis::new(proof, library)?),
        Kind::Ansys => ansys::environment(&Basis::new(proof, library)?),
        Kind::Nccl => nccl::environment(&Basis::new(proof, library)?),
        Kind::Docker => docker::script(&Basis::new(proof, library)?),
        Kind::SparkVllm => spark_vllm::dotenv(&Basis::new(proof, library)?),
        Kind::Switch | Kind::Dot | Kind::Cabling | Kind::Ceph => {
            paper(kind, proof.topology).expect("these are the papers")
        }
    }
}

/// Why settings that could have used RDMA on this fabric use TCP.
pub fn why_tcp(kind: Kind, proof: &Proof, ucx: Ucx) -> Option<String> {
    if proof.topology.transport() != Transport::Rdma || proof.nodes.len() < 2 {
        return None;
    }
    Basis::new(proof, kind.library(ucx)).ok()?.why_tcp()
}
