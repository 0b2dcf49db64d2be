//! Tries each node's spare ports with beacons, leaves them as they were, and has the file for them checked.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::time::{Duration, Instant};

use super::forecast::Forecast;
use super::{Discovered, Sightings, hosts, spare};
use crate::apply::transaction::{self, Participant};
use crate::apply::{Options, propose};
use crate::cluster::Cluster;
use crate::error::Result;
use crate::fabric::{NodeId, PortRef, RoceVersion, Topology, Transit};
use crate::facts::{Detail, PortAddresses, PortFacts};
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
const LINK_TIMEOUT: Duration = Duration::from_secs(12);
const LINK_POLL_INTERVAL: Duration = Duration::from_millis(300);

/// For each port, the ports that its beacons reached.
type Reached = BTreeMap<PortRef, Vec<PortRef>>;

/// A file for the cluster's nodes. Each draft goes through all that `plan` checks, on the nodes themselves.
pub async fn topology_file(mut cluster: Cluster, transit: Option<Transit>) -> Result<Discovered> {
    cluster.require_all()?;
    hosts::check_distinct(&cluster.topology, cluster.all_facts())?;
    let mut sightings = survey(&cluster, true).await?;
    // The fabric may be on plain ports, beside RDMA cards that serve something else.
    if sightings.has_only_cards && !super::makes_a_fabric(&cluster.topology, &sightings) {
        sightings = survey(&cluster, false).await?;
    }
    let hosts = cluster.topology.clone();
    super::topology_file(&hosts, &sightings, transit, async |draft| {
        check(&mut cluster, draft).await
    })
    .await
}

/// Refuses a draft as `plan` would.
async fn check(cluster: &mut Cluster, draft: Topology) -> Result<Forecast> {
    cluster.change_topology(draft);
    // A limit of the ssh user's is no reason to write another file.
    let options = Options {
        is_validated: false,
        ..Options::default()
    };
    let proposal = propose::configuration(cluster, &options).await?;
    Ok(Forecast::of(&cluster.topology, &proposal))
}

/// Follows the cables of the spare ports. With `prefer_cards`, only RDMA cards are tried if every node has one.
async fn survey(cluster: &Cluster, prefer_cards: bool) -> Result<Sightings> {
    let mut ports = cluster
        .each(cluster.nodes(), async |node| {
            read_ports(cluster, node, spare::ports(&cluster.facts(node)?.links)).await
        })
        .await?;

    let mut untried = Vec::new();
    for (node, facts) in cluster.nodes().zip(cluster.all_facts()) {
        for why in spare::objections(&facts.links) {
            untried.push((node, why));
        }
    }
    let has_only_cards = prefer_cards && spare::are_cards_and_others(&ports);
    if has_only_cards {
        for node in cluster.nodes() {
            for why in spare::keep_only_cards(&mut ports[node]) {
                untried.push((node, why));
            }
        }
    }

    let sightings = follow_cables_with_ports_up(cluster, &ports).await?;
    Ok(Sightings {
        nodes: cluster.all_facts().cloned().collect(),
        ssh_clients: cluster
            .nodes()
            .filter_map(|node| ssh_client(cluster, node))
            .collect(),
        untried,
        has_only_cards,
        ..sightings
    })
}

/// Brings up those of `ports` that are down, in a transaction that is always rolled back.
async fn follow_cables_with_ports_up(
    cluster: &Cluster,
    ports: &[Vec<PortFacts>],
) -> Result<Sightings> {
    let wanted: Vec<Wanted> = ports.iter().map(|ports| all_up(ports)).collect();
    let mut participants = Vec::new();
    for (node, wanted) in cluster.nodes().zip(&wanted) {
        if !wanted.settings().is_empty()
            && let Ok(remote) = cluster.remote(node)
        {
            participants.push(Participant {
                name: cluster.name(node),
                remote,
                wanted,
                shown: None,
                is_returning: false,
            });
        }
    }
    transaction::for_a_moment(&participants, "discover").await?;
    let sightings = follow_cables(cluster, ports).await;
    transaction::roll_back(&participants).await?;
    sightings
}

fn all_up(ports: &[PortFacts]) -> Wanted {
    let down = ports.iter().filter(|port| !port.link.up);
    Wanted::Adjust(
        down.map(|port| Setting::new(&port.link.name, Item::Up(true)))
            .collect(),
    )
}

/// The IPv4 address from which the node sees hopring's connection come.
fn ssh_client(cluster: &Cluster, node: NodeId) -> Option<Ipv4Addr> {
    match cluster.remote(node).ok()?.login.connection?[0].to_canonical() {
        IpAddr::V4(client) => Some(client),
        IpAddr::V6(_) => None,
    }
}

/// The present state of these ports, with the addresses that they had when the node was connected.
async fn read_ports(cluster: &Cluster, node: NodeId, names: Vec<String>) -> Answer<Vec<PortFacts>> {
    let ports = names
        .into_iter()
        .map(|name| (name, PortAddresses::default()))
        .collect();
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

async fn follow_cables(cluster: &Cluster, before: &[Vec<PortFacts>]) -> Result<Sightings> {
    let _progress = Progress::start("Following the cables", 1);
    let ports = wait_for_links(cluster, before).await?;
    let (cabled, looped) = cable_ends(&speakers(cluster, &ports, false)).await;
    let flooded = flood(&speakers(cluster, &ports, true)).await;
    let mut sightings = Sightings {
        ports,
        cabled,
        looped,
        flooded,
        ..Sightings::default()
    };
    sightings.firmware = cluster
        .each(cluster.nodes(), async |node| {
            cluster
                .ask(node, calls::Firmware(cabled_cards(&sightings, node)))
                .await
        })
        .await?;
    Ok(sightings)
}

/// Reads the ports again, until all that were down `before` have a carrier or the time is up.
async fn wait_for_links(
    cluster: &Cluster,
    before: &[Vec<PortFacts>],
) -> Result<Vec<Vec<PortFacts>>> {
    let deadline = Instant::now() + LINK_TIMEOUT;
    loop {
        let now = cluster
            .each(cluster.nodes(), async |node| {
                let names = before[node].iter().map(|port| port.link.name.clone());
                read_ports(cluster, node, names.collect()).await
            })
            .await?;
        let mut both = before.iter().flatten().zip(now.iter().flatten());
        let have_links = both.all(|(was, now)| was.link.up || now.link.carrier);
        if have_links || Instant::now() > deadline {
            return Ok(now);
        }
        tokio::time::sleep(LINK_POLL_INTERVAL).await;
    }
}

fn speakers<'a>(cluster: &'a Cluster, ports: &[Vec<PortFacts>], flooded: bool) -> Vec<Speaker<'a>> {
    let mut speakers = Vec::new();
    for node in cluster.nodes() {
        let Ok(remote) = cluster.remote(node) else {
            continue;
        };
        let mut senders = Vec::new();
        for (index, port) in ports[node].iter().enumerate() {
            let beacon = BeaconPort {
                port: port.link.name.clone(),
                at: PortRef { node, index },
                flooded,
            };
            senders.push((beacon, port.link.id().mac));
        }
        speakers.push(Speaker { remote, senders });
    }
    speakers
}

/// The ports at the other end of each port's cable, from beacons that no switch passes on: those of other nodes, and
/// those of its own.
async fn cable_ends(speakers: &[Speaker<'_>]) -> (Reached, Reached) {
    let heard = cabling::listen(speakers).await;
    let neighbours = Neighbours::new(heard.iter().map(|(at, heard)| (*at, &heard[..])));
    let mut cabled = Reached::new();
    let mut looped = Reached::new();
    for &at in heard.keys() {
        looped.insert(at, neighbours.own_hearers(at));
        let hearers = neighbours.hearers(at);
        if !hearers.is_empty() && !neighbours.is_passed_on(at) {
            cabled.insert(at, hearers);
        }
    }
    // Where cards pass even these on, only the ports' counters show which hearer is the neighbour.
    let counted = cabling::count_peers(speakers, |from| {
        if neighbours.is_passed_on(from) {
            neighbours.hearers(from)
        } else {
            Vec::new()
        }
    });
    for (near, far) in counted.await {
        cabled.insert(near, vec![far]);
    }
    (cabled, looped)
}

/// The ports that hear each port's flooded beacons.
async fn flood(speakers: &[Speaker<'_>]) -> Reached {
    let heard = cabling::listen(speakers).await;
    let neighbours = Neighbours::new(heard.iter().map(|(at, heard)| (*at, &heard[..])));
    let mut flooded = Reached::new();
    for &at in heard.keys() {
        let hearers = neighbours.hearers(at);
        if !hearers.is_empty() {
            flooded.insert(at, hearers);
        }
    }
    flooded
}

/// A PCI address for each of the node's cards that another port has heard.
fn cabled_cards(sightings: &Sightings, node: NodeId) -> Vec<String> {
    let mut cards = Vec::new();
    for (index, port) in sightings.ports[node].iter().enumerate() {
        let at = PortRef { node, index };
        let is_heard = sightings.cabled.contains_key(&at) || sightings.flooded.contains_key(&at);
        if is_heard && let Some(address) = &port.link.pci {
            cards.push(address.clone());
        }
    }
    cards.dedup_by(|a, b| pci_slot(a) == pci_slot(b));
    cards
}
