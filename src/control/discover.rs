//! Tries each node's spare ports with beacons, and leaves them as they were.

use std::time::{Duration, Instant};

use super::cabling::{self, Speaker};
use super::cluster::Cluster;
use super::progress::Progress;
use super::remote::Answer;
use super::transaction::{self, Party};
use crate::analysis::discover::Sightings;
use crate::analysis::neighbours::Neighbours;
use crate::error::Result;
use crate::fabric::{PortRef, RoceVersion};
use crate::node::protocol::NodeRequest;
use crate::plan::binding;
use crate::plan::facts::{Detail, Link, PortFacts};
use crate::plan::probe::spec::BeaconPort;
use crate::plan::setting::{Item, Setting};
use crate::plan::state::Wanted;

/// A port with no cable never gets a carrier, so this is waited out only for ports that were down.
const LINK_PATIENCE: Duration = Duration::from_secs(12);
/// A beacon has one byte for the port.
const MOST_PORTS: usize = 64;

pub async fn sightings(cluster: &Cluster) -> Result<Sightings> {
    cluster.require_all()?;
    let mut ports = cluster
        .each(cluster.nodes(), async |node| read(cluster, node, spare(&cluster.member(node)?.facts.links)).await)
        .await?;

    if ports.iter().all(|ports| ports.iter().any(PortFacts::has_hardware_rdma)) {
        ports.iter_mut().for_each(|ports| ports.retain(PortFacts::has_hardware_rdma));
    }

    let up = |port: &PortFacts| Setting::new(&port.link.name, Item::Up(true));
    let wanted = |ports: &Vec<PortFacts>| Wanted {
        settings: ports.iter().filter(|p| !p.link.up).map(up).collect(),
        amend: true,
        ..Wanted::default()
    };
    let wanted: Vec<Wanted> = ports.iter().map(wanted).collect();
    let party = |node: usize| Some((cluster.name(node), &cluster.member(node).ok()?.remote, &wanted[node]));
    let parties: Vec<Party<'_>> =
        cluster.nodes().filter_map(party).filter(|(_, _, wanted)| !wanted.settings.is_empty()).collect();
    transaction::prepare(&parties, "discover").await?;
    let sightings = look(cluster, &ports).await;
    transaction::roll_back(&parties).await.and(sightings)
}

/// The Ethernet ports that hopring could be given, in PCI order.
fn spare(links: &[Link]) -> Vec<String> {
    let is_port = |link: &&Link| {
        link.mac.is_some() && link.lower.is_none() && matches!(link.kind.as_deref(), None | Some("veth"))
    };
    let mut spare: Vec<&Link> =
        links.iter().filter(is_port).filter(|link| binding::objection(link, links, 0).is_none()).collect();
    spare.sort_by_key(|link| &link.pci);
    spare.into_iter().take(MOST_PORTS).map(|link| link.name.clone()).collect()
}

async fn read(cluster: &Cluster, node: usize, names: Vec<String>) -> Answer<Vec<PortFacts>> {
    let ports = names.into_iter().map(|name| (name, None)).collect();
    let mut ports: Vec<PortFacts> =
        cluster.ask(node, NodeRequest::Ports { ports, version: RoceVersion::V2, detail: Detail::Link }).await?;
    let links = &cluster.member(node)?.facts.links;
    for port in &mut ports {
        port.link.addresses =
            links.iter().filter(|link| link.name == port.link.name).flat_map(|link| link.addresses.clone()).collect();
    }
    Ok(ports)
}

async fn look(cluster: &Cluster, before: &[Vec<PortFacts>]) -> Result<Sightings> {
    let (_progress, deadline) = (Progress::start("Following the cables", 1), Instant::now() + LINK_PATIENCE);
    let names = |node: usize| before[node].iter().map(|port| port.link.name.clone()).collect();
    let ports = loop {
        let now = cluster.each(cluster.nodes(), async |node| read(cluster, node, names(node)).await).await?;
        let is_settled = |(now, was): (&PortFacts, &PortFacts)| was.link.up || now.link.carrier;
        if now.iter().flatten().zip(before.iter().flatten()).all(is_settled) || Instant::now() > deadline {
            break now;
        }
        tokio::time::sleep(Duration::from_millis(300)).await;
    };
    let speaker = |node: usize, flooded| {
        let sender = |(index, port): (usize, &PortFacts)| {
            (BeaconPort { port: port.link.name.clone(), at: PortRef { node, index }, flooded }, port.link.id().mac)
        };
        Some(Speaker {
            remote: &cluster.member(node).ok()?.remote,
            senders: ports[node].iter().enumerate().map(sender).collect(),
        })
    };

    let mut sightings = Sightings::default();
    for flooded in [false, true] {
        let speakers: Vec<Speaker<'_>> = cluster.nodes().filter_map(|node| speaker(node, flooded)).collect();
        let heard = cabling::listen(&speakers).await;
        let neighbours = Neighbours::new(heard.iter().map(|(at, heard)| (*at, &heard[..])));
        let hearers = heard.keys().map(|at| (*at, neighbours.hearers(*at))).filter(|(_, hearers)| !hearers.is_empty());
        if flooded {
            sightings.flooded = hearers.collect();
        } else {
            let candidates = |from| if neighbours.is_passed_on(from) { neighbours.hearers(from) } else { Vec::new() };
            let counted =
                cabling::count_peers(&speakers, candidates).await.into_iter().map(|(near, far)| (near, vec![far]));
            sightings.cabled = hearers.filter(|(at, _)| !neighbours.is_passed_on(*at)).chain(counted).collect();
        }
    }
    let card = |node: usize| ports[node].iter().filter_map(|port| port.link.pci.clone()).take(1).collect();
    let firmware: Vec<Vec<_>> =
        cluster.each(cluster.nodes(), async |node| cluster.ask(node, NodeRequest::Firmware(card(node))).await).await?;
    Ok(Sightings { firmware: firmware.concat(), ports, ..sightings })
}
