//! What keeps NCCL from RDMA that the fabric has, and what to do about it.

use super::choose::by_plugs;
use super::gid::{self, Stray};
use super::swaps::{self, Swap};
use super::{offer, rule};
use crate::facts::libraries::NcclVersion;
use crate::job::devices::{Pairing, Rdma};
use crate::job::proof::Proof;
use crate::job::shortfall::{REDISCOVER, Shortfall};
use crate::record::finding::Code;

/// All that costs NCCL its RDMA, or a rail of it, between these nodes.
pub fn shortfalls(proof: &Proof) -> Vec<Shortfall> {
    let mut shortfalls = Vec::new();
    if proof.nodes.len() < 2 {
        return shortfalls;
    }
    // Paths that NCCL could not use have not been probed.
    let hoped = Proof::of(proof.evidence, proof.nodes).hoping();
    let chosen = by_plugs(&hoped);
    match offer::one_device_a_rail(&hoped) {
        Some(rails) => shortfalls.extend(crossed_rails(&hoped, &rails)),
        None => shortfalls.extend(misplugged(&hoped, chosen.as_ref())),
    }
    if let Some(rdma) = &chosen
        && let Err(strays) = gid::selection(&hoped, rdma)
    {
        shortfalls.push(stray_addresses(&hoped, &strays));
    }
    shortfalls
}

fn misplugged(proof: &Proof, chosen: Option<&Rdma>) -> Option<Shortfall> {
    let offers = offer::by_cable(proof);
    if rule::holds(proof, offers.first()?) {
        return None;
    }
    let swaps = swaps::needed(proof);
    let node = swaps.first()?[0].node;
    let outcome = if chosen.is_some() {
        "so it gets fewer rails"
    } else {
        "so it gets sockets"
    };
    Some(Shortfall {
        code: Code::NcclPlugs,
        node,
        cause: format!(
            "NCCL connects a ring only where each cable leads from one node's first port to the next one's second, {outcome}"
        ),
        remedy: swap_remedy(proof, &swaps),
        rules_out_rdma: chosen.is_none(),
    })
}

fn swap_remedy(proof: &Proof, swaps: &[Swap]) -> String {
    let mut plugs = Vec::new();
    for [first, second] in swaps {
        plugs.push(format!(
            "the plugs in {} and {} on {}",
            proof.netdev(*first),
            proof.netdev(*second),
            proof.name(first.node)
        ));
    }
    let plugs = plugs.join(", and ");
    let topology = proof.topology;
    let mut ports = swaps.iter().flatten();
    if ports.all(|port| topology.subnet.contains(&topology.port(*port).address)) {
        return format!("Swap {plugs}. Then {REDISCOVER}");
    }
    // hopring never removes an address that it found on a port, so the owner has to move those.
    format!(
        "Run hopring down. Swap {plugs}, and swap those ports' addresses wherever you have set them. Then {REDISCOVER}"
    )
}

fn crossed_rails(proof: &Proof, rails: &Rdma) -> Option<Shortfall> {
    let first = proof.nodes[0];
    let node = *proof
        .nodes
        .iter()
        .find(|node| !rule::holds_between(proof, rails, first, **node))?;
    // Each port of `node` must take the rail that the first node has at the same position.
    let mut moves = Vec::new();
    let theirs = rule::in_order(proof, rails.of_node(first));
    for (device, model) in rule::in_order(proof, rails.of_node(node))
        .iter()
        .zip(theirs)
    {
        let rail = proof.topology.port(model.at).rail;
        let now = rails
            .of_node(node)
            .find(|other| proof.topology.port(other.at).rail == rail)?;
        if now.at != device.at {
            moves.push(format!(
                "the plug in {} to {}",
                proof.netdev(now.at),
                proof.netdev(device.at)
            ));
        }
    }
    let name = proof.name(node);
    Some(Shortfall {
        code: Code::NcclPlugs,
        node,
        cause: format!(
            "NCCL pairs devices in PCI order, and {name} has its rails in another order than {}, so it gets one rail",
            proof.name(first)
        ),
        remedy: format!(
            "On {name}, move {}. Then {REDISCOVER}",
            moves.join(", and ")
        ),
        rules_out_rdma: false,
    })
}

fn stray_addresses(proof: &Proof, strays: &[Stray]) -> Shortfall {
    let mut commands = Vec::new();
    for Stray { at, address } in strays {
        commands.push(format!(
            "`sudo ip address del {address} dev {}` on {}",
            proof.netdev(*at),
            proof.name(at.node)
        ));
    }
    let Stray { at, address } = &strays[0];
    Shortfall {
        code: Code::NcclAddress,
        node: at.node,
        cause: format!(
            "NCCL would take {} on {}, which comes before the fabric's address there, so it gets sockets",
            address.addr(),
            proof.topology.label(*at)
        ),
        remedy: format!("If nothing uses it, run {}", commands.join(", and ")),
        rules_out_rdma: true,
    }
}

/// An NCCL that cannot choose by subnet would try devices that no cable joins.
pub fn too_old(proof: &Proof, rdma: &Rdma) -> Option<Shortfall> {
    if rdma.pairing == Pairing::Any {
        return None;
    }
    let needed = NcclVersion::BY_SUBNET;
    let mut found = Vec::new();
    for (&node, record) in proof.nodes.iter().zip(proof.records()) {
        if let Some(nccl) = &record.facts.libraries.nccl {
            found.push((node, nccl));
        }
    }
    let (node, nccl) = found.into_iter().find(|(_, nccl)| nccl.version < needed)?;
    let remedy = match &nccl.wheel {
        Some(wheel) => format!(
            "In that environment on each node, run `pip install --no-deps '{wheel}>={needed}'`"
        ),
        None => "Upgrade it on each node, or name a newer one with --env LD_PRELOAD=PATH".into(),
    };
    Some(Shortfall {
        code: Code::NcclOld,
        node,
        cause: format!(
            "Nodes with a cable to each neighbour need NCCL {needed} or later for RDMA, and {} has {} in {}, so NCCL gets sockets",
            proof.name(node),
            nccl.version,
            nccl.path
        ),
        remedy,
        rules_out_rdma: true,
    })
}
