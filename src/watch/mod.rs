//! What `hopring watch` believes about a fabric, and when it changes its mind. It does no I/O.

pub mod metrics;

use std::time::Duration;

use serde::Serialize;

use crate::model::Place;
use crate::model::topology::{Layout, Topology};
use crate::plan::geometry;

/// Ten beats in a row have been lost.
const DEAD_AFTER: Duration = Duration::from_secs(2);
/// A cable that was down has to stay sound this long, so that one that comes and goes stays down.
const SOUND_FOR: Duration = Duration::from_secs(10);
const SOUND_GAP: Duration = Duration::from_secs(1);
const FAILED_PROBES: u8 = 2;

#[derive(Debug, PartialEq, Serialize)]
pub struct Event {
    /// `node`, `cable`, `path` or `routes`.
    pub subject: &'static str,
    pub name: String,
    pub state: &'static str,
    pub detail: Option<String>,
}

#[derive(Default)]
struct Cable {
    up: Option<bool>,
    sound_since: Option<Duration>,
    /// Whether the probes across it pass, and how many in a row have failed.
    carries: Option<bool>,
    failures: u8,
    latency_us: Option<f64>,
    changes: u64,
}

pub struct Monitor {
    topology: Topology,
    nodes: Vec<Option<bool>>,
    cables: Vec<Cable>,
    /// The cable that node addresses are routed round.
    pub avoid: Option<usize>,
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

impl Monitor {
    pub fn new(topology: Topology, avoid: Option<usize>) -> Self {
        let cables = geometry::cables(&topology).iter().map(|_| Cable::default()).collect();
        Self { nodes: vec![None; topology.nodes.len()], cables, topology, avoid }
    }

    /// A cable's ports: one on a switch.
    pub fn ends(&self, cable: usize) -> Vec<Place> {
        geometry::ends(&self.topology, geometry::cables(&self.topology)[cable])
    }

    pub fn name(&self, cable: usize) -> String {
        self.ends(cable).into_iter().map(|end| self.topology.label(end)).collect::<Vec<_>>().join(" - ")
    }

    pub fn is_up(&self, cable: usize) -> bool {
        self.cables[cable].up == Some(true)
    }

    /// With a `loss`, the node is down for that reason, and nothing is known of its cables.
    pub fn node(&mut self, node: usize, loss: Option<String>) -> Vec<Event> {
        let (up, name) = (loss.is_none(), self.topology.nodes[node].name.clone());
        let mut events = Vec::from_iter(change(&mut self.nodes[node], Some(up), "node", name, loss));
        for cable in (0..self.cables.len()).filter(|_| !up) {
            if self.ends(cable).iter().any(|end| end.node == node) {
                let (name, changes) = (self.name(cable), self.cables[cable].changes);
                events.extend(change(&mut self.cables[cable].up, None, "cable", name, None));
                self.cables[cable] = Cable { changes, ..Cable::default() };
            }
        }
        events
    }

    /// Takes the longer of the silences at a cable's ends, as it was `now`.
    pub fn heard(&mut self, cable: usize, silence: Duration, now: Duration) -> Option<Event> {
        let (name, cable) = (self.name(cable), &mut self.cables[cable]);
        cable.sound_since = (silence < SOUND_GAP).then(|| cable.sound_since.unwrap_or(now));
        let recovered = cable.sound_since.is_some_and(|since| cable.up.is_none() || now - since >= SOUND_FOR);
        let up = if silence >= DEAD_AFTER { Some(false) } else { recovered.then_some(true).or(cable.up) };
        cable.changes += u64::from(cable.up.is_some() && cable.up != up);
        change(&mut cable.up, up, "cable", name, None)
    }

    /// Takes the result of a probe across a cable. On a cable that is down, a failure is no news.
    pub fn probed(&mut self, cable: usize, latency_us: Result<f64, String>) -> Option<Event> {
        let (name, cable) = (self.name(cable), Some(&mut self.cables[cable]).filter(|cable| cable.up == Some(true))?);
        cable.failures = if latency_us.is_ok() { 0 } else { cable.failures.saturating_add(1) };
        cable.latency_us = latency_us.as_ref().ok().copied();
        let carries = if cable.failures >= FAILED_PROBES {
            Some(false)
        } else {
            latency_us.is_ok().then_some(true).or(cable.carries)
        };
        change(&mut cable.carries, carries, "path", name, latency_us.err())
    }

    /// Which cable node addresses should now keep off, if that is clear and differs from the present.
    pub fn reroute(&self) -> Option<Option<usize>> {
        let states: Vec<bool> =
            self.cables.iter().take(self.nodes.len()).map(|cable| cable.up).collect::<Option<_>>()?;
        let mut dead = (0..states.len()).filter(|cable| !states[*cable]);
        let avoid = dead.next();
        (self.topology.layout == Layout::Ring && dead.next().is_none() && avoid != self.avoid).then_some(avoid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::testing::topology;

    fn ring() -> Monitor {
        let mut monitor = Monitor::new(topology(4, "transit: tc"), None);
        (0..4).for_each(|cable| assert_eq!(monitor.heard(cable, Duration::ZERO, Duration::ZERO).unwrap().state, "up"));
        monitor
    }

    #[test]
    fn a_cable_that_comes_and_goes_is_reported_down_once_and_up_only_when_it_has_stayed() {
        let mut monitor = ring();
        let silence = |second| Duration::from_secs(if second < 60 && second % 8 < 3 { 3 } else { 0 });
        let events = (1..90)
            .filter_map(|second| Some((second, monitor.heard(1, silence(second), Duration::from_secs(second))?.state)));
        assert_eq!(events.collect::<Vec<_>>(), [(1, "down"), (69, "up")]);
    }

    #[test]
    fn routes_move_for_one_dead_cable_but_not_for_two_or_for_a_lost_node() {
        let mut monitor = ring();
        assert_eq!(monitor.reroute(), None);
        monitor.heard(2, DEAD_AFTER, DEAD_AFTER);
        assert_eq!(monitor.reroute(), Some(Some(2)));
        monitor.heard(0, DEAD_AFTER, DEAD_AFTER);
        assert_eq!(monitor.reroute(), None);
        assert_eq!(
            monitor.node(0, Some("gone".into())).iter().map(|event| event.state).collect::<Vec<_>>(),
            ["down", "unknown", "unknown"]
        );
        assert_eq!(monitor.reroute(), None);
    }

    #[test]
    fn one_failed_probe_is_no_event() {
        let mut monitor = ring();
        let states = [Ok(1.0), Err("lost".into()), Ok(1.0), Err("lost".into()), Err("lost".into())]
            .map(|result| monitor.probed(0, result).map(|e| e.state));
        assert_eq!(states, [Some("up"), None, None, None, Some("down")]);
    }
}
