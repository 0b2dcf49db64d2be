//! Observes which port is cabled to which: by beacons and, where those are passed on, by counters.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;

use crate::cluster::Cluster;
use crate::fabric::{Mac, PortRef};
use crate::node::protocol::calls;
use crate::plan::probe::spec::{BEACONS, BeaconPort, Beacons, Heard};
use crate::ssh::remote::{Answer, Remote};

/// For beacons from further away, should they be passed on.
const LINGER: Duration = Duration::from_millis(300);
const COUNTER_GLANCES: usize = 8;

/// The ports of one node that take part, each with its MAC address.
pub struct Speaker<'a> {
    pub remote: &'a Remote,
    pub senders: Vec<(BeaconPort, Mac)>,
}

impl<'a> Speaker<'a> {
    /// A node with the ports that the file gives it, if it is connected and has them all.
    pub fn of(cluster: &'a Cluster, node: usize) -> Option<Self> {
        let sender = |at| {
            let port = cluster.binding.get(&at)?;
            Some((
                BeaconPort {
                    port: port.name.clone(),
                    at,
                    flooded: cluster.topology.fabric.is_switched(at),
                },
                port.mac,
            ))
        };
        let senders = cluster
            .topology
            .fabric
            .ports_of(node)
            .map(sender)
            .collect::<Option<_>>()?;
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

    async fn counts(&self) -> Vec<(PortRef, Option<u64>)> {
        let ports = self
            .senders
            .iter()
            .map(|(sender, _)| sender.port.clone())
            .collect();
        let counts: Vec<Option<u64>> = self
            .remote
            .ask(calls::FrameCounts(ports))
            .await
            .unwrap_or_default();
        self.senders
            .iter()
            .map(|(sender, _)| sender.at)
            .zip(counts)
            .collect()
    }
}

/// What each port heard. A node that fails on the way is left out.
pub async fn listen(speakers: &[Speaker<'_>]) -> BTreeMap<PortRef, Vec<Heard>> {
    let nonce = fastrand::u64(..);
    let listening = join_all(
        speakers
            .iter()
            .map(|speaker| speaker.remote.ask(calls::Listen(speaker.round(nonce)))),
    )
    .await;
    speakers
        .iter()
        .zip(listening)
        .for_each(|(speaker, result)| {
            result.unwrap_or_else(|cause| speaker.remote.log(&format!("no beacons: {cause}")))
        });
    join_all(
        speakers
            .iter()
            .map(|speaker| speaker.remote.ask(calls::Announce)),
    )
    .await;
    let heard = join_all(
        speakers
            .iter()
            .map(|speaker| speaker.remote.ask(calls::Heard(LINGER))),
    )
    .await;
    let of_site = speakers.iter().zip(heard).map(|(speaker, heard)| {
        speaker
            .senders
            .iter()
            .map(|(sender, _)| sender.at)
            .zip(heard.unwrap_or_default())
    });
    of_site.flatten().collect()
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
        let senders = speaker
            .senders
            .iter()
            .enumerate()
            .map(|(index, (sender, _))| (index, sender, candidates(sender.at)));
        for (index, sender, candidates) in
            senders.filter(|(_, _, candidates)| !candidates.is_empty())
        {
            let nearest = nearest(speakers, speaker, index, &candidates).await;
            peers.extend(nearest.ok().flatten().map(|peer| (sender.at, peer)));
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
    let counts = async || -> BTreeMap<PortRef, Option<u64>> {
        join_all(speakers.iter().map(Speaker::counts))
            .await
            .into_iter()
            .flatten()
            .collect()
    };
    let to: Vec<Mac> = speakers
        .iter()
        .flat_map(|speaker| &speaker.senders)
        .filter(|(p, _)| hearers.contains(&p.at))
        .map(|(_, mac)| *mac)
        .collect();
    let (burst, all) = (u64::from(BEACONS), u64::from(BEACONS) * to.len() as u64);
    speaker.remote.ask(calls::Listen(speaker.round(0))).await?;
    let before = counts().await;
    speaker.remote.ask(calls::Burst { sender, to }).await?;
    let mut last = None;
    for _ in 0..COUNTER_GLANCES {
        tokio::time::sleep(LINGER / 3).await;
        let after = counts().await;
        let risen =
            |at: &PortRef| Some((*at, (*after.get(at)?)?.checked_sub((*before.get(at)?)?)?));
        let Some(risen) = hearers.iter().map(risen).collect::<Option<Vec<_>>>() else {
            break;
        };
        // Frames still on their way must not spill into the next port's turn, so all have to be in.
        let settled = last.replace(
            risen
                .iter()
                .map(|(_, rise)| rise / (burst / 4))
                .collect::<Vec<_>>(),
        ) == last;
        match risen
            .iter()
            .filter(|(_, rise)| *rise > all - burst / 2)
            .collect::<Vec<_>>()[..]
        {
            [(at, rise)] if settled => return Ok((*rise < all + burst / 2).then_some(*at)),
            _ => {}
        }
    }
    Ok(None)
}

/// Has each port ask by ARP for those on its cable or switch whose nodes cannot be used. Returns who answered whom.
pub async fn call_absent(cluster: &Cluster) -> Vec<(PortRef, PortRef, bool)> {
    let topology = &cluster.topology;
    let call = async |node: usize| {
        let ends = topology.fabric.ports_of(node).flat_map(|near| {
            topology
                .fabric
                .segment(near)
                .ports
                .iter()
                .map(move |far| (near, *far))
        });
        let ends = Vec::from_iter(ends.filter(|(_, far)| !cluster.is_whole(far.node)));
        let targets = Vec::from_iter(ends.iter().map(|(near, far)| {
            (
                cluster.binding[near].name.clone(),
                topology.port(*far).address.addr(),
            )
        }));
        let answered: Vec<bool> = if targets.is_empty() {
            Vec::new()
        } else {
            cluster
                .ask(node, calls::Arp(targets))
                .await
                .unwrap_or_default()
        };
        Vec::from_iter(
            ends.into_iter()
                .zip(answered)
                .map(|((near, far), answered)| (near, far, answered)),
        )
    };
    join_all(
        cluster
            .nodes()
            .filter(|node| cluster.is_whole(*node))
            .map(call),
    )
    .await
    .concat()
}
