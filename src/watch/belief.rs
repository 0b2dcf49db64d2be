//! What `watch` believes of one cable. It is quick to give a cable up, and slow to take it back.

use std::time::Duration;

use super::keepalive::{CableSilence, DEAD_AFTER};
use crate::health::cable::{self, Health, Observed};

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

    pub fn is_flapping(&self) -> bool {
        self.gaps.len() >= GAPS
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
        let health = cable::health(&Observed {
            flaps: self.is_flapping(),
            ..silence.within(DEAD_AFTER)
        });
        if health == Health::Sound && !self.has_stayed_sound(now) {
            return;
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
