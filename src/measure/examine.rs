//! Makes the checks that the judge of cables asks for, until it asks for no more.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::time::Duration;

use futures_util::future::join;
use tokio::time::timeout;

use super::cabling::{self, Exchange, Speaker};
use super::paths::{Options, Prober};
use crate::cluster::Cluster;
use crate::fabric::{CableId, Path, PortRef, Topology, Transit, Transport};
use crate::facts::fact::Fact;
use crate::health::cable::{self, Check, Judgement};
use crate::health::neighbours::Neighbours;
use crate::health::observe;
use crate::plan::probe::spec::Heard;
use crate::progress::Progress;
use crate::record::run::{Evidence, PathRecord};

/// On a sound fabric the beacons are in by then. A port that hears none waits for longer than this.
const BEACONS_OVERDUE: Duration = Duration::from_millis(700);
/// How many more ports of a switch are tried for one whose probe has failed.
const FURTHER_PORTS: usize = 3;

/// What the cables are examined for, which decides those that are worth a probe.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To decide the health of each cable, as far as one probe of it can.
    Routing,
    /// To find the dead cables before every path is probed, so that no path over one is waited for.
    Validation,
}

/// Adds to `evidence`, which must hold the ports of the nodes that can be used, what is observed of the cables.
pub async fn examine(cluster: &Cluster, evidence: &mut Evidence, purpose: Purpose) {
    // Each check is made once. A cable that it fails for is left unknown.
    let mut made = BTreeSet::new();
    while let Some((check, cables)) = next_check(evidence, purpose, &made) {
        match check {
            Check::Beacons => exchange_beacons(cluster, evidence, purpose).await,
            Check::Arp => ask_for_absent_nodes(cluster, evidence).await,
            Check::Probe => evidence.paths.extend(probe(cluster, &cables).await),
        }
        made.insert(check);
    }
}

/// The first check that is still needed, and the cables that need it.
fn next_check(
    evidence: &Evidence,
    purpose: Purpose,
    made: &BTreeSet<Check>,
) -> Option<(Check, Vec<CableId>)> {
    let topology = &evidence.topology;
    let worth_probing = worth_probing(topology, purpose);
    let mut needed: BTreeMap<Check, Vec<CableId>> = BTreeMap::new();
    for (id, observed) in topology.cable_ids().zip(observe::cables(evidence)) {
        let Judgement::Needs(check) = cable::judge(&observed) else {
            continue;
        };
        // A validation goes on to probe every path, so a cable that carries frames can wait for that.
        let can_wait = purpose == Purpose::Validation && !cable::health(&observed).is_dead();
        if check == Check::Probe && (can_wait || !worth_probing.contains(&id)) {
            continue;
        }
        needed.entry(check).or_default().push(id);
    }
    // A plug in the wrong port can leave each cable of the file with one dark end. Only beacons show that.
    if evidence.ports().next().is_some() {
        needed.entry(Check::Beacons).or_default();
    }
    needed.into_iter().find(|(check, _)| !made.contains(check))
}

fn worth_probing(topology: &Topology, purpose: Purpose) -> Vec<CableId> {
    match purpose {
        Purpose::Routing => topology.cable_ids().collect(),
        // A probe that fails through a switch blames neither cable, and so would save no wait.
        Purpose::Validation => topology
            .cable_ids()
            .filter(|cable| topology.fabric.cables()[*cable].to.is_some())
            .collect(),
    }
}

/// The cables to probe while beacons are overdue, before it is known which of them is silent.
fn suspects(evidence: &Evidence, purpose: Purpose) -> Vec<CableId> {
    let mut cables = worth_probing(&evidence.topology, purpose);
    // Routes need not wait for a probe of a cable that has no carrier.
    if purpose == Purpose::Routing {
        let health = observe::health(evidence);
        cables.retain(|cable| !health[*cable].is_dead());
    }
    cables
}

/// Proves TCP across each of these cables.
pub async fn probe(cluster: &Cluster, cables: &[CableId]) -> Vec<PathRecord> {
    let topology = &cluster.topology;
    let options = Options::default();
    let prober = Prober::new(cluster, &options);
    let mut paths = Vec::new();
    for &cable in cables {
        paths.push((topology.paths.across(cable), Transport::Tcp));
    }
    let mut records = prober.prove_all(&paths).await;
    let further = further_paths(topology, cables, &records);
    records.extend(prober.prove_all(&further).await);
    records
}

/// A probe through a switch may have failed for the other port's cable. So a port that has had no pass tries some more.
fn further_paths(
    topology: &Topology,
    cables: &[CableId],
    tried: &[PathRecord],
) -> Vec<(Path, Transport)> {
    let fabric = &topology.fabric;
    let mut passed = BTreeSet::new();
    for record in tried.iter().filter(|record| record.outcome.passed()) {
        passed.extend([record.from, record.to]);
    }
    let mut paths = Vec::new();
    for &cable in cables {
        let first = topology.paths.across(cable);
        if !fabric.is_switched(first.from) || passed.contains(&first.from) {
            continue;
        }
        let mut others = fabric.segment(first.from).ports.clone();
        others.retain(|other| *other != first.from && *other != first.to);
        others.sort_by_key(|other| !passed.contains(other));
        for other in others.into_iter().take(FURTHER_PORTS) {
            paths.push((Path::direct(first.from, other, first.rail), Transport::Tcp));
        }
    }
    paths
}

async fn exchange_beacons(cluster: &Cluster, evidence: &mut Evidence, purpose: Purpose) {
    let progress = Progress::start("Checking the cabling", 2);
    let speakers: Vec<Speaker<'_>> = cluster
        .nodes()
        .filter_map(|node| Speaker::of(cluster, node))
        .collect();
    let mut listening = pin!(progress.step(cabling::exchange(&speakers)));
    let Exchange { heard, failures } = match timeout(BEACONS_OVERDUE, &mut listening).await {
        Ok(exchange) => exchange,
        // Some cable is silent, and its probe will be slow to fail too, so the two waits overlap.
        // The probes end before frames are counted.
        Err(_) => {
            let suspects = suspects(evidence, purpose);
            let (exchange, probes) = join(listening, probe(cluster, &suspects)).await;
            evidence.paths.extend(probes);
            exchange
        }
    };
    let topology = &cluster.topology;
    let neighbours = neighbours_by_cable(topology, &heard);
    let counting = cabling::count_peers(&speakers, |from| candidates(topology, &neighbours, from));
    let counted = progress.step(counting).await;
    for (at, heard) in heard {
        if let Some(port) = evidence.port_mut(at) {
            port.heard = Fact::Seen(heard);
            port.counted_peer = counted.get(&at).copied();
        }
    }
    for (at, failure) in failures {
        if let Some(port) = evidence.port_mut(at) {
            port.heard = Fact::Failed(format!("{} {failure}", topology.label(at)));
        }
    }
}

/// What the ports that are not on a switch have heard.
fn neighbours_by_cable<'a>(
    topology: &Topology,
    heard: &'a BTreeMap<PortRef, Vec<Heard>>,
) -> Neighbours<'a> {
    let direct = heard
        .iter()
        .filter(|(at, _)| !topology.fabric.is_switched(**at));
    Neighbours::new(direct.map(|(at, heard)| (*at, heard.as_slice())))
}

/// The ports among which counters have to find the other end of a cable, where beacons do not show it.
fn candidates(topology: &Topology, neighbours: &Neighbours<'_>, from: PortRef) -> Vec<PortRef> {
    let fabric = &topology.fabric;
    if fabric.is_switched(from) {
        return Vec::new();
    }
    let mut hearers = neighbours.hearers(from);
    if neighbours.is_passed_on(from) {
        hearers.retain(|at| fabric.rail(*at) == fabric.rail(from));
        return hearers;
    }
    // Firmware may also keep beacons from every host. Then the file says whom to try.
    if hearers.is_empty() && topology.transit == Some(Transit::Firmware) {
        return topology.paths.facing(from).map(|path| path.to).collect();
    }
    Vec::new()
}

async fn ask_for_absent_nodes(cluster: &Cluster, evidence: &mut Evidence) {
    let answers = cluster
        .each_whole(async |node| cabling::call_absent(cluster, node).await)
        .await;
    for (node, answer) in answers {
        let calls = match answer {
            Ok(calls) => calls,
            // Its neighbours have been neither heard nor missed.
            Err(cause) => {
                evidence.note_unread(
                    node,
                    format!("whether an absent node answers ARP ({cause})"),
                );
                continue;
            }
        };
        for (near, far, answered) in calls {
            if let Some(port) = evidence.port_mut(near) {
                port.asked.push((far, answered));
            }
        }
    }
}
