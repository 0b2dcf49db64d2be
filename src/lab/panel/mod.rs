//! The patch panel: which cable joins which ports, what is wrong with it, and where a frame goes. It does no I/O.

mod chaining;
mod headers;
mod limiter;
mod switch;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::card::Card;
use super::hardware::{End, Guest, Hardware, Jack};
use crate::error::{Error, Result};
use crate::fabric::Mac;
pub use chaining::Unknowns;
use limiter::Limiter;
use switch::Switch;
pub use tally::CableCount;
use tally::Tally;

/// What is done to a cable. `Port` is how a second port is named.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Change<Port> {
    /// No frames and no carrier.
    Cut,
    /// No frames, but carrier.
    Blackhole,
    Mend,
    /// Added to each direction.
    Delay(Duration),
    /// The share of frames lost in each direction, from 0 to 1.
    Loss(f64),
    /// Limits both directions, or only what the port sends.
    Rate {
        mbit_s: f64,
        one_way: bool,
    },
    /// Exchanges the plugs in two ports. Faults stay with their cables.
    Swap(Port),
}

impl<Port> Change<Port> {
    pub fn resolve<Found>(self, find: impl FnOnce(Port) -> Result<Found>) -> Result<Change<Found>> {
        Ok(match self {
            Self::Cut => Change::Cut,
            Self::Blackhole => Change::Blackhole,
            Self::Mend => Change::Mend,
            Self::Delay(delay) => Change::Delay(delay),
            Self::Loss(share) => Change::Loss(share),
            Self::Rate { mbit_s, one_way } => Change::Rate { mbit_s, one_way },
            Self::Swap(other) => Change::Swap(find(other)?),
        })
    }
}

#[derive(Default)]
struct Faults {
    cut: bool,
    blackhole: bool,
    delay: Duration,
    loss: f64,
    /// The limit on what each of the cable's ends sends.
    limits: [Option<Limiter>; 2],
}

struct Cable {
    /// Its two ends, of which a switch is never the first.
    ends: [End; 2],
    faults: Faults,
    tally: Tally,
}

pub struct Panel {
    hardware: Hardware,
    cables: Vec<Cable>,
    /// The switches, by index. A switch's port has the index of its cable.
    switches: HashMap<usize, Switch>,
    dice: fastrand::Rng,
    /// The guests whose cards pass frames on.
    chaining: HashSet<Guest>,
    /// What `lab model` has chosen in place of the card's defaults.
    pub chosen: Option<Unknowns>,
}

impl Cable {
    fn sound(ends: [End; 2]) -> Self {
        Self {
            ends,
            faults: Faults::default(),
            tally: Tally::default(),
        }
    }
}

impl Panel {
    pub fn new(hardware: Hardware, cables: &[[End; 2]]) -> Self {
        Self {
            hardware,
            cables: cables.iter().copied().map(Cable::sound).collect(),
            switches: HashMap::new(),
            dice: fastrand::Rng::new(),
            chaining: HashSet::new(),
            chosen: None,
        }
    }

    /// Replaces all cables with sound ones.
    pub fn recable(&mut self, cables: &[[End; 2]]) {
        self.cables = cables.iter().copied().map(Cable::sound).collect();
        self.switches.clear();
    }

    pub fn set_card(&mut self, card: Card) {
        self.hardware.set_card(card);
    }

    pub fn set_chaining(&mut self, guest: Guest, on: bool) {
        if on && self.hardware.card().chains() {
            self.chaining.insert(guest);
        } else {
            self.chaining.remove(&guest);
        }
    }

    /// Counts a frame that a port sent, and returns the ports that receive it and after how long.
    pub fn forward(&mut self, from: Jack, frame: &[u8]) -> Vec<(Jack, Duration)> {
        let destination = frame.get(..6).and_then(Mac::from_bytes);
        let mut deliveries = Vec::new();
        for (plug, delay) in self.carry(self.hardware.plug(from), frame) {
            // A physical port gives a frame to the function that has its address, and any other to all.
            let addressee = self
                .hardware
                .functions(plug)
                .find(|jack| Some(self.hardware.port(*jack).mac) == destination);
            match addressee {
                Some(jack) => deliveries.push((jack, delay)),
                None => deliveries.extend(self.hardware.functions(plug).map(|jack| (jack, delay))),
            }
        }
        deliveries
    }

    /// The physical ports that a frame from this one reaches, and after how long.
    fn carry(&mut self, mut from: Jack, frame: &[u8]) -> Vec<(Jack, Duration)> {
        let unknowns = self.chosen.unwrap_or(Unknowns::of(self.hardware.card()));
        let mut deliveries = Vec::new();
        let mut delay = Duration::ZERO;
        // A frame that cards keep passing on crosses at most one cable for each guest.
        for _ in self.hardware.guests() {
            let Some((index, far)) = self.cable_at(from) else {
                break;
            };
            let Some(crossing) = self.cross(index, End::Port(from), delay, frame) else {
                break;
            };
            delay += crossing;
            let to = match far {
                End::Port(to) => to,
                End::Switch(switch) => return self.through_switch(switch, index, delay, frame),
            };
            let handling = if self.chaining.contains(&to.guest) {
                chaining::handle(&self.hardware, to, frame, unknowns)
            } else {
                chaining::Handling::plain(to)
            };
            if let Some(to) = handling.deliver_to {
                deliveries.push((to, delay));
            }
            let Some(next) = handling.pass_on else { break };
            from = next;
        }
        deliveries
    }

    fn through_switch(
        &mut self,
        switch: usize,
        entry: usize,
        delay: Duration,
        frame: &[u8],
    ) -> Vec<(Jack, Duration)> {
        let ports = (0..self.cables.len())
            .filter(|index| self.cables[*index].ends[1] == End::Switch(switch));
        let exits = self
            .switches
            .entry(switch)
            .or_default()
            .forward(entry, ports, frame);
        let mut deliveries = Vec::new();
        for exit in exits {
            if let End::Port(to) = self.cables[exit].ends[0]
                && let Some(crossing) = self.cross(exit, End::Switch(switch), delay, frame)
            {
                deliveries.push((to, delay + crossing));
            }
        }
        deliveries
    }

    pub fn has_carrier(&self, jack: Jack, is_on: impl Fn(Guest) -> bool) -> bool {
        match self.cable_at(self.hardware.plug(jack)) {
            Some((index, _)) if self.cables[index].faults.cut => false,
            Some((_, End::Port(peer))) => is_on(peer.guest),
            Some((_, End::Switch(_))) => true,
            None => false,
        }
    }

    /// Changes the cable that is plugged in at `jack`.
    pub fn change(&mut self, jack: Jack, change: Change<Jack>) -> Result<()> {
        let jack = self.hardware.plug(jack);
        let Some((index, _)) = self.cable_at(jack) else {
            return Err(Error::bad_input(format!(
                "no cable is plugged into {}. hopring lab counters lists them.",
                self.hardware.label(jack)
            )));
        };
        let Cable { ends, faults, .. } = &mut self.cables[index];
        match change {
            Change::Cut => faults.cut = true,
            Change::Blackhole => faults.blackhole = true,
            Change::Mend => *faults = Faults::default(),
            Change::Delay(delay) => faults.delay = delay,
            Change::Loss(share) => faults.loss = share,
            Change::Rate { mbit_s, one_way } => {
                for (end, limit) in ends.iter().zip(&mut faults.limits) {
                    if !one_way || *end == End::Port(jack) {
                        *limit = Some(Limiter::new(mbit_s, Instant::now()));
                    }
                }
            }
            Change::Swap(other) => self.swap(End::Port(jack), End::Port(self.hardware.plug(other))),
        }
        Ok(())
    }

    pub fn counters(&mut self, reset: bool) -> Vec<CableCount> {
        let mut counts = Vec::new();
        for cable in &self.cables {
            counts.push(cable.tally.report(cable.ends.map(|end| self.label(end))));
        }
        if reset {
            for cable in &mut self.cables {
                cable.tally = Tally::default();
            }
        }
        counts
    }

    fn label(&self, end: End) -> String {
        let has_several_switches = self
            .cables
            .iter()
            .any(|cable| cable.ends[1] == End::Switch(1));
        match end {
            End::Port(jack) => self.hardware.label(jack),
            End::Switch(index) if has_several_switches => format!("switch{}", index + 1),
            End::Switch(_) => "switch".to_owned(),
        }
    }

    fn swap(&mut self, a: End, b: End) {
        for cable in &mut self.cables {
            for end in cable.ends.iter_mut().filter(|end| **end == a || **end == b) {
                *end = if *end == a { b } else { a };
                // A cable is named by its ends, and what it carried before did not pass between the new ones.
                cable.tally = Tally::default();
            }
        }
        self.switches.clear();
    }

    /// The index of the cable that is plugged in at `jack`, and its other end.
    fn cable_at(&self, jack: Jack) -> Option<(usize, End)> {
        for (index, cable) in self.cables.iter().enumerate() {
            if let Some(near) = cable.ends.iter().position(|end| *end == End::Port(jack)) {
                return Some((index, cable.ends[1 - near]));
            }
        }
        None
    }

    /// How long the frame takes to cross the cable, if it does. It gets to the end `from` after `delay`.
    fn cross(
        &mut self,
        index: usize,
        from: End,
        delay: Duration,
        frame: &[u8],
    ) -> Option<Duration> {
        let Cable {
            ends,
            faults,
            tally,
        } = &mut self.cables[index];
        if faults.cut || faults.blackhole || self.dice.f64() < faults.loss {
            tally.lose();
            return None;
        }
        let direction = if ends[0] == from { 0 } else { 1 };
        let sending = match &mut faults.limits[direction] {
            Some(limiter) => limiter.send(frame, Instant::now() + delay),
            None => Some(Duration::ZERO),
        };
        let Some(sending) = sending else {
            tally.lose();
            return None;
        };
        tally.count(frame);
        Some(sending + faults.delay)
    }
}
