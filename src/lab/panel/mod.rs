//! The patch panel: which cable joins which ports, what is wrong with it, and where a frame goes. It does no I/O.

mod chaining;
mod jack;
mod switch;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::fabric::Side;
use crate::fabric::topology::Layout;
use switch::Switch;
use tally::Tally;

pub use chaining::Unknowns;
pub use jack::{Guest, Jack};
pub use tally::CableCount;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Change {
    /// No frames and no carrier.
    Cut,
    /// No frames, but carrier.
    Blackhole,
    Mend,
    /// Added to each direction.
    Delay(Duration),
    /// The share of frames lost in each direction, from 0 to 1.
    Loss(f64),
    /// Exchanges the plugs in two ports. Faults stay with their cables.
    Swap(Jack),
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    Port(Jack),
    /// The switch's port that has this cable's index.
    Switch,
}

#[derive(Default)]
struct Faults {
    cut: bool,
    blackhole: bool,
    delay: Duration,
    loss: f64,
}

struct Cable {
    ends: [End; 2],
    faults: Faults,
    tally: Tally,
}

pub struct Panel {
    nodes: usize,
    cables: Vec<Cable>,
    switch: Switch,
    dice: fastrand::Rng,
    /// The guests whose cards pass frames on.
    chaining: HashSet<Guest>,
    pub unknowns: Unknowns,
}

impl Panel {
    pub fn new(nodes: usize, layout: Layout) -> Self {
        let (switch, dice, chaining, unknowns) = Default::default();
        let mut panel = Self { nodes, cables: Vec::new(), switch, dice, chaining, unknowns };
        panel.recable(layout);
        panel
    }

    /// Replaces all cables with sound ones.
    pub fn recable(&mut self, layout: Layout) {
        let next = Guest::all(self.nodes).cycle().skip(1);
        let cables = Guest::all(self.nodes).zip(next).map(|(guest, next)| {
            let far = if layout == Layout::Switch { End::Switch } else { End::Port(next.jack(Side::West)) };
            Cable { ends: [End::Port(guest.jack(Side::East)), far], faults: Faults::default(), tally: Tally::default() }
        });
        self.cables = cables.take(self.nodes - usize::from(layout == Layout::Chain)).collect();
        self.switch = Switch::default();
    }

    pub fn set_chaining(&mut self, guest: Guest, on: bool) {
        let _ = if on { self.chaining.insert(guest) } else { self.chaining.remove(&guest) };
    }

    /// Counts a frame that a port sent, and returns the ports that receive it and after how long.
    pub fn forward(&mut self, mut from: Jack, frame: &[u8]) -> Vec<(Jack, Duration)> {
        let (mut deliveries, mut delay) = (Vec::new(), Duration::ZERO);
        for _ in 0..self.nodes {
            let Some((index, far)) = self.cable_at(from) else { break };
            let Some(crossing) = self.cross(index, frame) else { break };
            delay += crossing;
            let End::Port(to) = far else { return self.through_switch(index, delay, frame) };
            let handling = match self.chaining.contains(&to.guest) {
                true => chaining::handle(to, frame, self.unknowns),
                false => chaining::Handling { deliver_to: Some(to), pass_on: false },
            };
            deliveries.extend(handling.deliver_to.map(|to| (to, delay)));
            if !handling.pass_on {
                break;
            }
            from = to.sibling();
        }
        deliveries
    }

    fn through_switch(&mut self, entry: usize, delay: Duration, frame: &[u8]) -> Vec<(Jack, Duration)> {
        let exits = self.switch.forward(entry, self.cables.len(), frame);
        let deliveries = exits.into_iter().filter_map(|exit| match self.cables[exit].ends {
            [End::Port(to), End::Switch] => Some((to, delay + self.cross(exit, frame)?)),
            _ => None,
        });
        deliveries.collect()
    }

    pub fn has_carrier(&self, jack: Jack, is_on: impl Fn(Guest) -> bool) -> bool {
        match self.cable_at(jack) {
            Some((index, _)) if self.cables[index].faults.cut => false,
            Some((_, End::Port(peer))) => is_on(peer.guest),
            Some((_, End::Switch)) => true,
            None => false,
        }
    }

    /// Changes the cable that is plugged in at `jack`.
    pub fn change(&mut self, jack: Jack, change: Change) -> Result<()> {
        jack.guest.within(self.nodes)?;
        let empty = || Error::bad_input(format!("no cable is plugged into {jack}. hopring lab counters lists them."));
        let (index, _) = self.cable_at(jack).ok_or_else(empty)?;
        let faults = &mut self.cables[index].faults;
        match change {
            Change::Cut => faults.cut = true,
            Change::Blackhole => faults.blackhole = true,
            Change::Mend => *faults = Faults::default(),
            Change::Delay(delay) => faults.delay = delay,
            Change::Loss(share) => faults.loss = share,
            Change::Swap(other) => {
                other.guest.within(self.nodes)?;
                self.swap(End::Port(jack), End::Port(other));
            }
        }
        Ok(())
    }

    pub fn counters(&mut self, reset: bool) -> Vec<CableCount> {
        let name = |end| match end {
            End::Port(jack) => jack.to_string(),
            End::Switch => "switch".to_owned(),
        };
        let counts = self.cables.iter().map(|cable| cable.tally.report(cable.ends.map(name))).collect();
        if reset {
            self.cables.iter_mut().for_each(|cable| cable.tally = Tally::default());
        }
        counts
    }

    fn swap(&mut self, a: End, b: End) {
        for cable in &mut self.cables {
            for end in cable.ends.iter_mut().filter(|end| **end == a || **end == b) {
                *end = if *end == a { b } else { a };
                // A cable is named by its ends, and what it carried before did not pass between the new ones.
                cable.tally = Tally::default();
            }
        }
        self.switch = Switch::default();
    }

    /// The cable's index and its other end.
    fn cable_at(&self, jack: Jack) -> Option<(usize, End)> {
        self.cables.iter().enumerate().find_map(|(index, cable)| {
            let near = cable.ends.iter().position(|end| *end == End::Port(jack))?;
            Some((index, cable.ends[1 - near]))
        })
    }

    /// How long the frame takes to cross the cable, if it does.
    fn cross(&mut self, index: usize, frame: &[u8]) -> Option<Duration> {
        let Cable { faults, tally, .. } = &mut self.cables[index];
        if faults.cut || faults.blackhole || self.dice.f64() < faults.loss {
            tally.lose();
            return None;
        }
        tally.count(frame);
        Some(faults.delay)
    }
}
