//! One run of one benchmark, and the record of them that a reader keeps as it goes down the lines.

use std::collections::BTreeSet;

use super::setup::Setup;
use crate::fabric::Transport;
use crate::plan::probe::subject::{Metric, Verb};

/// What a figure is of. The verb is `None` where the output does not say.
pub type Key = (Metric, Option<Verb>, usize);

#[derive(Clone, Debug, Default)]
pub struct Trial {
    /// The transport, if the output names it.
    pub transport: Option<Transport>,
    pub setup: Setup,
    /// The figures, in µs or Gb/s.
    pub readings: Vec<(Key, f64)>,
    /// Each caveat continues a sentence that starts with the file's name.
    pub caveats: BTreeSet<String>,
    /// The name of a test that hopring has no counterpart to.
    pub left_out: Option<String>,
}

#[derive(Default)]
pub struct Trials {
    finished: Vec<Trial>,
    pub current: Trial,
}

impl Trials {
    pub fn begin(&mut self, transport: Option<Transport>) {
        let finished = std::mem::replace(
            &mut self.current,
            Trial {
                transport,
                ..Trial::default()
            },
        );
        if !finished.readings.is_empty() || finished.left_out.is_some() {
            self.finished.push(finished);
        }
    }

    /// States a condition. If it changes after some readings, those that follow are another trial's.
    pub fn set(&mut self, name: &'static str, value: impl ToString) {
        let value = value.to_string();
        if !self.current.readings.is_empty()
            && self.current.setup.get(name).is_some_and(|old| old != value)
        {
            let readings = std::mem::take(&mut self.current.readings);
            self.finished.push(Trial {
                readings,
                ..self.current.clone()
            });
        }
        self.current.setup.set(name, value);
    }

    pub fn add(&mut self, key: Key, value: f64) {
        // These tools print 0.00 for what is too small for their two decimals.
        if value > 0.0 {
            self.current.readings.push((key, value));
        }
    }

    pub fn caveat(&mut self, text: impl Into<String>) {
        self.current.caveats.insert(text.into());
    }

    pub fn leave_out(&mut self, name: &str) {
        self.current.left_out = Some(format!("`{name:.60}`"));
    }

    pub fn finish(mut self) -> Vec<Trial> {
        self.begin(None);
        self.finished
    }
}
