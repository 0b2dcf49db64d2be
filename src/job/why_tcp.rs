//! Why a job's nodes have no RDMA, and what would give it.

use super::networks::{self, unjoined};
use super::proof::Proof;
use super::rdma::{self, Device, Library};
use crate::fabric::{Layout, RoceMode, Transport};
use crate::facts::Ucx;

/// Two sentences: the cause, then the remedy.
pub fn explain(proof: &Proof, library: Library) -> String {
    let (cause, remedy) = ruled_out(proof, library)
        .or_else(|| too_old(proof, library))
        .or_else(|| confused(proof, library))
        .or_else(|| failed(proof))
        .unwrap_or_else(|| unsuited(proof, library));
    format!("{cause}. {remedy}.")
}

/// What no probe could change.
fn ruled_out(proof: &Proof, library: Library) -> Option<(String, String)> {
    let Proof {
        topology, nodes, ..
    } = proof;
    let said = |cause: &str, remedy: &str| Some((cause.into(), remedy.into()));
    if nodes.len() == 1 {
        return said(
            "The job has one node",
            "RDMA is only for traffic between nodes",
        );
    }
    if topology.roce.mode == RoceMode::Off {
        return said(
            "The topology file turns RoCE off",
            "For RDMA, use ports that have it, and remove `roce: off`",
        );
    }
    let mut direct = networks::direct(topology, nodes);
    direct.retain(|network| topology.port(network.ports[0]).rdma);
    if let Some((a, b)) = unjoined(nodes, direct.iter().flat_map(|network| &network.paths))
        .filter(|_| !topology.is_bridged())
    {
        let [a, b] = [a, b].map(|node| proof.name(node));
        let transit = if topology.layout == Layout::Mesh {
            ""
        } else {
            ", or use `transit: firmware` on ConnectX-5 cards"
        };
        return Some((
            format!("No RoCE cable joins {a} and {b}, and routing cannot carry RDMA"),
            format!("For RDMA, choose --nodes that are all cabled to each other{transit}"),
        ));
    }
    match library {
        Library::Ucx(Ucx::Missing) => said(
            "This Open MPI has no UCX layer",
            "For RDMA, use one that was built --with-ucx",
        ),
        _ => None,
    }
}

/// Whether a newer UCX would have done.
fn too_old(proof: &Proof, library: Library) -> Option<(String, String)> {
    let found = match library {
        Library::Ucx(ucx) if ucx.reads_routes() => return None,
        Library::Ucx(Ucx::Version(major, minor)) => format!("this is UCX {major}.{minor}"),
        Library::Ucx(_) => "the version here is not known".into(),
        Library::Libfabric | Library::Nccl => return None,
    };
    let hoped = Proof::of(proof.evidence, proof.nodes).hoping();
    let by_route = || rdma::by_route(&hoped).filter(|rdma| rdma.joins_all(&hoped));
    let with_newer = rdma::choose(&hoped, Library::Ucx(Ucx::READS_ROUTES)).or_else(by_route)?;
    let remedy = "For RDMA, use an Open MPI with UCX 1.19 or later";
    Some(match with_newer.gid_clash(proof) {
        _ if with_newer.pairing == rdma::Pairing::Route => (
            format!(
                "Nodes in a chain need a UCX that chooses its ports by the routes, and {found}"
            ),
            remedy.into(),
        ),
        Some(node) => (
            format!(
                "The fabric's GID has a different index on each port of {}, and {found}",
                proof.name(node)
            ),
            format!("{remedy}, or take the other addresses off those ports"),
        ),
        None => return None,
    })
}

fn confused(proof: &Proof, library: Library) -> Option<(String, String)> {
    let Library::Ucx(_) = library else {
        return None;
    };
    // Paths that UCX could not use have not been probed.
    let hoped = Proof::of(proof.evidence, proof.nodes).hoping();
    let node = proof.name(
        rdma::by_route(&hoped)
            .filter(|rdma| rdma.joins_all(&hoped))?
            .look_alikes()?,
    );
    Some((
        format!(
            "UCX cannot tell the Soft-RoCE devices of {node} apart, as the fabric's GID has one index on both"
        ),
        "For RDMA, give one of those ports an IPv4 address of your own ahead of hopring's".into(),
    ))
}

fn failed(proof: &Proof) -> Option<(String, String)> {
    let Proof {
        topology,
        nodes,
        evidence,
        ..
    } = proof;
    let validate = "Run hopring validate to see why".to_owned();
    let is_ours = |node: usize| nodes.contains(&node);
    if let Some((at, _)) = topology
        .ports()
        .find(|(at, port)| is_ours(at.node) && port.rdma && Device::at(proof, *at).is_none())
    {
        return Some((
            format!(
                "{} has no RDMA device with the fabric's address",
                topology.label(at)
            ),
            validate,
        ));
    }
    let may_heal =
        topology.is_bridged() && topology.layout == Layout::Ring && proof.withdrawn.is_empty();
    let candidates = [
        networks::direct(topology, nodes),
        networks::bridged(topology, nodes),
    ]
    .concat();
    let dark = candidates
        .iter()
        .flat_map(|network| &network.paths)
        .find_map(|path| proof.dark_cable(path));
    if let Some(cable) = dark.filter(|_| may_heal || !topology.is_bridged()) {
        let remedy = if may_heal {
            "Repair it, or run hopring heal"
        } else {
            "Repair it"
        };
        return Some((
            format!(
                "The cable at {} has no carrier",
                topology.cable_label(cable)
            ),
            remedy.into(),
        ));
    }
    let mut tried = evidence
        .paths
        .iter()
        .filter(|path| is_ours(path.from.node) && is_ours(path.to.node));
    let path = tried.find(|path| path.transport == Transport::Rdma && !path.outcome.passed())?;
    let reason = path
        .outcome
        .reason
        .as_deref()
        .unwrap_or("no reason was given");
    Some((
        format!("{} failed ({reason})", path.label(topology)),
        memlock_warning(proof).unwrap_or(validate),
    ))
}

fn unsuited(proof: &Proof, library: Library) -> (String, String) {
    let cause =
        "RDMA is not proven between all the nodes in a way that this library can be told of";
    let remedy = match library {
        Library::Ucx(_) => {
            "For RDMA, choose --nodes that are cabled to each other, each cable with a subnet of its own"
        }
        Library::Libfabric | Library::Nccl => {
            "For RDMA, choose two --nodes, or use Open MPI with UCX 1.19 or later"
        }
    };
    (cause.into(), remedy.into())
}

/// A sentence, without its full stop, if the job's user may lock little memory.
pub fn memlock_warning(proof: &Proof) -> Option<String> {
    let low = proof.records().filter_map(|node| {
        Some(format!(
            "{} ({} KiB)",
            node.name,
            node.facts.low_memlock_kib()?
        ))
    });
    let low = Vec::from_iter(low).join(", ");
    let fix = "Set memlock to unlimited for the job's user, in /etc/security/limits.conf";
    (!low.is_empty()).then(|| format!("RDMA pins memory, and the limit is low on {low}. {fix}"))
}
