//! Observes which port is cabled to which: by beacons and, where those are passed on, by counters.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use futures_util::future::join_all;

use crate::cluster::Cluster;
use crate::fabric::{Mac, NodeId, PortRef};
use crate::node::protocol::calls;
use crate::plan::probe::spec::{BEACONS, BeaconPort, Beacons, Heard};
use crate::ssh::remote::{Answer, Remote};

/// How long to listen for beacons from further away, should they be passed on.
const LINGER: Duration = Duration::from_millis(100);
/// How often, and how many times at most, the frame counters are read after a burst.
const COUNTER_POLL_INTERVAL: Duration = Duration::from_millis(100);
const COUNTER_POLLS: usize = 8;
/// The frames in a burst to one port.
const BURST: u64 = BEACONS as u64;

/// The ports of one node that take part, each with its MAC address.
pub struct Speaker<'a> {
    pub remote: &'a Remote,
    pub senders: Vec<(BeaconPort, Mac)>,
}

impl<'a> Speaker<'a> {
    /// A node with the ports that the file gives it, if it is connected and has them all.
    pub fn of(cluster: &'a Cluster, node: NodeId) -> Option<Self> {
        let fabric = &cluster.topology.fabric;
        let mut senders = Vec::new();
        for at in fabric.ports_of(node) {
            let port = cluster.binding.get(&at)?;
            let sender = BeaconPort {
                port: port.name.clone(),
                at,
                flooded: fabric.is_switched(at),
            };
            senders.push((sender, port.mac));
        }
        Some(Self {
            remote: cluster.remote(node).ok()?,
            senders,
        })
    }

    pub fn round(&self, nonce: u64) -> Beacons {
        Beacons {
            senders: self
                .senders
                .iter()
                .map(|(sender, _)| sender.clone())
                .collect(),
            nonce,
        }
    }

    /// The frames that each port has received. A port whose counter cannot be read is left out.
    async fn frame_counts(&self) -> BTreeMap<PortRef, u64> {
        let mut counts = BTreeMap::new();
        let names = self.senders.iter().map(|(sender, _)| sender.port.clone());
        let Ok(answer) = self.remote.ask(calls::FrameCounts(names.collect())).await else {
            return counts;
        };
        for ((sender, _), count) in self.senders.iter().zip(answer) {
            if let Some(count) = count {
                counts.insert(sender.at, count);
            }
        }
        counts
    }
}

/// The outcome of one round of beacons.
#[derive(Default)]
pub struct Exchange {
    /// What each port that listened has heard.
    pub heard: BTreeMap<PortRef, Vec<Heard>>,
    /// Why a port could not listen or send. Silence to or from such a port says nothing of its cable.
    pub failures: BTreeMap<PortRef, String>,
}

impl Exchange {
    /// Keeps a port's first failure, since the later ones follow from it.
    fn fail(&mut self, at: PortRef, verb: &str, cause: impl Display) {
        self.failures
            .entry(at)
            .or_insert_with(|| format!("could not {verb} beacons: {cause}"));
    }

    fn fail_node(&mut self, speaker: &Speaker<'_>, verb: &str, cause: impl Display) {
        for (sender, _) in &speaker.senders {
            self.fail(sender.at, verb, &cause);
        }
    }
}

/// Has every port send its beacons while all listen.
pub async fn exchange(speakers: &[Speaker<'_>]) -> Exchange {
    let nonce = fastrand::u64(..);
    let mut exchange = Exchange::default();

    let opening = speakers
        .iter()
        .map(|speaker| speaker.remote.ask(calls::Listen(speaker.round(nonce))));
    for (speaker, answer) in speakers.iter().zip(join_all(opening).await) {
        if let Err(cause) = answer {
            exchange.fail_node(speaker, "listen for", cause);
        }
    }

    let sending = speakers
        .iter()
        .map(|speaker| speaker.remote.ask(calls::Announce));
    for (speaker, answer) in speakers.iter().zip(join_all(sending).await) {
        match answer {
            Ok(ports) => {
                for ((sender, _), sent) in speaker.senders.iter().zip(ports) {
                    if let Err(cause) = sent {
                        exchange.fail(sender.at, "send", cause);
                    }
                }
            }
            Err(cause) => exchange.fail_node(speaker, "send", cause),
        }
    }

    let collecting = speakers
        .iter()
        .map(|speaker| speaker.remote.ask(calls::Heard(LINGER)));
    for (speaker, answer) in speakers.iter().zip(join_all(collecting).await) {
        match answer {
            Ok(ports) => {
                for ((sender, _), heard) in speaker.senders.iter().zip(ports) {
                    exchange.heard.insert(sender.at, heard);
                }
            }
            Err(cause) => exchange.fail_node(speaker, "listen for", cause),
        }
    }
    exchange
}

/// What each port heard, for a caller that has no report to put failures in. Each is printed as a warning.
pub async fn listen(speakers: &[Speaker<'_>]) -> BTreeMap<PortRef, Vec<Heard>> {
    let Exchange { heard, failures } = exchange(speakers).await;
    for speaker in speakers {
        for (sender, _) in &speaker.senders {
            if let Some(failure) = failures.get(&sender.at) {
                speaker.remote.warn(&format!("{} {failure}", sender.port));
            }
        }
    }
    heard
}

/// For each port that has `candidates` for its cable's other end, the one that is.
///
/// It sends a burst to each of them. Every frame crosses the nearest one's wire, so that port's
/// counter rises by the most, and by a known amount. Other traffic can only spoil the answer.
pub async fn count_peers(
    speakers: &[Speaker<'_>],
    candidates: impl Fn(PortRef) -> Vec<PortRef>,
) -> BTreeMap<PortRef, PortRef> {
    let mut peers = BTreeMap::new();
    for speaker in speakers {
        for (index, (sender, _)) in speaker.senders.iter().enumerate() {
            let candidates = candidates(sender.at);
            if candidates.is_empty() {
                continue;
            }
            if let Ok(Some(peer)) = nearest(speakers, speaker, index, &candidates).await {
                peers.insert(sender.at, peer);
            }
        }
    }
    peers
}

async fn nearest(
    speakers: &[Speaker<'_>],
    speaker: &Speaker<'_>,
    sender: usize,
    hearers: &[PortRef],
) -> Answer<Option<PortRef>> {
    let to = macs_of(speakers, hearers);
    let sent = BURST * to.len() as u64;
    speaker.remote.ask(calls::Listen(speaker.round(0))).await?;
    let before = frame_counts(speakers).await;
    speaker.remote.ask(calls::Burst { sender, to }).await?;
    let mut previous = None;
    for _ in 0..COUNTER_POLLS {
        tokio::time::sleep(COUNTER_POLL_INTERVAL).await;
        let after = frame_counts(speakers).await;
        let Some(mut risen) = rises(hearers, &before, &after) else {
            break;
        };
        // Frames still on their way must not spill into the next port's turn, so all have to be in.
        let rounded = round_to_quarter_bursts(&risen);
        let is_steady = previous.as_ref() == Some(&rounded);
        previous = Some(rounded);

        risen.retain(|(_, rise)| *rise > sent - BURST / 2);
        if is_steady && let [(at, rise)] = risen[..] {
            let had_other_traffic = rise >= sent + BURST / 2;
            return Ok(if had_other_traffic { None } else { Some(at) });
        }
    }
    Ok(None)
}

fn macs_of(speakers: &[Speaker<'_>], ports: &[PortRef]) -> Vec<Mac> {
    let mut macs = Vec::new();
    for speaker in speakers {
        for (sender, mac) in &speaker.senders {
            if ports.contains(&sender.at) {
                macs.push(*mac);
            }
        }
    }
    macs
}

async fn frame_counts(speakers: &[Speaker<'_>]) -> BTreeMap<PortRef, u64> {
    let of_each = join_all(speakers.iter().map(Speaker::frame_counts)).await;
    of_each.into_iter().flatten().collect()
}

/// How far each port's counter rose, or `None` if any was not read or went back.
fn rises(
    ports: &[PortRef],
    before: &BTreeMap<PortRef, u64>,
    after: &BTreeMap<PortRef, u64>,
) -> Option<Vec<(PortRef, u64)>> {
    let mut rises = Vec::new();
    for at in ports {
        let rise = after.get(at)?.checked_sub(*before.get(at)?)?;
        rises.push((*at, rise));
    }
    Some(rises)
}

fn round_to_quarter_bursts(risen: &[(PortRef, u64)]) -> Vec<u64> {
    risen.iter().map(|(_, rise)| rise / (BURST / 4)).collect()
}

/// Has each of the node's ports ask by ARP for those on its cable or switch whose nodes cannot be used.
/// Returns who answered whom.
pub async fn call_absent(cluster: &Cluster, node: NodeId) -> Answer<Vec<(PortRef, PortRef, bool)>> {
    let topology = &cluster.topology;
    let mut ends = Vec::new();
    let mut targets = Vec::new();
    for near in topology.fabric.ports_of(node) {
        for &far in &topology.fabric.segment(near).ports {
            if !cluster.is_whole(far.node) {
                let port = cluster.binding[&near].name.clone();
                targets.push((port, topology.port(far).address.addr()));
                ends.push((near, far));
            }
        }
    }
    if targets.is_empty() {
        return Ok(Vec::new());
    }
    let answers = cluster.ask(node, calls::Arp(targets)).await?;
    let answered = ends.into_iter().zip(answers);
    Ok(answered
        .map(|((near, far), answered)| (near, far, answered))
        .collect())
}
