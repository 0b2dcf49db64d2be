//! Makes one side out of a file's trials. Figures from different set-ups are never averaged.

use std::collections::{BTreeMap, BTreeSet};

use super::caveats::{repeated, several_setups};
use super::group::{self, Group};
use super::refusal::Refusal;
use super::trial::{Key, Trial};
use crate::compare::series::Series;
use crate::fabric::Transport;
use crate::plan::probe::subject::Verb;
use crate::record::stats::median;
use crate::units::list;

/// What the suffixes of a file's name ask for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Choice {
    /// The TCP figures, or the user's word that figures of an unknown transport are TCP's.
    pub tcp: bool,
    /// Only this set-up, counted from 1.
    pub setup: Option<usize>,
}

#[derive(Debug, PartialEq)]
pub struct Import {
    pub tool: &'static str,
    /// The transport, if the output names it.
    pub transport: Option<Transport>,
    /// The conditions that all the figures share, such as `device mlx5_0`.
    pub setup: Vec<String>,
    pub series: Vec<Series>,
    /// A warning's code, and the rest of a sentence that starts with the file's name.
    pub caveats: Vec<(&'static str, String)>,
}

pub fn select(trials: Vec<(&'static str, Trial)>, choice: Choice) -> Result<Import, Refusal> {
    let left_out = left_out(&trials);
    let groups = group::by_setup(trials)?;
    if groups.is_empty() {
        return Err(Refusal::NoCounterpart(left_out));
    }
    let chosen = chosen(&groups, choice)?;
    let mut values = BTreeMap::new();
    let mut used: Vec<&Group> = Vec::new();
    for group in chosen {
        if group.values.keys().any(|key| !values.contains_key(key)) {
            used.push(group);
        }
        for (key, repeats) in &group.values {
            values.entry(*key).or_insert(repeats.as_slice());
        }
    }

    let mut caveats = Vec::new();
    if groups.len() > 1 && choice.setup.is_none() {
        caveats.push(("several-setups", several_setups(&groups, used[0])));
    }
    if let Some(text) = repeated(&values) {
        caveats.push(("repeated", text));
    }
    if !left_out.is_empty() {
        caveats.push((
            "left-out",
            format!(
                "also holds {}, which hopring has no counterpart to",
                list(&left_out, 4)
            ),
        ));
    }
    let own: BTreeSet<&String> = used.iter().flat_map(|group| &group.caveats).collect();
    caveats.extend(own.into_iter().map(|text| ("imported", text.clone())));

    let first = used[0];
    Ok(Import {
        tool: first.tool,
        transport: if choice.tcp {
            Some(Transport::Tcp)
        } else {
            first.transport
        },
        setup: first.setup.describe(|name| {
            used.iter()
                .all(|group| !group.setup.differs_in(&first.setup, name))
        }),
        series: series(&values, choice),
        caveats,
    })
}

/// The names of the tests that hopring has no counterpart to.
fn left_out(trials: &[(&str, Trial)]) -> Vec<String> {
    let names: BTreeSet<&String> = trials
        .iter()
        .filter_map(|(_, trial)| trial.left_out.as_ref())
        .collect();
    names.into_iter().cloned().collect()
}

fn series(values: &BTreeMap<Key, &[f64]>, choice: Choice) -> Vec<Series> {
    let mut series = Vec::new();
    for (&(metric, verb, bytes), repeats) in values {
        // Repeats make one round, since they may be the two ends' reports of one test.
        let Some(round) = median(repeats.iter().copied()) else {
            continue;
        };
        series.push(Series {
            metric,
            verb: if choice.tcp { Some(Verb::Tcp) } else { verb },
            bytes,
            rail: Default::default(),
            pair: None,
            rounds: vec![round],
        });
    }
    series
}

/// The groups of one tool and transport. As in a run file, RDMA goes first unless TCP is asked for.
fn chosen(groups: &[Group], choice: Choice) -> Result<Vec<&Group>, Refusal> {
    let offered = match choice.setup {
        None => groups,
        Some(wanted) => {
            let group = wanted.checked_sub(1).and_then(|at| groups.get(at));
            std::slice::from_ref(group.ok_or(Refusal::NoSuchSetup {
                wanted,
                found: groups.len(),
            })?)
        }
    };
    let first = if choice.tcp {
        first_over(offered, Some(Transport::Tcp))
            .or(first_over(offered, None))
            .ok_or(Refusal::NotTcp(offered[0].tool))?
    } else {
        first_over(offered, Some(Transport::Rdma)).unwrap_or(&offered[0])
    };
    Ok(offered
        .iter()
        .filter(|group| group.tool == first.tool && group.transport == first.transport)
        .collect())
}

fn first_over(groups: &[Group], transport: Option<Transport>) -> Option<&Group> {
    groups.iter().find(|group| group.transport == transport)
}
