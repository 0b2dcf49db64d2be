//! Turns what the ports have heard of the keepalives into observations for the judge of cables.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::fabric::{Cable, PortRef, Topology};
use crate::facts::fact::Fact;
use crate::health::cable::{Beacons, Observed};
use crate::plan::probe::coverage;
use crate::plan::probe::spec::Silence;

/// Ten keepalives in a row have been lost.
pub const DEAD_AFTER: Duration = Duration::from_secs(2);

/// For how long each kind of keepalive has not crossed one cable both ways, where that is known.
#[derive(Clone, Copy)]
pub struct CableSilence {
    /// Since beacons reached each end.
    pub beacons: Option<Duration>,
    /// Since an ARP request was answered.
    pub replies: Option<Duration>,
}

impl CableSilence {
    /// `None` if nothing is known. `ports` has only the ports whose agents answer.
    pub fn of(
        topology: &Topology,
        cable: Cable,
        ports: &BTreeMap<PortRef, Silence>,
    ) -> Option<Self> {
        let beacons = since_beacons(topology, cable, ports);
        let replies = since_a_reply(topology, cable, ports);
        if beacons.is_none() && replies.is_none() {
            return None;
        }
        Some(Self { beacons, replies })
    }

    /// What has been observed of the cable within the last `window`.
    pub fn within(self, window: Duration) -> Observed {
        let mut observed = Observed::default();
        if let Some(silence) = self.beacons {
            observed.beacons = Fact::Seen(Beacons {
                crossed_both_ways: silence < window,
                lost: 0,
            });
        }
        if let Some(silence) = self.replies {
            observed.arp = Fact::Seen(silence < window);
        }
        observed
    }
}

fn since_beacons(
    topology: &Topology,
    cable: Cable,
    ports: &BTreeMap<PortRef, Silence>,
) -> Option<Duration> {
    // What a port hears from a switch says nothing of what it sends. But without addresses, there is no more to go by.
    if cable.to.is_none() && is_arp_answered_near(topology, cable.from, ports) {
        return None;
    }
    let mut longest = Duration::ZERO;
    for end in cable.ends() {
        longest = longest.max(ports.get(&end)?.beacons);
    }
    Some(longest)
}

/// Whether any port on the same switch gets replies.
fn is_arp_answered_near(
    topology: &Topology,
    port: PortRef,
    ports: &BTreeMap<PortRef, Silence>,
) -> bool {
    let on_switch = topology.fabric.segment(port).ports.iter();
    on_switch
        .filter_map(|other| ports.get(other))
        .any(|other| other.replies.iter().any(|reply| *reply < DEAD_AFTER))
}

/// The time since a port of this cable last gave or got a reply.
fn since_a_reply(
    topology: &Topology,
    cable: Cable,
    ports: &BTreeMap<PortRef, Silence>,
) -> Option<Duration> {
    let mut silences = Vec::new();
    for &asker in &topology.fabric.segment(cable.from).ports {
        let Some(heard) = ports.get(&asker) else {
            continue;
        };
        let all_asked = coverage::asked_by(topology, asker);
        for (asked, &silence) in all_asked.into_iter().zip(&heard.replies) {
            if cable.ends().any(|end| end == asker || end == asked) {
                silences.push(silence);
            }
        }
    }
    silences.into_iter().min()
}
