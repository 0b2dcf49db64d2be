//! What `watch` believes of one cable. It is quick to give a cable up, and slow to take it back.

use std::time::Duration;

use super::keepalive::{CableSilence, DEAD_AFTER};
use crate::facts::fact::Fact;
use crate::health::cable::{self, Health, Impairment, Probe};

/// A cable that was down has to stay sound this long, so that one that comes and goes stays down.
pub const SOUND_FOR: Duration = Duration::from_secs(10);
/// A silence this long is a gap.
const GAP: Duration = Duration::from_millis(800);
/// A cable with this many gaps within [`SOUND_FOR`] is flapping.
const GAPS: usize = 3;
/// This many probes in a row have to fail before that is news.
const FAILED_PROBES: u8 = 2;

pub struct Belief {
    pub health: Health,
    /// How often it has gone up or down.
    pub changes: u64,
    /// It has been seen down, and routes have not come back to it since.
    pub was_down: bool,
    /// Whether the probes across it pass.
    pub carries: Option<bool>,
    pub latency_us: Option<f64>,
    /// When its last gap ended, unless it is in one.
    sound_since: Option<Duration>,
    /// When each recent gap was first seen.
    gaps: Vec<Duration>,
    failed_probes: u8,
    /// How many proofs in a row have lost their large frames.
    large_losses: u8,
    /// When a proof last showed that it drops large frames, unless it has since carried them for long enough.
    dropped_large_at: Option<Duration>,
}

impl Belief {
    pub fn unknown() -> Self {
        Self {
            health: Health::Unknown,
            changes: 0,
            was_down: false,
            carries: None,
            latency_us: None,
            sound_since: None,
            gaps: Vec::new(),
            failed_probes: 0,
            large_losses: 0,
            dropped_large_at: None,
        }
    }

    /// Its health as events and metrics give it, in which an impaired cable is down.
    pub fn up(&self) -> Option<bool> {
        match self.health {
            Health::Sound => Some(true),
            Health::Impaired(_) | Health::Dead(_) => Some(false),
            Health::Unknown => None,
        }
    }

    pub fn is_up(&self) -> bool {
        self.health == Health::Sound
    }

    pub fn is_down(&self) -> bool {
        self.up() == Some(false)
    }

    fn is_flapping(&self) -> bool {
        self.gaps.len() >= GAPS
    }

    /// What is wrong with a cable that is down but not dead.
    pub fn impairment(&self) -> Option<&'static str> {
        if self.is_flapping() {
            Some("it comes and goes")
        } else if self.health == Health::Impaired(Impairment::DropsLargeFrames) {
            Some("it drops large frames")
        } else {
            None
        }
    }

    /// Takes the result of a proof, whose frames are of full size. Keepalives are small.
    pub fn proved(&mut self, probe: Probe, now: Duration) {
        match probe {
            Probe::LargeFramesLost => {
                self.large_losses = self.large_losses.saturating_add(1);
                if self.large_losses >= FAILED_PROBES || self.dropped_large_at.is_some() {
                    self.dropped_large_at = Some(now);
                }
            }
            Probe::Passed => {
                self.large_losses = 0;
                self.dropped_large_at.take_if(|at| now - *at >= SOUND_FOR);
            }
            Probe::Unanswered | Probe::Inconclusive => {}
        }
    }

    /// Forgets all but its history, for want of anyone to ask.
    pub fn forget(&mut self) {
        *self = Self {
            changes: self.changes,
            was_down: self.was_down,
            ..Self::unknown()
        };
    }

    /// Takes the cable's silence as it was `now`.
    pub fn listened(&mut self, silence: CableSilence, now: Duration) {
        self.note_gaps(silence, now);
        let mut observed = silence.within(DEAD_AFTER);
        observed.flaps = self.is_flapping();
        if self.dropped_large_at.is_some() && !cable::health(&observed).is_dead() {
            observed.probe = Fact::Seen(Probe::LargeFramesLost);
        }
        let mut health = cable::health(&observed);
        if health == Health::Sound && !self.has_stayed_sound(now) {
            if !self.is_down() {
                return;
            }
            // It is held down, but may serve a pair that has no other way.
            health = Health::Impaired(Impairment::Flapping);
        }
        let before = self.up();
        self.health = health;
        if before.is_some() && before != self.up() {
            self.changes += 1;
        }
        self.was_down |= self.is_down();
    }

    fn note_gaps(&mut self, silence: CableSilence, now: Duration) {
        self.gaps
            .retain(|seen| now.saturating_sub(*seen) < SOUND_FOR);
        let is_in_a_gap = cable::health(&silence.within(GAP)).is_dead();
        match (is_in_a_gap, self.sound_since) {
            (true, Some(_)) => {
                self.gaps.push(now);
                self.sound_since = None;
            }
            (false, None) => self.sound_since = Some(now),
            (true, None) | (false, Some(_)) => {}
        }
    }

    /// A cable that has not been judged before has nothing to make up for.
    fn has_stayed_sound(&self, now: Duration) -> bool {
        let Some(since) = self.sound_since else {
            return false;
        };
        self.health == Health::Unknown || now - since >= SOUND_FOR
    }

    /// Takes a probe's latency, or `None` if it failed.
    pub fn probed(&mut self, latency_us: Option<f64>) {
        self.latency_us = latency_us;
        if latency_us.is_some() {
            self.failed_probes = 0;
            self.carries = Some(true);
            return;
        }
        self.failed_probes = self.failed_probes.saturating_add(1);
        if self.failed_probes >= FAILED_PROBES {
            self.carries = Some(false);
        }
    }
}
