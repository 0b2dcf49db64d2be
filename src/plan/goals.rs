//! From goals to changes: what is unmet, in which order to do it, and how to take it back.

use super::change::{Change, Goal, Live};
use super::setting::{Setting, Stage};

/// What it takes to meet one goal; nothing if it is met.
pub fn change(goal: &Goal, live: &Live) -> Option<Change> {
    match (goal, live.get(&goal.setting().slot()).map(|found| found.setting.clone())) {
        (Goal::Present(to), None) => Some(Change::Add { to: to.clone() }),
        (Goal::Present(to), Some(from)) => (from != *to).then(|| Change::Alter { from, to: to.clone() }),
        (Goal::Absent(_), from) => from.map(|from| Change::Remove { from }),
    }
}

/// The goals in the order of work: removals from the last stage back, then the rest from the first.
pub fn ordered(goals: &[Goal]) -> Vec<&Goal> {
    let (mut absent, mut present): (Vec<&Goal>, Vec<&Goal>) = goals.iter().partition(|g| matches!(g, Goal::Absent(_)));
    absent.sort_by_key(|goal| std::cmp::Reverse(goal.setting().stage()));
    present.sort_by_key(|goal| goal.setting().stage());
    absent.extend(present);
    absent
}

pub fn changes(goals: &[Goal], live: &Live) -> Vec<Change> {
    ordered(goals).into_iter().filter_map(|goal| change(goal, live)).collect()
}

/// The changes as the kernel takes them. An object that cannot be altered in place is removed and
/// added anew, with all removals first: it refuses a filter whose match another still has.
pub fn steps(changes: Vec<Change>) -> Vec<Change> {
    let split = |change| match change {
        Change::Alter { from, to } if !to.is_value() && to.stage() != Stage::Route => {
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
        Some(found) => Some(Goal::Present(found.setting.clone())),
        None => (!goal.setting().is_value()).then(|| Goal::Absent(goal.setting().clone())),
    };
    goals.iter().filter_map(back).collect()
}

/// The goals that read back as met, but are not yet in effect.
pub fn pending(goals: &[Goal], live: &Live) -> Vec<Setting> {
    let waits =
        |goal: &&Goal| live.get(&goal.setting().slot()).is_some_and(|f| f.pending && f.setting == *goal.setting());
    goals
        .iter()
        .filter(|goal| matches!(goal, Goal::Present(_)))
        .filter(waits)
        .map(|goal| goal.setting().clone())
        .collect()
}
