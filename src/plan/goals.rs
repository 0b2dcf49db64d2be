//! From goals to changes: what is unmet, in which order to do it, and how to take it back.

use std::cmp::Reverse;
use std::net::Ipv4Addr;

use super::change::{Change, Goal, Live};
use super::setting::{Setting, Stage};

/// What it takes to meet one goal; nothing if it is met.
pub fn change(goal: &Goal, live: &Live) -> Option<Change> {
    match (goal, live.get(&goal.setting().slot())) {
        (Goal::Present(to), None) => Some(Change::Add { to: to.clone() }),
        (Goal::Present(to), Some(found)) if found.setting == *to => None,
        (Goal::Present(to), Some(found)) => Some(Change::Alter {
            from: found.setting.clone(),
            to: to.clone(),
        }),
        (Goal::Absent(_), None) => None,
        (Goal::Absent(_), Some(found)) if found.is_foreign_route() => None,
        (Goal::Absent(_), Some(found)) => Some(Change::Remove {
            from: found.setting.clone(),
        }),
    }
}

/// A goal's place in the order of work.
///
/// A node address that moves is removed only once it is in its new place, and its old device after that.
/// So the kernel never drops the connections' packets, nor the routes that have it as their source.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Remove(Reverse<Stage>),
    MakeThroughAddresses(Stage),
    RemoveMovedAddress,
    RemoveNodeDevice,
    MakeTheRest(Stage),
}

impl Turn {
    /// `staying` are the node addresses that some goal wants.
    fn of(goal: &Goal, staying: &[Ipv4Addr]) -> Self {
        let setting = goal.setting();
        let stage = setting.stage();
        let has_moved = setting
            .host_address()
            .is_some_and(|own| staying.contains(&own));
        match goal {
            Goal::Present(_) if stage <= Stage::Address => Self::MakeThroughAddresses(stage),
            Goal::Present(_) => Self::MakeTheRest(stage),
            Goal::Absent(_) if has_moved => Self::RemoveMovedAddress,
            Goal::Absent(_) if stage == Stage::NodeDevice => Self::RemoveNodeDevice,
            Goal::Absent(_) => Self::Remove(Reverse(stage)),
        }
    }
}

/// The goals in the order of work: removals from the last stage back, then the rest from the first.
pub fn ordered(goals: &[Goal]) -> Vec<&Goal> {
    let staying: Vec<Ipv4Addr> = goals
        .iter()
        .filter(|goal| goal.is_present())
        .filter_map(|goal| goal.setting().host_address())
        .collect();
    let mut ordered: Vec<&Goal> = goals.iter().collect();
    ordered.sort_by_key(|goal| Turn::of(goal, &staying));
    ordered
}

pub fn changes(goals: &[Goal], live: &Live) -> Vec<Change> {
    ordered(goals)
        .into_iter()
        .filter_map(|goal| change(goal, live))
        .collect()
}

/// The changes as the kernel takes them. An object that cannot be altered in place is removed and
/// added anew, with all removals first: it refuses a filter whose match another still has.
pub fn steps(changes: Vec<Change>) -> Vec<Change> {
    let mut removals = Vec::new();
    let mut rest = Vec::new();
    for change in changes {
        match change {
            Change::Alter { from, to } if !can_be_altered(&to) => {
                removals.push(Change::Remove { from });
                rest.push(Change::Add { to });
            }
            Change::Remove { .. } => removals.push(change),
            Change::Add { .. } | Change::Alter { .. } => rest.push(change),
        }
    }
    removals.extend(rest);
    removals
}

fn can_be_altered(setting: &Setting) -> bool {
    setting.is_value()
        || matches!(
            setting.stage(),
            Stage::Route | Stage::NodeDevice | Stage::Router
        )
}

/// The goals that put every slot of `goals` back as it is in `live`.
pub fn undo(goals: &[Goal], live: &Live) -> Vec<Goal> {
    let mut undo = Vec::new();
    for setting in goals.iter().map(Goal::setting) {
        match live.get(&setting.slot()) {
            // It stays where it is, behind hopring's.
            Some(found) if found.is_foreign_route() && found.setting != *setting => {
                undo.push(Goal::Absent(setting.clone()));
            }
            Some(found) => undo.push(Goal::Present(found.setting.clone())),
            // A value that could not be read has nothing to go back to.
            None if setting.is_value() => {}
            None => undo.push(Goal::Absent(setting.clone())),
        }
    }
    undo
}

/// The goals that read back as met, but are not yet in effect.
pub fn pending(goals: &[Goal], live: &Live) -> Vec<Setting> {
    let mut pending = Vec::new();
    for goal in goals {
        if let Goal::Present(setting) = goal
            && let Some(found) = live.get(&setting.slot())
            && found.pending
            && found.setting == *setting
        {
            pending.push(setting.clone());
        }
    }
    pending
}
