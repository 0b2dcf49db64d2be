//! Why a job's nodes have no RDMA, and what would give it.

use super::memlock;
use super::networks::{self, unjoined};
use super::proof::Proof;
use super::rdma::{self, Device, Library, Pairing, Rdma};
use crate::fabric::{Layout, RoceMode, Transport};
use crate::facts::Ucx;
use crate::record::run::{PathRecord, Status};

const VALIDATE: &str = "Run hopring validate to see why";

/// Two sentences, without their full stops.
struct Reason {
    cause: String,
    remedy: String,
}

impl Reason {
    fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            remedy: remedy.into(),
        }
    }
}

/// Two sentences: the cause, then the remedy.
pub fn explain(proof: &Proof, library: Library) -> String {
    let Reason { cause, remedy } = first_reason(proof, library);
    format!("{cause}. {remedy}.")
}

fn first_reason(proof: &Proof, library: Library) -> Reason {
    if let Some(reason) = ruled_out(proof) {
        return reason;
    }
    if let Library::Ucx(ucx) = library
        && let Some(reason) = fault_of_ucx(proof, ucx)
    {
        return reason;
    }
    if let Some(reason) = missing_device(proof) {
        return reason;
    }
    if let Some(reason) = dark_cable(proof) {
        return reason;
    }
    if let Some(reason) = no_same_port_paths(proof) {
        return reason;
    }
    if let Some(reason) = failed_path(proof) {
        return reason;
    }
    unsuited(library)
}

/// What no probe and no library could change.
fn ruled_out(proof: &Proof) -> Option<Reason> {
    let Proof {
        topology, nodes, ..
    } = proof;
    if nodes.len() == 1 {
        return Some(Reason::new(
            "The job has one node",
            "RDMA is only for traffic between nodes",
        ));
    }
    if topology.roce.mode == RoceMode::Off {
        return Some(Reason::new(
            "The topology file turns RoCE off",
            "For RDMA, use ports that have it, and remove `roce: off`",
        ));
    }
    if topology.is_bridged() {
        return None;
    }
    let mut direct = networks::direct(topology, nodes);
    direct.retain(|network| topology.port(network.ports[0]).rdma);
    let (a, b) = unjoined(nodes, direct.iter().flat_map(|network| &network.paths))?;
    let transit = if topology.layout == Layout::Mesh {
        ""
    } else {
        ", or use `transit: firmware` on ConnectX-5 cards"
    };
    Some(Reason::new(
        format!(
            "No RoCE cable joins {} and {}, and routing cannot carry RDMA",
            proof.name(a),
            proof.name(b)
        ),
        format!("For RDMA, choose --nodes that are all cabled to each other{transit}"),
    ))
}

fn fault_of_ucx(proof: &Proof, ucx: Ucx) -> Option<Reason> {
    if ucx == Ucx::Missing {
        return Some(Reason::new(
            "This Open MPI has no UCX layer",
            "For RDMA, use one that was built --with-ucx",
        ));
    }
    // Paths that UCX could not use have not been probed.
    let hoped = Proof::of(proof.evidence, proof.nodes).hoping();
    if let Some(reason) = too_old(&hoped, ucx) {
        return Some(reason);
    }
    look_alikes(&hoped)
}

/// Whether a newer UCX would have done.
fn too_old(hoped: &Proof, ucx: Ucx) -> Option<Reason> {
    if ucx.reads_routes() {
        return None;
    }
    let found = match ucx {
        Ucx::Version(major, minor) => format!("this is UCX {major}.{minor}"),
        Ucx::Missing | Ucx::Unknown => "the version here is not known".into(),
    };
    let with_newer = match rdma::choose(hoped, Library::Ucx(Ucx::READS_ROUTES)) {
        Some(rdma) => rdma,
        None => joined_by_route(hoped)?,
    };
    let remedy = "For RDMA, use an Open MPI with UCX 1.19 or later";
    if with_newer.pairing == Pairing::Route {
        return Some(Reason::new(
            format!(
                "Nodes in a chain need a UCX that chooses its ports by the routes, and {found}"
            ),
            remedy,
        ));
    }
    let node = hoped.name(with_newer.gid_clash(hoped)?);
    Some(Reason::new(
        format!("The fabric's GID has a different index on each port of {node}, and {found}"),
        format!("{remedy}, or take the other addresses off those ports"),
    ))
}

fn look_alikes(hoped: &Proof) -> Option<Reason> {
    let node = hoped.name(joined_by_route(hoped)?.look_alikes()?);
    Some(Reason::new(
        format!(
            "UCX cannot tell the Soft-RoCE devices of {node} apart, as the fabric's GID has one index on both"
        ),
        "For RDMA, give one of those ports an IPv4 address of your own ahead of hopring's",
    ))
}

fn joined_by_route<'a>(proof: &Proof<'a>) -> Option<Rdma<'a>> {
    rdma::by_route(proof).filter(|rdma| rdma.joins_all(proof))
}

fn missing_device(proof: &Proof) -> Option<Reason> {
    for (at, port) in proof.topology.ports() {
        if proof.nodes.contains(&at.node) && port.rdma && Device::at(proof, at).is_none() {
            let port = proof.topology.label(at);
            return Some(Reason::new(
                format!("{port} has no RDMA device with the fabric's address"),
                VALIDATE,
            ));
        }
    }
    None
}

fn dark_cable(proof: &Proof) -> Option<Reason> {
    let topology = proof.topology;
    let remedy = if !topology.is_bridged() {
        "Repair it"
    } else if topology.layout == Layout::Ring && proof.withdrawn.is_empty() {
        "Repair it, or run hopring heal"
    } else {
        return None;
    };
    let cable = networks::all(topology, proof.nodes)
        .iter()
        .flat_map(|network| &network.paths)
        .find_map(|path| proof.dark_cable(path))?;
    Some(Reason::new(
        format!(
            "The cable at {} has no carrier",
            topology.cable_label(cable)
        ),
        remedy,
    ))
}

/// The ring is sound, and only the paths fail that no validation requires.
fn no_same_port_paths(proof: &Proof) -> Option<Reason> {
    let mut failed: Vec<&PathRecord> = proof.evidence.paths.iter().collect();
    failed.retain(|path| path.transport == Transport::Rdma && !path.outcome.passed());
    if failed.is_empty()
        || failed
            .iter()
            .any(|path| path.facing || path.outcome.status != Status::Fail)
        || too_little_memory(proof).is_some()
    {
        return None;
    }
    Some(Reason::new(
        "Among three or more nodes a library uses one port of each, and no RDMA passes between those, as when \
         cards drop frames for their other port",
        "For RDMA, choose two --nodes",
    ))
}

fn failed_path(proof: &Proof) -> Option<Reason> {
    let path = proof.evidence.paths.iter().find(|path| {
        proof.nodes.contains(&path.from.node)
            && proof.nodes.contains(&path.to.node)
            && path.transport == Transport::Rdma
            && !path.outcome.passed()
    })?;
    let reason = path.outcome.reason.as_deref();
    let reason = reason.unwrap_or("no reason was given");
    Some(Reason::new(
        format!("{} failed ({reason})", path.label(proof.topology)),
        too_little_memory(proof).unwrap_or_else(|| VALIDATE.into()),
    ))
}

fn unsuited(library: Library) -> Reason {
    let remedy = match library {
        Library::Ucx(_) => {
            "For RDMA, choose --nodes that are cabled to each other, each cable with a subnet of its own"
        }
        Library::Libfabric | Library::Nccl => {
            "For RDMA, choose two --nodes, or use Open MPI with UCX 1.19 or later"
        }
    };
    Reason::new(
        "RDMA is not proven between all the nodes in a way that this library can be told of",
        remedy,
    )
}

/// A probe that the ssh user makes needs a little locked memory too.
fn too_little_memory(proof: &Proof) -> Option<String> {
    for record in proof.records() {
        if let Some(low) = memlock::low(&record.facts, 1)
            && low.stops_jobs
        {
            return Some(format!(
                "The ssh user may lock only {} on {}. There, run `{}`",
                low.limit(),
                record.name,
                memlock::RAISE
            ));
        }
    }
    None
}
