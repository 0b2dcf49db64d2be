//! What a draft may choose, and in which order the choices are tried.

use std::collections::BTreeSet;

use super::addresses::{self, Addresses, Keep};
use super::cabling::Cabling;
use super::services;
use super::sightings::Sightings;
use crate::error::{Error, Result};
use crate::fabric::{Layout, NodeId, PortRef, Transit};
use crate::facts::PortFacts;

/// ConnectX-5 and ConnectX-5 Ex, the only cards on which host chaining has been reported to work.
const CHAINING_PCI_IDS: [&str; 2] = ["15b3:1017", "15b3:1019"];
/// ConnectX-7, the only card through which RDMA has been reported to be relayed.
const RELAYING_PCI_ID: &str = "15b3:1021";
/// The most that an RDMA card takes. A port with more is no stand-in for one.
const LARGEST_CARD_MTU: u32 = 9978;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Roce {
    /// On ports that have no RDMA hardware.
    Soft,
    /// On the cards, if every port is on one.
    Cards,
    Off,
}

#[derive(Clone, Copy, Debug)]
pub struct Choices {
    pub keep: Keep,
    pub roce: Roce,
    /// The nodes route round a fault by themselves.
    pub heals: bool,
    /// The transit and the reason for it. `None` on a switch.
    pub transit: Option<(Transit, &'static str)>,
}

/// Every set of choices that is worth a draft. Addresses are given up last, since programs depend on them.
pub fn best_first(
    sightings: &Sightings,
    cabling: &Cabling,
    asked: Option<Transit>,
) -> Result<Vec<Choices>> {
    let mut roces = vec![Roce::Cards];
    if cabling
        .ports()
        .all(|at| suits_soft_roce(sightings.port(at)))
    {
        roces.insert(0, Roce::Soft);
    }
    if cabling
        .ports()
        .any(|at| sightings.port(at).has_hardware_rdma())
    {
        roces.push(Roce::Off);
    }
    let mut all = Vec::new();
    for keep in [Keep::Ports, Keep::Nodes, Keep::Nothing] {
        let should_heal = has_failover(sightings, cabling, keep);
        for &roce in &roces {
            for transit in transits(sightings, cabling, asked, roce)? {
                let choices = Choices {
                    keep,
                    roce,
                    heals: false,
                    transit,
                };
                if should_heal && matches!(transit, Some((Transit::Routed | Transit::Relay, _))) {
                    all.push(Choices {
                        heals: true,
                        ..choices
                    });
                }
                all.push(choices);
            }
        }
    }
    Ok(all)
}

/// Whether the addresses that are kept outlive a dead cable now. hopring's routes would go before the daemon's, and end that.
fn has_failover(sightings: &Sightings, cabling: &Cabling, keep: Keep) -> bool {
    let addresses = Addresses::of(sightings, cabling, keep);
    let has_own_daemon =
        addresses::held(sightings, cabling, NodeId::FIRST).is_some_and(|held| held.heals_itself);
    has_own_daemon || services::are_routed_by_a_daemon(sightings, cabling, &addresses.nodes)
}

fn suits_soft_roce(port: &PortFacts) -> bool {
    !port.has_hardware_rdma() && port.link.mtu <= LARGEST_CARD_MTU && !is_thunderbolt(port)
}

fn unsuited(cabling: &str) -> Error {
    Error::bad_input(format!(
        "--transit: the cables make {cabling}. Leave the option out."
    ))
}

/// The transits to try. For a ring or chain: the one that suits it, and then `routed`, should `plan` refuse that.
fn transits(
    sightings: &Sightings,
    cabling: &Cabling,
    asked: Option<Transit>,
    roce: Roce,
) -> Result<Vec<Option<(Transit, &'static str)>>> {
    match (cabling.layout(), asked) {
        (Layout::Switch, None) => Ok(vec![None]),
        (Layout::Switch, Some(_)) => Err(unsuited("a switch, where no node passes traffic on")),
        (Layout::Mesh, None | Some(Transit::Routed)) => {
            Ok(vec![Some((Transit::Routed, "as a mesh always is"))])
        }
        (Layout::Mesh, Some(_)) => Err(unsuited("a mesh, which is always routed")),
        (_, Some(transit)) => Ok(vec![Some((transit, "as --transit asks"))]),
        (_, None) => {
            let (best, why) = best_transit(sightings, cabling, roce);
            let mut transits = vec![Some((best, why))];
            if best != Transit::Routed {
                transits.push(Some((Transit::Routed, "see the end of this file")));
            }
            Ok(transits)
        }
    }
}

/// The transit that suits a ring or chain, and why.
/// Nobody has seen `tc` carry a card's RoCE, so it is chosen only for Soft-RoCE or where it is applied.
fn best_transit(sightings: &Sightings, cabling: &Cabling, roce: Roce) -> (Transit, &'static str) {
    let present = Addresses::of(sightings, cabling, Keep::Ports);
    let networks: BTreeSet<_> = present
        .ports
        .values()
        .map(|address| address.trunc())
        .collect();
    let held = addresses::held(sightings, cabling, NodeId::FIRST);
    let has_rdma = match roce {
        Roce::Soft => true,
        Roce::Cards => cabling
            .ports()
            .all(|at| sightings.port(at).has_hardware_rdma()),
        Roce::Off => false,
    };
    let has_a_card = cabling.ports().any(|at| sightings.port(at).is_rdma_card());
    let node_count = sightings.ports.len();
    if cabling.layout() == Layout::Chain && node_count == 2 {
        (Transit::Routed, "no node passes traffic on")
    } else if held.is_some_and(|held| held.has_relays) {
        (Transit::Relay, "as the fabric that is applied")
    } else if networks.len() > cabling.rails() {
        (
            Transit::Routed,
            "each cable has a network of its own already",
        )
    } else if sightings.is_chained_unread() {
        (
            Transit::Firmware,
            "the cards pass frames on already, though their firmware cannot be read",
        )
    } else if sightings.is_chained() {
        (Transit::Firmware, "host chaining is on already")
    } else if networks
        .iter()
        .any(|network| network.addr().is_link_local())
    {
        (Transit::Routed, "the addresses are link-local")
    } else if !present.nodes.is_empty() && present.ports.is_empty() {
        (
            Transit::Routed,
            "the nodes know each other by one address each",
        )
    } else if held.is_some_and(|held| held.has_filters) {
        (Transit::Tc, "as the fabric that is applied")
    } else if cabling.layout() == Layout::Ring && node_count <= 3 {
        (Transit::Routed, "every pair of nodes has a cable")
    } else if roce == Roce::Soft && !has_a_card {
        (
            Transit::Tc,
            "or `routed`; tc filters carry Soft-RoCE past a neighbour",
        )
    } else if !has_rdma {
        (Transit::Routed, "there is no RDMA to pass on")
    } else if cabling.ports().all(|at| is_connectx5(sightings, at)) {
        (
            Transit::Firmware,
            "ConnectX-5 cards pass traffic on by themselves, after one reboot",
        )
    } else {
        (
            Transit::Routed,
            "host chaining, which is `firmware`, is known to work only on ConnectX-5",
        )
    }
}

/// Whether `transit: relay` is worth a mention. It is never chosen unasked.
pub fn could_relay(sightings: &Sightings, cabling: &Cabling, choices: &Choices) -> bool {
    let mut ids = cabling
        .ports()
        .map(|at| sightings.port(at).pci_id.as_deref());
    matches!(choices.transit, Some((Transit::Routed, _)))
        && choices.roce != Roce::Off
        && matches!(cabling.layout(), Layout::Ring | Layout::Chain)
        && sightings.ports.len() >= 4
        && ids.all(|id| id == Some(RELAYING_PCI_ID))
}

fn is_connectx5(sightings: &Sightings, at: PortRef) -> bool {
    let model = sightings.card(at).and_then(|card| card.model.as_deref());
    let pci_id = sightings.port(at).pci_id.as_deref();
    model.is_some_and(|model| model.replace('-', "").starts_with("ConnectX5"))
        || pci_id.is_some_and(|id| CHAINING_PCI_IDS.contains(&id))
}

pub fn is_thunderbolt(port: &PortFacts) -> bool {
    port.driver
        .as_ref()
        .is_some_and(|driver| driver.starts_with("thunderbolt"))
}
