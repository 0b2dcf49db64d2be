//! What `hopring watch` believes about a fabric, and when it changes its mind. It does no I/O.

#[cfg(test)]
mod tests;

use std::time::Duration;

use serde::Serialize;

use super::outage;
use crate::fabric::{Outage, Topology, Transit};

/// Ten beats in a row have been lost.
const DEAD_AFTER: Duration = Duration::from_secs(2);
/// A cable that was down has to stay sound this long, so that one that comes and goes stays down.
const SOUND_FOR: Duration = Duration::from_secs(10);
const SOUND_GAP: Duration = Duration::from_secs(1);
const FAILED_PROBES: u8 = 2;
/// In place of `SOUND_FOR`, where there are no beacons. Each takes a turn of all the cables.
const SOUND_PROBES: u8 = 4;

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
    /// Whether beacons have ever crossed it, once that has been looked at.
    has_pulse: Option<bool>,
    /// It has been seen down, and routes have not come back to it since.
    was_down: bool,
    /// Whether the probes across it pass, and how many in a row have failed.
    pub carries: Option<bool>,
    failures: u8,
    /// How many in a row have passed.
    passes: u8,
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
    (std::mem::replace(known, up) != up).then_some(Event { subject, name, state, detail })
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
        let cables = topology.fabric.cables().iter().map(|_| Belief::default()).collect();
        Self { nodes: vec![None; topology.nodes.len()], cables, topology, avoided }
    }

    pub fn name(&self, cable: usize) -> String {
        self.topology.fabric.cables()[cable].ends().map(|end| self.topology.label(end)).collect::<Vec<_>>().join(" - ")
    }

    pub fn is_worth_probing(&self, cable: usize) -> bool {
        self.cables[cable].up == Some(true) || self.is_judged_by_probes(cable)
    }

    /// A chaining card may keep beacons from its host, so there silence from the start proves nothing.
    fn is_judged_by_probes(&self, cable: usize) -> bool {
        self.topology.transit == Some(Transit::Firmware) && self.cables[cable].has_pulse == Some(false)
    }

    pub fn routed_round(&mut self, avoided: Outage) {
        self.avoided = avoided;
        let in_use = self.cables.iter_mut().enumerate().filter(|(number, _)| !self.avoided.cables.contains(number));
        in_use.for_each(|(_, cable)| cable.was_down = cable.up == Some(false));
    }

    /// With a `loss`, the node is down for that reason, and nothing is known of its cables.
    pub fn node(&mut self, node: usize, loss: Option<String>) -> Vec<Event> {
        let (up, name) = (loss.is_none(), self.topology.nodes[node].name.clone());
        let mut events = Vec::from_iter(change(&mut self.nodes[node], Some(up), "node", name, loss));
        for cable in (0..self.cables.len()).filter(|_| !up) {
            if self.topology.fabric.cables()[cable].ends().any(|end| end.node == node) {
                let (name, Belief { changes, was_down, .. }) = (self.name(cable), &self.cables[cable]);
                let unknown = Belief { changes: *changes, was_down: *was_down, ..Belief::default() };
                events.extend(change(&mut self.cables[cable].up, None, "cable", name, None));
                self.cables[cable] = unknown;
            }
        }
        events
    }

    /// Takes the longer of the silences at a cable's ends, as it was `now`.
    pub fn heard(&mut self, cable: usize, silence: Duration, now: Duration) -> Option<Event> {
        let has_pulse = &mut self.cables[cable].has_pulse;
        *has_pulse = Some(silence < DEAD_AFTER).max(*has_pulse);
        if self.is_judged_by_probes(cable) {
            return None;
        }
        let (name, cable) = (self.name(cable), &mut self.cables[cable]);
        cable.sound_since = (silence < SOUND_GAP).then(|| cable.sound_since.unwrap_or(now));
        let recovered = cable.sound_since.is_some_and(|since| cable.up.is_none() || now - since >= SOUND_FOR);
        let up = if silence >= DEAD_AFTER { Some(false) } else { recovered.then_some(true).or(cable.up) };
        cable.becomes(up, name, None)
    }

    /// Takes the result of a probe across a cable. On a cable that is down, a failure is no news.
    pub fn probed(&mut self, cable: usize, latency_us: Result<f64, String>) -> Option<Event> {
        let (name, decides) = (self.name(cable), self.is_judged_by_probes(cable));
        let cable = self.is_worth_probing(cable).then_some(&mut self.cables[cable])?;
        cable.failures = if latency_us.is_ok() { 0 } else { cable.failures.saturating_add(1) };
        cable.passes = if latency_us.is_ok() { cable.passes.saturating_add(1) } else { 0 };
        cable.latency_us = latency_us.as_ref().ok().copied();
        let carries = if cable.failures >= FAILED_PROBES {
            Some(false)
        } else {
            latency_us.is_ok().then_some(true).or(cable.carries)
        };
        if decides {
            cable.carries = carries;
            let stays_down = cable.up == Some(false) && cable.passes < SOUND_PROBES;
            return cable.becomes(if stays_down { cable.up } else { carries }, name, latency_us.err());
        }
        change(&mut cable.carries, carries, "path", name, latency_us.err())
    }

    /// What node addresses should now keep off, if that is clear and differs from the present.
    pub fn reroute(&self) -> Option<Outage> {
        let first_rail = &self.cables[..self.topology.fabric.first_rail().len()];
        let states: Vec<bool> = first_rail.iter().map(|cable| cable.up).collect::<Option<_>>()?;
        let dead = (0..states.len()).filter(|cable| !states[*cable]);
        // `hopring heal` also routes round a lossy cable, which looks up from here.
        let lossy = self.avoided.cables.iter().copied().filter(|cable| !self.cables[*cable].was_down);
        let wanted = Outage::of_cables(dead.clone().chain(lossy));
        if wanted == self.avoided {
            return None;
        }
        let detour = outage::detour(&self.topology, wanted.cables).or_else(|| outage::detour(&self.topology, dead));
        detour.filter(|outage| *outage != self.avoided)
    }
}
