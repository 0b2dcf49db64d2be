//! Settings for the programs that use a fabric, and papers for the people who build it.
//! Job settings rest only on paths that a probe crossed. Nothing here does I/O.

mod ansys;
mod cabling;
mod hosts;
mod intelmpi;
mod launcher;
mod nccl;
pub mod openmpi;
mod proof;
mod rdma;
mod script;
mod switch;
mod tcp;
#[cfg(test)]
mod tests;
mod title;

use crate::analysis::run::{Run, Verdict};
use crate::error::{Error, Result};
use crate::fabric::{Topology, Transport};
use proof::Proof;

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
}

impl Kind {
    /// Whether it needs a run, and not only the topology.
    pub fn is_live(self) -> bool {
        !matches!(self, Self::Switch | Self::Dot | Self::Cabling)
    }
}

pub fn render(kind: Kind, topology: &Topology, run: Option<&Run>) -> Result<String> {
    let proof = || match run {
        Some(run) if run.evidence.topology.nodes == topology.nodes => Ok(Proof::of(run)),
        Some(_) => Err(Error::bad_input("the run is of other nodes or ports than this topology's.")),
        None => Err(Error::bad_input("this export rests on proven paths, so it needs a run on the nodes.")),
    };
    match kind {
        Kind::Hostfile => hosts::hostfile(&proof()?),
        Kind::Hosts => hosts::etc_hosts(&proof()?),
        Kind::Openmpi => openmpi::best(&proof()?),
        Kind::OpenmpiTcp => openmpi::tcp_only(&proof()?),
        Kind::Intelmpi => intelmpi::launcher(&proof()?),
        Kind::Ansys => ansys::environment(&proof()?),
        Kind::Nccl => nccl::environment(&proof()?),
        Kind::Switch => switch::checklist(topology),
        Kind::Dot => Ok(cabling::dot(topology)),
        Kind::Cabling => Ok(cabling::list(topology)),
    }
}

/// What the user should hear of, beside a live export.
pub fn cautions(kind: Kind, run: &Run) -> Vec<&'static str> {
    let is_mpi = matches!(kind, Kind::Openmpi | Kind::Intelmpi | Kind::Ansys);
    let falls_back = is_mpi && run.evidence.topology.transport() == Transport::Rdma && !openmpi::uses_rdma(run);
    let cautions = [
        (run.verdict != Verdict::Pass, "the fabric does not pass validation. Run hopring validate to see why."),
        (falls_back, "RDMA is not proven between all nodes, so these settings use TCP."),
    ];
    cautions.into_iter().filter_map(|(holds, text)| holds.then_some(text)).collect()
}
