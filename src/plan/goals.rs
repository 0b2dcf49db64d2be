//! From goals to changes: what is unmet, in which order to do it, and how to take it back.

use std::net::Ipv4Addr;

use super::change::{Change, Found, Goal, Live};
use super::setting::{Setting, Stage};

/// What it takes to meet one goal; nothing if it is met.
pub fn change(goal: &Goal, live: &Live) -> Option<Change> {
    let found = live.get(&goal.setting().slot());
    match (goal, found.map(|found| found.setting.clone())) {
        (Goal::Absent(_), _) if found.is_some_and(Found::is_foreign_route) => None,
        (Goal::Present(to), None) => Some(Change::Add { to: to.clone() }),
        (Goal::Present(to), Some(from)) => (from != *to).then(|| Change::Alter {
            from,
            to: to.clone(),
        }),
        (Goal::Absent(_), from) => from.map(|from| Change::Remove { from }),
    }
}

/// The goals in the order of work: removals from the last stage back, then the rest from the first.
///
/// A node address that moves is removed only once it is in its new place, and its old device after that.
/// So the kernel never drops the connections' packets, nor the routes that have it as their source.
pub fn ordered(goals: &[Goal]) -> Vec<&Goal> {
    let staying = goals.iter().filter(|goal| matches!(goal, Goal::Present(_)));
    let staying: Vec<Ipv4Addr> = staying
        .filter_map(|goal| goal.setting().node_address())
        .collect();
    let after_addresses = Stage::Address as i32;
    let mut ordered: Vec<&Goal> = goals.iter().collect();
    ordered.sort_by_key(|goal| match goal {
        Goal::Present(setting) => (setting.stage() as i32, 0),
        Goal::Absent(setting)
            if setting
                .node_address()
                .is_some_and(|own| staying.contains(&own)) =>
        {
            (after_addresses, 1)
        }
        Goal::Absent(setting) if setting.stage() == Stage::NodeDevice => (after_addresses, 2),
        Goal::Absent(setting) => (-1, -(setting.stage() as i32)),
    });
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
    let split = |change| match change {
        Change::Alter { from, to }
            if !to.is_value()
                && !matches!(to.stage(), Stage::Route | Stage::NodeDevice | Stage::Router) =>
        {
            vec![Change::Remove { from }, Change::Add { to }]
        }
        other => vec![other],
    };
    let mut steps: Vec<Change> = changes.into_iter().flat_map(split).collect();
    steps.sort_by_key(|step| !matches!(step, Change::Remove { .. }));
    steps
}

/// The goals that put every slot of `goals` back as it is in `live`.
pub fn undo(goals: &[Goal], live: &Live) -> Vec<Goal> {
    let back = |goal: &Goal| match live.get(&goal.setting().slot()) {
        // It stays where it is, behind hopring's.
        Some(found) if found.is_foreign_route() && found.setting != *goal.setting() => {
            Some(Goal::Absent(goal.setting().clone()))
        }
        Some(found) => Some(Goal::Present(found.setting.clone())),
        None => (!goal.setting().is_value()).then(|| Goal::Absent(goal.setting().clone())),
    };
    goals.iter().filter_map(back).collect()
}

/// The goals that read back as met, but are not yet in effect.
pub fn pending(goals: &[Goal], live: &Live) -> Vec<Setting> {
    let waits = |goal: &&Goal| {
        live.get(&goal.setting().slot())
            .is_some_and(|f| f.pending && f.setting == *goal.setting())
    };
    goals
        .iter()
        .filter(|goal| matches!(goal, Goal::Present(_)))
        .filter(waits)
        .map(|goal| goal.setting().clone())
        .collect()
}
