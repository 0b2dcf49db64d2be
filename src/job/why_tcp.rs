//! Why some or all of a job's pairs have no RDMA or go the long way round, and what would mend that.

use std::fmt;

use super::devices::has_ip;
use super::networks::{self, unjoined};
use super::proof::Proof;
use super::rdma::{self, Device, Library, Pairing, Rdma};
use super::{for_ucx, memlock};
use crate::fabric::{Layout, MAX_RELAYS, RoceMode, Transit, Transport, short_way};
use crate::facts::Ucx;
use crate::measure::bandwidth::relays;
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

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}.", self.cause, self.remedy)
    }
}

/// Two sentences: the cause, then the remedy.
pub fn explain(proof: &Proof, library: Library) -> String {
    first_reason(proof, library).to_string()
}

/// The same for an MPI job whose messages go round a chained ring one way.
pub fn explain_one_way(proof: &Proof, library: Library) -> Option<String> {
    let Library::Ucx(ucx) = library else {
        return None;
    };
    if !short_way::are_wanted(proof.topology) {
        return None;
    }
    if let Some(reason) = no_room(proof).or_else(|| not_applied(proof)) {
        return Some(reason.to_string());
    }
    if ucx.reads_routes() {
        return Some(first_reason(proof, library).to_string());
    }
    let hoped = Proof::of(proof.evidence, proof.nodes).hoping();
    let hops = for_ucx::by_short_way(&hoped)?.most_hops(&hoped);
    Some(format!(
        "With UCX 1.19 or later each pair would take the shorter way: 1 hop between neighbours, and {hops} at most. Here {}.",
        version(ucx)
    ))
}

fn first_reason(proof: &Proof, library: Library) -> Reason {
    if let Some(reason) = ruled_out(proof) {
        return reason;
    }
    let ucx = match library {
        Library::Ucx(ucx) => Some(ucx),
        Library::Libfabric if rdma::libfabric_takes_ucx(proof) => Some(Ucx::Unknown),
        Library::Libfabric | Library::Nccl => None,
    };
    let of_library = match ucx {
        Some(ucx) => fault_of_ucx(proof, ucx),
        None => no_cable(proof),
    };
    of_library
        .or_else(|| missing_device(proof))
        .or_else(|| dark_cable(proof))
        .or_else(|| slow_relay(proof))
        .or_else(|| no_same_port_paths(proof))
        .or_else(|| failed_path(proof))
        .or_else(|| no_cable(proof))
        .or_else(|| avoided_cable(proof))
        .unwrap_or_else(|| unsuited(library))
}

/// What no probe and no library could change.
fn ruled_out(proof: &Proof) -> Option<Reason> {
    if proof.nodes.len() == 1 {
        return Some(Reason::new(
            "The job has one node",
            "RDMA is only for traffic between nodes",
        ));
    }
    if proof.topology.roce.mode == RoceMode::Off {
        return Some(Reason::new(
            "The topology file turns RoCE off",
            "For RDMA, use ports that have it, and remove `roce: off`",
        ));
    }
    None
}

/// Two of the nodes are further apart than the transit carries RDMA.
fn no_cable(proof: &Proof) -> Option<Reason> {
    let Proof {
        topology, nodes, ..
    } = proof;
    if topology.is_bridged() {
        return None;
    }
    let mut networks = networks::direct(topology, nodes);
    networks.retain(|network| topology.port(network.ports[0]).rdma);
    if topology.has_relays() {
        networks = networks::short_ways(topology, nodes, &proof.withdrawn);
    }
    let (a, b) = unjoined(nodes, networks.iter().flat_map(|network| &network.paths))?;
    let pair = format!("{} and {}", proof.name(a), proof.name(b));
    if topology.has_relays() {
        return Some(Reason::new(
            format!(
                "RDMA is relayed through {MAX_RELAYS} nodes at most, and {pair} have more between them"
            ),
            "For RDMA, choose --nodes that are nearer",
        ));
    }
    let transit = if topology.layout == Layout::Mesh || topology.transit != Some(Transit::Routed) {
        ""
    } else {
        ", or use `transit: firmware` on ConnectX-5 cards or `relay` on ConnectX-7"
    };
    Some(Reason::new(
        format!("No RoCE cable joins {pair}, and routing cannot carry RDMA"),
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
    if proof.nodes.len() == 2 {
        return None;
    }
    if !has_ip(proof) && no_cable(proof).is_some() {
        return Some(Reason::new(
            "Under RoCE v1, UCX cannot be told which device leads to which node",
            "For RDMA, choose two --nodes that share a cable",
        ));
    }
    // Paths that UCX could not use have not been probed.
    let hoped = Proof::of(proof.evidence, proof.nodes).hoping();
    let lacks_tcp =
        for_ucx::neighbours(&hoped, ucx).is_some() && !for_ucx::takes_tcp_beside(&hoped, ucx);
    if (lacks_tcp || short_way::exist(proof.topology))
        && let Some(reason) = not_applied(proof)
    {
        return Some(reason);
    }
    too_old(&hoped, ucx)
        .or_else(|| look_alikes(&hoped))
        .or_else(|| no_room(proof))
}

fn not_applied(proof: &Proof) -> Option<Reason> {
    let name = &proof.unguided()?.name;
    Some(Reason::new(
        format!(
            "An earlier hopring applied this fabric, so {name} lacks the routes by which UCX chooses a way to each node"
        ),
        "Run hopring apply",
    ))
}

fn no_room(proof: &Proof) -> Option<Reason> {
    let topology = proof.topology;
    if !short_way::are_wanted(topology) || short_way::exist(topology) {
        return None;
    }
    Some(Reason::new(
        format!(
            "{} has no room for the addresses by which UCX takes the shorter way",
            topology.subnet
        ),
        "Use a larger `subnet`",
    ))
}

fn version(ucx: Ucx) -> String {
    match ucx {
        Ucx::Version(major, minor) => format!("it is UCX {major}.{minor}"),
        Ucx::Missing | Ucx::Unknown => "its version is not known".into(),
    }
}

/// Whether a newer UCX would join more pairs.
fn too_old(hoped: &Proof, ucx: Ucx) -> Option<Reason> {
    if ucx.reads_routes() {
        return None;
    }
    let joined = for_ucx::choose(hoped, ucx).map_or(0, |rdma| rdma.joined_pairs().len());
    let with_newer = [
        for_ucx::choose(hoped, Ucx::READS_ROUTES),
        joined_by_route(hoped),
    ]
    .into_iter()
    .flatten()
    .find(|rdma| rdma.joined_pairs().len() > joined)?;
    let found = version(ucx);
    let remedy = "For RDMA, use an MPI with UCX 1.19 or later";
    if with_newer.pairing == Pairing::Route {
        return Some(Reason::new(
            format!(
                "RDMA through other nodes needs a UCX that chooses its ports by the routes, and here {found}"
            ),
            remedy,
        ));
    }
    let node = hoped.name(with_newer.gid_clash(hoped)?);
    Some(Reason::new(
        format!("The fabric's GID has a different index on each port of {node}, and here {found}"),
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
    for_ucx::by_short_way(proof)
        .or_else(|| for_ucx::by_route(proof).filter(|rdma| rdma.joins_all(proof)))
}

fn slow_relay(proof: &Proof) -> Option<Reason> {
    let loser = relays::losers(proof.evidence).into_iter().next()?;
    Some(Reason::new(
        loser.describe(proof.evidence),
        "To use the relays all the same, as for small messages, give hopring run --transport rdma",
    ))
}

fn avoided_cable(proof: &Proof) -> Option<Reason> {
    let topology = proof.topology;
    let direct = networks::direct(topology, proof.nodes);
    let mut paths = direct.iter().flat_map(|network| &network.paths);
    let path =
        paths.find(|path| networks::crosses_avoided_cable(topology, path, &proof.withdrawn))?;
    Some(Reason::new(
        format!(
            "The cable at {} is out of use",
            topology.short_label(path.from)
        ),
        "Repair it, and run hopring heal",
    ))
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
    let remedy = if !topology.is_bridged() && !topology.has_relays() {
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
    let mut tried = proof
        .evidence
        .short_ways
        .iter()
        .chain(&proof.evidence.paths);
    let path = tried.find(|path| {
        proof.nodes.contains(&path.from.node)
            && proof.nodes.contains(&path.to.node)
            && path.transport == Transport::Rdma
            && proof.topology.carries_rdma(&path.path())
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
