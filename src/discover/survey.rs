//! Tries each node's spare ports with beacons, leaves them as they were, and has the file for them checked.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use super::{Discovered, Sightings};
use crate::apply::transaction::{self, Participant};
use crate::apply::{Options, propose};
use crate::cluster::Cluster;
use crate::error::Result;
use crate::fabric::{PortRef, RoceVersion, Transit};
use crate::facts::{Detail, Link, PortFacts, binding};
use crate::health::neighbours::Neighbours;
use crate::measure::cabling::{self, Speaker};
use crate::node::protocol::calls;
use crate::plan::port_id::pci_slot;
use crate::plan::probe::spec::BeaconPort;
use crate::plan::request::Wanted;
use crate::plan::setting::{Item, Setting};
use crate::progress::Progress;
use crate::ssh::remote::Answer;

/// A port with no cable never gets a carrier, so this is waited out only for ports that were down.
const LINK_PATIENCE: Duration = Duration::from_secs(12);
/// A beacon has one byte for the port.
const MOST_PORTS: usize = 64;

/// A file for the cluster's nodes. Each draft goes through all that `plan` checks, on the nodes themselves.
pub async fn topology_file(mut cluster: Cluster, transit: Option<Transit>) -> Result<Discovered> {
    let mut sightings = sightings(&cluster, true).await?;
    // The fabric may be on plain ports, beside RDMA cards that serve something else.
    if sightings.has_only_cards && !super::makes_a_fabric(&cluster.topology, &sightings) {
        sightings = self::sightings(&cluster, false).await?;
    }
    let hosts = cluster.topology.clone();
    let plan = async |draft| {
        cluster.change_topology(draft);
        propose::configuration(&cluster, &Options::default())
            .await
            .map(drop)
    };
    super::topology_file(&hosts, &sightings, transit, plan).await
}

/// With `prefer_cards`, only RDMA cards are tried if every node has one.
async fn sightings(cluster: &Cluster, prefer_cards: bool) -> Result<Sightings> {
    cluster.require_all()?;
    let mut ports = cluster
        .each(cluster.nodes(), async |node| {
            read(cluster, node, spare(&cluster.facts(node)?.links)).await
        })
        .await?;

    let mut untried = Vec::new();
    for (node, facts) in cluster.nodes().zip(cluster.all_facts()) {
        let links = &facts.links;
        // Nobody misses the management port, or a container's end of a bridge.
        let ports = links
            .iter()
            .filter(|link| is_port(link) && (link.kind.is_none() || link.master.is_none()));
        let ports = ports.filter(|link| !binding::carries(link, links, |link| link.default_route));
        untried
            .extend(ports.filter_map(|link| Some((node, binding::objection(link, links, 0)?.0))));
        let infiniband = links.iter().filter(|link| link.infiniband);
        untried
            .extend(infiniband.map(|link| (node, format!("{} is in InfiniBand mode.", link.name))));
    }
    let has_only_cards = prefer_cards
        && ports
            .iter()
            .all(|ports| ports.iter().any(PortFacts::has_hardware_rdma))
        && !ports.iter().flatten().all(PortFacts::has_hardware_rdma);
    if has_only_cards {
        for (node, ports) in ports.iter().enumerate() {
            let plain = ports.iter().filter(|port| !port.has_hardware_rdma());
            let why = "has no RDMA device, and every node has ports that do.";
            untried.extend(plain.map(|port| (node, format!("{} {why}", port.link.name))));
        }
        ports
            .iter_mut()
            .for_each(|ports| ports.retain(PortFacts::has_hardware_rdma));
    }

    let up = |port: &PortFacts| Setting::new(&port.link.name, Item::Up(true));
    let wanted = |ports: &Vec<PortFacts>| {
        Wanted::Adjust(ports.iter().filter(|p| !p.link.up).map(up).collect())
    };
    let wanted: Vec<Wanted> = ports.iter().map(wanted).collect();
    let party = |node: usize| {
        let remote = cluster.remote(node).ok()?;
        Some(Participant {
            name: cluster.name(node),
            remote,
            wanted: &wanted[node],
            shown: None,
            is_returning: false,
        })
    };
    let parties = Vec::from_iter(
        cluster
            .nodes()
            .filter_map(party)
            .filter(|party| !party.wanted.settings().is_empty()),
    );
    transaction::for_a_moment(&parties, "discover").await?;
    let sightings = look(cluster, &ports).await;
    let sightings = transaction::roll_back(&parties).await.and(sightings)?;
    let client = |node| match cluster.remote(node).ok()?.login.connection?[0].to_canonical() {
        IpAddr::V4(client) => Some(client),
        IpAddr::V6(_) => None,
    };
    let nodes = cluster.all_facts().cloned().collect();
    Ok(Sightings {
        nodes,
        ssh_clients: cluster.nodes().filter_map(client).collect(),
        untried,
        has_only_cards,
        ..sightings
    })
}

fn is_port(link: &Link) -> bool {
    link.mac.is_some()
        && link.lower.is_none()
        && matches!(link.kind.as_deref(), None | Some("veth"))
}

/// The Ethernet ports that hopring could be given, in PCI order.
fn spare(links: &[Link]) -> Vec<String> {
    let mut spare: Vec<&Link> = links
        .iter()
        .filter(|link| is_port(link) && binding::objection(link, links, 0).is_none())
        .collect();
    spare.sort_by_key(|link| &link.pci);
    spare
        .into_iter()
        .take(MOST_PORTS)
        .map(|link| link.name.clone())
        .collect()
}

async fn read(cluster: &Cluster, node: usize, names: Vec<String>) -> Answer<Vec<PortFacts>> {
    let ports = names.into_iter().map(|name| (name, None)).collect();
    let mut ports: Vec<PortFacts> = cluster
        .ask(
            node,
            calls::Ports {
                ports,
                version: RoceVersion::V2,
                detail: Detail::Link,
            },
        )
        .await?;
    let links = &cluster.facts(node)?.links;
    for port in &mut ports {
        port.link.addresses = links
            .iter()
            .filter(|link| link.name == port.link.name)
            .flat_map(|link| link.addresses.clone())
            .collect();
    }
    Ok(ports)
}

async fn look(cluster: &Cluster, before: &[Vec<PortFacts>]) -> Result<Sightings> {
    let (_progress, deadline) = (
        Progress::start("Following the cables", 1),
        Instant::now() + LINK_PATIENCE,
    );
    let names = |node: usize| {
        before[node]
            .iter()
            .map(|port| port.link.name.clone())
            .collect()
    };
    let ports = loop {
        let now = cluster
            .each(cluster.nodes(), async |node| {
                read(cluster, node, names(node)).await
            })
            .await?;
        let is_settled = |(now, was): (&PortFacts, &PortFacts)| was.link.up || now.link.carrier;
        if now
            .iter()
            .flatten()
            .zip(before.iter().flatten())
            .all(is_settled)
            || Instant::now() > deadline
        {
            break now;
        }
        tokio::time::sleep(Duration::from_millis(300)).await;
    };
    let speaker = |node: usize, flooded| {
        let sender = |(index, port): (usize, &PortFacts)| {
            (
                BeaconPort {
                    port: port.link.name.clone(),
                    at: PortRef { node, index },
                    flooded,
                },
                port.link.id().mac,
            )
        };
        Some(Speaker {
            remote: cluster.remote(node).ok()?,
            senders: ports[node].iter().enumerate().map(sender).collect(),
        })
    };

    let mut sightings = Sightings::default();
    for flooded in [false, true] {
        let speakers: Vec<Speaker<'_>> = cluster
            .nodes()
            .filter_map(|node| speaker(node, flooded))
            .collect();
        let heard = cabling::listen(&speakers).await;
        let neighbours = Neighbours::new(heard.iter().map(|(at, heard)| (*at, &heard[..])));
        let hearers = heard
            .keys()
            .map(|at| (*at, neighbours.hearers(*at)))
            .filter(|(_, hearers)| !hearers.is_empty());
        if flooded {
            sightings.flooded = hearers.collect();
        } else {
            let candidates = |from| {
                if neighbours.is_passed_on(from) {
                    neighbours.hearers(from)
                } else {
                    Vec::new()
                }
            };
            let counted = cabling::count_peers(&speakers, candidates)
                .await
                .into_iter()
                .map(|(near, far)| (near, vec![far]));
            sightings.cabled = hearers
                .filter(|(at, _)| !neighbours.is_passed_on(*at))
                .chain(counted)
                .collect();
        }
    }
    let cards = |node: usize| {
        let is_heard = |index| {
            sightings.cabled.contains_key(&PortRef { node, index })
                || sightings.flooded.contains_key(&PortRef { node, index })
        };
        let heard = ports[node]
            .iter()
            .enumerate()
            .filter(|(index, _)| is_heard(*index));
        let mut cards = Vec::from_iter(heard.filter_map(|(_, port)| port.link.pci.clone()));
        cards.dedup_by(|a, b| pci_slot(a) == pci_slot(b));
        cards
    };
    let firmware = cluster
        .each(cluster.nodes(), async |node| {
            cluster.ask(node, calls::Firmware(cards(node))).await
        })
        .await?;
    Ok(Sightings {
        firmware,
        ports,
        ..sightings
    })
}
