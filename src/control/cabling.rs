//! Observes which port is cabled to which: by beacons and, where those are passed on, by counters.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;

use super::cluster::Cluster;
use super::remote::{Answer, Remote};
use crate::fabric::{Mac, PortRef};
use crate::node::protocol::NodeRequest;
use crate::plan::probe::spec::{BEACONS, BeaconPort, Beacons, Heard};

/// For beacons from further away, should they be passed on.
const LINGER: Duration = Duration::from_millis(300);
const COUNTER_GLANCES: usize = 8;

/// The ports of one node that take part, each with its MAC address.
pub struct Speaker<'a> {
    pub remote: &'a Remote,
    pub posts: Vec<(BeaconPort, Mac)>,
}

impl<'a> Speaker<'a> {
    /// A node with the ports that the file gives it, if it is connected and has them all.
    pub fn of(cluster: &'a Cluster, node: usize) -> Option<Self> {
        let post = |at| {
            let port = cluster.binding.get(&at)?;
            Some((
                BeaconPort { port: port.name.clone(), place: at, flooded: cluster.topology.fabric.is_switched(at) },
                port.mac,
            ))
        };
        let posts = cluster.topology.fabric.ports_of(node).map(post).collect::<Option<_>>()?;
        Some(Self { remote: &cluster.member(node).ok()?.remote, posts })
    }

    pub fn round(&self, nonce: u64) -> Beacons {
        Beacons { posts: self.posts.iter().map(|(post, _)| post.clone()).collect(), nonce }
    }

    async fn counts(&self) -> Vec<(PortRef, Option<u64>)> {
        let ports = self.posts.iter().map(|(post, _)| post.port.clone()).collect();
        let counts: Vec<Option<u64>> = self.remote.ask(NodeRequest::FrameCounts(ports)).await.unwrap_or_default();
        self.posts.iter().map(|(post, _)| post.place).zip(counts).collect()
    }
}

/// What each port heard. A node that fails on the way is left out.
pub async fn listen(sites: &[Speaker<'_>]) -> BTreeMap<PortRef, Vec<Heard>> {
    let nonce = fastrand::u64(..);
    let listening =
        join_all(sites.iter().map(|site| site.remote.ask::<()>(NodeRequest::Listen(site.round(nonce))))).await;
    sites
        .iter()
        .zip(listening)
        .for_each(|(site, result)| result.unwrap_or_else(|cause| site.remote.log(&format!("no beacons: {cause}"))));
    join_all(sites.iter().map(|site| site.remote.ask::<()>(NodeRequest::Announce))).await;
    let heard = join_all(sites.iter().map(|site| site.remote.ask::<Vec<Vec<Heard>>>(NodeRequest::Heard(LINGER)))).await;
    let of_site = sites
        .iter()
        .zip(heard)
        .map(|(site, heard)| site.posts.iter().map(|(post, _)| post.place).zip(heard.unwrap_or_default()));
    of_site.flatten().collect()
}

/// For each port that has `candidates` for its cable's other end, the one that is.
///
/// It sends a burst to each of them. Every frame crosses the nearest one's wire, so that port's
/// counter rises by the most, and by a known amount. Other traffic can only spoil the answer.
pub async fn count_peers(
    sites: &[Speaker<'_>],
    candidates: impl Fn(PortRef) -> Vec<PortRef>,
) -> BTreeMap<PortRef, PortRef> {
    let mut peers = BTreeMap::new();
    for site in sites {
        let posts = site.posts.iter().enumerate().map(|(index, (post, _))| (index, post, candidates(post.place)));
        for (index, post, candidates) in posts.filter(|(_, _, candidates)| !candidates.is_empty()) {
            let nearest = nearest(sites, site, index, &candidates).await;
            peers.extend(nearest.ok().flatten().map(|peer| (post.place, peer)));
        }
    }
    peers
}

async fn nearest(
    sites: &[Speaker<'_>],
    sender: &Speaker<'_>,
    post: usize,
    hearers: &[PortRef],
) -> Answer<Option<PortRef>> {
    let counts = async || -> BTreeMap<PortRef, Option<u64>> {
        join_all(sites.iter().map(Speaker::counts)).await.into_iter().flatten().collect()
    };
    let to: Vec<Mac> = sites
        .iter()
        .flat_map(|site| &site.posts)
        .filter(|(p, _)| hearers.contains(&p.place))
        .map(|(_, mac)| *mac)
        .collect();
    let (burst, all) = (u64::from(BEACONS), u64::from(BEACONS) * to.len() as u64);
    sender.remote.ask::<()>(NodeRequest::Listen(sender.round(0))).await?;
    let before = counts().await;
    sender.remote.ask::<()>(NodeRequest::Burst { post, to }).await?;
    let mut last = None;
    for _ in 0..COUNTER_GLANCES {
        tokio::time::sleep(LINGER / 3).await;
        let after = counts().await;
        let risen = |place: &PortRef| Some((*place, (*after.get(place)?)?.checked_sub((*before.get(place)?)?)?));
        let Some(risen) = hearers.iter().map(risen).collect::<Option<Vec<_>>>() else { break };
        // Frames still on their way must not spill into the next port's turn, so all have to be in.
        let settled = last.replace(risen.iter().map(|(_, rise)| rise / (burst / 4)).collect::<Vec<_>>()) == last;
        match risen.iter().filter(|(_, rise)| *rise > all - burst / 2).collect::<Vec<_>>()[..] {
            [(place, rise)] if settled => return Ok((*rise < all + burst / 2).then_some(*place)),
            _ => {}
        }
    }
    Ok(None)
}
