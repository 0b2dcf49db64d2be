//! The outcome of a diff.

use super::cards;
use crate::plan::change::{Goal, Live};
use crate::plan::request::Wanted;
use crate::plan::setting::Setting;
use crate::plan::state::NodeState;

/// How a node gets from its present state to a wanted one.
#[derive(Debug, Default)]
pub struct Transition {
    pub goals: Vec<Goal>,
    /// What the node remembers afterwards.
    pub state: NodeState,
    pub conflicts: Vec<String>,
    pub not_applied: Vec<Setting>,
    /// Values of an RDMA device that the goals will make. They cannot be read until it is there.
    pub deferred: Vec<Setting>,
    /// Objects with hopring's mark are where the file puts them, and the node has no record of the ports.
    pub unrecorded: bool,
    /// What is left when the ports are given back, for lack of a record of what it replaced.
    pub unknown: Vec<Setting>,
}

impl Transition {
    /// Records what the deferred values replace, once `live` has been read with their devices there.
    pub fn resolve_deferred(&mut self, wanted: &Wanted, live: &Live) {
        for setting in std::mem::take(&mut self.deferred) {
            match live.get(&setting.slot()) {
                Some(found) => self.record_original(&setting, &found.setting),
                None => {
                    self.forget(&setting);
                    self.go_without(&setting, wanted.is_default(&setting));
                }
            }
        }
    }

    /// An original from an earlier apply stays.
    fn record_original(&mut self, setting: &Setting, original: &Setting) {
        for fabric in &mut self.state.fabrics {
            for entry in &mut fabric.entries {
                if entry.setting == *setting && entry.original.is_none() {
                    entry.original = Some(original.clone());
                }
            }
        }
    }

    /// Drops the setting's goal, and its entry unless that has an original to put back.
    fn forget(&mut self, setting: &Setting) {
        self.goals.retain(|goal| goal.setting() != setting);
        for fabric in &mut self.state.fabrics {
            fabric
                .entries
                .retain(|entry| entry.setting != *setting || entry.original.is_some());
        }
    }

    /// A setting that the port lacks is a conflict only if the file asked for it.
    pub(super) fn go_without(&mut self, setting: &Setting, is_default: bool) {
        if is_default {
            self.not_applied.push(setting.clone());
        } else {
            self.conflicts.push(cards::lacking(setting));
        }
    }
}
