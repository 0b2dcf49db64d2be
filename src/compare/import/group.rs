//! Sorts a file's trials by the set-up under which they ran.

use std::collections::{BTreeMap, BTreeSet};

use super::refusal::Refusal;
use super::setup::Setup;
use super::trial::{Key, Trial};
use crate::fabric::Transport;
use crate::plan::probe::subject::Metric;
use crate::record::stats::median;

const MOST_SETUPS: usize = 256;

/// The trials that ran under one set-up.
pub struct Group {
    pub tool: &'static str,
    pub transport: Option<Transport>,
    pub setup: Setup,
    pub values: BTreeMap<Key, Vec<f64>>,
    pub caveats: BTreeSet<String>,
}

/// The trials that have readings, each with its tool's name, in the order in which their set-ups first appear.
pub fn by_setup(trials: Vec<(&'static str, Trial)>) -> Result<Vec<Group>, Refusal> {
    let mut groups: Vec<Group> = Vec::new();
    for (tool, trial) in trials {
        if trial.readings.is_empty() {
            continue;
        }
        if let Some(group) = groups.iter_mut().find(|group| group.fits(tool, &trial)) {
            group.add(trial);
            continue;
        }
        if groups.len() == MOST_SETUPS {
            return Err(Refusal::TooManySetups(MOST_SETUPS));
        }
        groups.push(Group::new(tool, trial));
    }
    Ok(groups)
}

impl Group {
    fn new(tool: &'static str, first: Trial) -> Self {
        let mut group = Self {
            tool,
            transport: first.transport,
            setup: Setup::default(),
            values: BTreeMap::new(),
            caveats: BTreeSet::new(),
        };
        group.add(first);
        group
    }

    fn fits(&self, tool: &str, trial: &Trial) -> bool {
        self.tool == tool && self.transport == trial.transport && !self.setup.differs(&trial.setup)
    }

    fn add(&mut self, trial: Trial) {
        self.setup.complete(&trial.setup);
        self.caveats.extend(trial.caveats);
        for (key, value) in trial.readings {
            self.values.entry(key).or_default().push(value);
        }
    }

    /// The measurement that stands for the group: its bandwidth at the largest size, or else its first.
    pub fn headline(&self) -> Option<Key> {
        let largest = self
            .values
            .keys()
            .rfind(|(metric, ..)| *metric == Metric::Bandwidth);
        largest.or(self.values.keys().next()).copied()
    }

    /// The median of a measurement's repeats.
    pub fn figure(&self, key: Key) -> Option<f64> {
        median(self.values.get(&key)?.iter().copied())
    }
}
