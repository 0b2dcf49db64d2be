//! The goals by which the service keeps one fabric.

use std::io;

use crate::node::host::Host;
use crate::node::reconcile::survey;
use crate::plan::change::{Goal, Live};
use crate::plan::goals;
use crate::plan::request::{Configure, Wanted};
use crate::plan::setting::{Setting, Stage};
use crate::plan::state::{AppliedFabric, Entry, NodeState};

pub struct Targets {
    pub goals: Vec<Goal>,
    /// What the node holds.
    pub live: Live,
    /// The openings of the firewalls that run now, which may not be those that ran at the apply.
    pub openings: Vec<Entry>,
}

impl Targets {
    /// Firmware keeps its own settings, and is never written without a controller.
    pub fn of(host: &mut Host, state: &NodeState, fabric: &AppliedFabric) -> io::Result<Self> {
        let mut fabric = fabric.clone();
        fabric.entries.retain(|entry| {
            entry.setting.stage() != Stage::Firmware && !fabric.declined.contains(&entry.setting)
        });
        let wanted = Wanted::Configure(Configure {
            ports: fabric.ports.clone(),
            settings: fabric
                .settings()
                .filter(|setting| setting.stage() != Stage::Firewall)
                .cloned()
                .collect(),
            open_firewall: fabric.open_firewall,
            ..Configure::default()
        });
        // This fabric goes last, where the transition leaves it.
        let mut fabrics = state.fabrics.clone();
        fabrics.retain(|other| !other.shares_a_port(&fabric.ports));
        fabrics.push(fabric);
        let state = NodeState {
            fabrics,
            ..NodeState::default()
        };
        let (mut next, live) = survey::compare(host, &state, &wanted)?;

        let mut goals = next.goals;
        // With RoCE enabled and no RDMA device, its driver is late or missing. Reloading would only take TCP down too.
        goals.retain(|goal| !is_roce_enabled(goal.setting(), &live));
        // A value that cannot be read yet, such as one of an RDMA device that is still to come, is tried all the same.
        for setting in wanted.settings() {
            if setting.is_value()
                && !live.contains_key(&setting.slot())
                && !next.deferred.contains(setting)
            {
                goals.push(Goal::Present(setting.clone()));
            }
        }
        let mut openings = next.state.fabrics.pop().unwrap_or_default().entries;
        openings.retain(|entry| entry.setting.stage() == Stage::Firewall);
        Ok(Self {
            goals,
            live,
            openings,
        })
    }
}

/// Whether the goal wants a setting that is not in place.
pub fn is_missing(goal: &Goal, live: &Live) -> bool {
    goal.is_present() && goals::change(goal, live).is_some()
}

fn is_roce_enabled(setting: &Setting, live: &Live) -> bool {
    setting.is_enable_roce()
        && live
            .get(&setting.slot())
            .is_some_and(|found| found.setting == *setting)
}
