//! What `hopring watch` believes about a fabric, and when it changes its mind. It does no I/O.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use crate::fabric::{Outage, PortRef, Topology};
use crate::plan::probe::coverage;
use crate::plan::probe::spec::Silence;
use crate::record::outage::{self, Signs};

/// Ten beats in a row have been lost.
const DEAD_AFTER: Duration = Duration::from_secs(2);
/// A cable that was down has to stay sound this long, so that one that comes and goes stays down.
const SOUND_FOR: Duration = Duration::from_secs(10);
const SOUND_GAP: Duration = Duration::from_millis(800);
/// A cable that has this many longer gaps within `SOUND_FOR` is down as well.
const GAPS: usize = 3;
const FAILED_PROBES: u8 = 2;

#[derive(Debug, PartialEq, Serialize)]
pub struct Event {
    /// `node`, `cable`, `path` or `routes`.
    pub subject: &'static str,
    pub name: String,
    pub state: &'static str,
    pub detail: Option<String>,
}

/// What is known of one cable.
#[derive(Default)]
pub struct Belief {
    pub up: Option<bool>,
    sound_since: Option<Duration>,
    /// When each recent gap was first seen.
    gaps: Vec<Duration>,
    /// It has been seen down, and routes have not come back to it since.
    was_down: bool,
    /// Whether the probes across it pass, and how many in a row have failed.
    pub carries: Option<bool>,
    failures: u8,
    pub latency_us: Option<f64>,
    pub changes: u64,
}

pub struct Monitor {
    pub topology: Topology,
    pub nodes: Vec<Option<bool>>,
    pub cables: Vec<Belief>,
    /// What node addresses are routed round.
    pub avoided: Outage,
}

fn change(
    known: &mut Option<bool>,
    up: Option<bool>,
    subject: &'static str,
    name: String,
    detail: Option<String>,
) -> Option<Event> {
    let state = up.map_or("unknown", |up| if up { "up" } else { "down" });
    (std::mem::replace(known, up) != up).then_some(Event {
        subject,
        name,
        state,
        detail,
    })
}

impl Belief {
    fn becomes(&mut self, up: Option<bool>, name: String, detail: Option<String>) -> Option<Event> {
        self.changes += u64::from(self.up.is_some() && self.up != up);
        self.was_down |= up == Some(false);
        change(&mut self.up, up, "cable", name, detail)
    }
}

impl Monitor {
    pub fn new(topology: Topology, avoided: Outage) -> Self {
        let cables = topology
            .fabric
            .cables()
            .iter()
            .map(|_| Belief::default())
            .collect();
        Self {
            nodes: vec![None; topology.nodes.len()],
            cables,
            topology,
            avoided,
        }
    }

    pub fn name(&self, cable: usize) -> String {
        self.topology.fabric.cables()[cable]
            .ends()
            .map(|end| self.topology.label(end))
            .collect::<Vec<_>>()
            .join(" - ")
    }

    pub fn is_worth_probing(&self, cable: usize) -> bool {
        let path = self.topology.paths.across(cable);
        self.cables[cable].up == Some(true)
            && [path.from, path.to]
                .iter()
                .all(|end| self.nodes[end.node] != Some(false))
    }

    pub fn routed_round(&mut self, avoided: Outage) {
        self.avoided = avoided;
        let in_use = self
            .cables
            .iter_mut()
            .enumerate()
            .filter(|(number, _)| !self.avoided.cables.contains(number));
        in_use.for_each(|(_, cable)| cable.was_down = cable.up == Some(false));
    }

    /// With a `loss`, the node's agent is out of reach for that reason.
    pub fn node(&mut self, node: usize, loss: Option<String>) -> Option<Event> {
        change(
            &mut self.nodes[node],
            Some(loss.is_none()),
            "node",
            self.topology.nodes[node].name.clone(),
            loss,
        )
    }

    /// Takes what the ports whose agents answer have heard, as it was `now`.
    pub fn listened(&mut self, ports: &BTreeMap<PortRef, Silence>, now: Duration) -> Vec<Event> {
        let count = self.cables.len();
        let judge = |cable| match self.silence(cable, ports) {
            Some(silence) => self.heard(cable, silence, now),
            None if self.topology.fabric.cables()[cable]
                .ends()
                .all(|end| self.nodes[end.node] == Some(false)) =>
            {
                let (
                    name,
                    Belief {
                        changes, was_down, ..
                    },
                ) = (self.name(cable), &self.cables[cable]);
                let unknown = Belief {
                    changes: *changes,
                    was_down: *was_down,
                    ..Belief::default()
                };
                change(
                    &mut std::mem::replace(&mut self.cables[cable], unknown).up,
                    None,
                    "cable",
                    name,
                    None,
                )
            }
            None => None,
        };
        (0..count).filter_map(judge).collect()
    }

    /// Since frames last crossed the cable both ways: beacons to each end, or an ARP request and its reply.
    fn silence(&self, cable: usize, ports: &BTreeMap<PortRef, Silence>) -> Option<Duration> {
        let cable = self.topology.fabric.cables()[cable];
        let ends = Vec::from_iter(cable.ends());
        let replies = self
            .topology
            .fabric
            .segment(cable.from)
            .ports
            .iter()
            .flat_map(|asker| {
                let all = ports
                    .get(asker)
                    .into_iter()
                    .flat_map(|silence| &silence.replies);
                let all = coverage::asked_by(&self.topology, *asker)
                    .into_iter()
                    .zip(all);
                all.filter(|(asked, _)| ends.contains(asker) || ends.contains(asked))
                    .map(|(_, silence)| *silence)
            });
        let replies = replies.min();
        let beacons: Option<Vec<Duration>> = ends
            .iter()
            .map(|end| Some(ports.get(end)?.beacons))
            .collect();
        // What a port hears from a switch says nothing of what it sends. But without addresses, there is no more to go by.
        let others = || {
            self.topology
                .fabric
                .segment(cable.from)
                .ports
                .iter()
                .filter_map(|port| ports.get(port))
        };
        let has_better = cable.to.is_none()
            && others()
                .flat_map(|other| &other.replies)
                .any(|reply| *reply < DEAD_AFTER);
        beacons
            .into_iter()
            .flatten()
            .max()
            .filter(|_| !has_better)
            .into_iter()
            .chain(replies)
            .min()
    }

    fn heard(&mut self, cable: usize, silence: Duration, now: Duration) -> Option<Event> {
        let (name, cable) = (self.name(cable), &mut self.cables[cable]);
        cable
            .gaps
            .retain(|seen| now.saturating_sub(*seen) < SOUND_FOR);
        if silence >= SOUND_GAP && cable.sound_since.is_some() {
            cable.gaps.push(now);
        }
        cable.sound_since = (silence < SOUND_GAP).then(|| cable.sound_since.unwrap_or(now));
        let recovered = cable
            .sound_since
            .is_some_and(|since| cable.up.is_none() || now - since >= SOUND_FOR);
        let is_flapping = cable.gaps.len() >= GAPS;
        let up = if silence >= DEAD_AFTER || is_flapping {
            Some(false)
        } else {
            recovered.then_some(true).or(cable.up)
        };
        cable.becomes(up, name, is_flapping.then(|| "it comes and goes".into()))
    }

    /// Takes the result of a probe across a cable. On a cable that is down, a failure is no news.
    pub fn probed(&mut self, cable: usize, latency_us: Result<f64, String>) -> Option<Event> {
        let name = self.name(cable);
        let cable = self
            .is_worth_probing(cable)
            .then_some(&mut self.cables[cable])?;
        cable.failures = if latency_us.is_ok() {
            0
        } else {
            cable.failures.saturating_add(1)
        };
        cable.latency_us = latency_us.as_ref().ok().copied();
        let carries = if cable.failures >= FAILED_PROBES {
            Some(false)
        } else {
            latency_us.is_ok().then_some(true).or(cable.carries)
        };
        change(&mut cable.carries, carries, "path", name, latency_us.err())
    }

    /// What node addresses should now keep off, if that is clear and differs from the present.
    pub fn reroute(&self, answering: Vec<bool>) -> Option<Outage> {
        let first_rail = self.topology.fabric.first_rail().iter().zip(&self.cables);
        let mut cables = Vec::new();
        for (cable, belief) in first_rail {
            if belief.up.is_none() && cable.ends().any(|end| answering[end.node]) {
                return None;
            }
            cables.push(belief.up);
        }
        let seen = Signs { cables, answering }.outage(&self.topology, &self.avoided);
        // `hopring heal` also routes round a lossy cable, which looks up from here. That one is better than none.
        let mut wanted = seen.clone();
        wanted.cables.extend(
            self.avoided
                .cables
                .iter()
                .filter(|cable| !self.cables[**cable].was_down),
        );
        if wanted == self.avoided {
            return None;
        }
        let is_worse = outage::parts(&self.topology, &wanted).len()
            > outage::parts(&self.topology, &seen).len();
        Some(if is_worse { seen } else { wanted }).filter(|outage| *outage != self.avoided)
    }
}
