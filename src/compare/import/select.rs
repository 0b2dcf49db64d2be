//! Makes one side out of a file's trials. Figures from different set-ups are never averaged.

use std::collections::{BTreeMap, BTreeSet};

use super::refusal::Refusal;
use super::setup::Setup;
use super::trial::{Key, Trial};
use crate::compare::series::Series;
use crate::fabric::Transport;
use crate::plan::probe::subject::{Metric, Verb};
use crate::record::stats::median;
use crate::units::{bytes, count, gbps, list};

const MOST_SETUPS: usize = 256;
const MOST_LISTED: usize = 8;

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
    /// `None` where the output does not say.
    pub transport: Option<Transport>,
    /// The conditions that all the figures share, such as `device mlx5_0`.
    pub setup: Vec<String>,
    pub series: Vec<Series>,
    /// A warning's code, and the rest of a sentence that starts with the file's name.
    pub caveats: Vec<(&'static str, String)>,
}

/// The trials that ran under one set-up.
struct Group {
    tool: &'static str,
    transport: Option<Transport>,
    setup: Setup,
    values: BTreeMap<Key, Vec<f64>>,
    caveats: BTreeSet<String>,
}

pub fn select(trials: Vec<(&'static str, Trial)>, choice: Choice) -> Result<Import, Refusal> {
    let left_out = Vec::from_iter(BTreeSet::from_iter(
        trials
            .iter()
            .filter_map(|(_, trial)| trial.left_out.clone()),
    ));
    let groups = groups(trials)?;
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
        caveats.push(("several-setups", several(&groups, used[0])));
    }
    caveats.extend(repeated(&values).map(|text| ("repeated", text)));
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
    let series = values
        .into_iter()
        .filter_map(|((metric, verb, bytes), repeats)| {
            let verb = if choice.tcp { Some(Verb::Tcp) } else { verb };
            // Repeats make one round, since they may be the two ends' reports of one test.
            let rounds = vec![median(repeats.iter().copied())?];
            Some(Series {
                metric,
                verb,
                bytes,
                rail: Default::default(),
                pair: None,
                rounds,
            })
        });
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
        series: series.collect(),
        caveats,
    })
}

fn groups(trials: Vec<(&'static str, Trial)>) -> Result<Vec<Group>, Refusal> {
    let mut groups: Vec<Group> = Vec::new();
    for (tool, trial) in trials
        .into_iter()
        .filter(|(_, trial)| !trial.readings.is_empty())
    {
        let Trial {
            transport,
            setup,
            readings,
            caveats,
            ..
        } = trial;
        let fits = |group: &Group| {
            group.tool == tool && group.transport == transport && !group.setup.differs(&setup)
        };
        let at = groups.iter().position(fits).unwrap_or(groups.len());
        if at == MOST_SETUPS {
            return Err(Refusal::TooManySetups(MOST_SETUPS));
        }
        if at == groups.len() {
            let setup = Setup::default();
            groups.push(Group {
                tool,
                transport,
                setup,
                values: BTreeMap::new(),
                caveats: BTreeSet::new(),
            });
        }
        let group = &mut groups[at];
        group.setup.complete(&setup);
        group.caveats.extend(caveats);
        readings
            .into_iter()
            .for_each(|(key, value)| group.values.entry(key).or_default().push(value));
    }
    Ok(groups)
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
    let over = |transport| offered.iter().find(|group| group.transport == transport);
    let first = match choice.tcp {
        true => over(Some(Transport::Tcp))
            .or(over(None))
            .ok_or(Refusal::NotTcp(offered[0].tool))?,
        false => over(Some(Transport::Rdma)).unwrap_or(&offered[0]),
    };
    Ok(offered
        .iter()
        .filter(|group| group.tool == first.tool && group.transport == first.transport)
        .collect())
}

/// Tells the set-ups apart, each by its differences and by one of its figures.
fn several(groups: &[Group], first: &Group) -> String {
    let headline = |group: &Group| {
        let largest = group
            .values
            .keys()
            .rfind(|(metric, ..)| *metric == Metric::Bandwidth);
        largest.or(group.values.keys().next()).copied()
    };
    let figure = |group: &Group, key: Key| median(group.values.get(&key)?.iter().copied());
    let describe = |(at, group): (usize, &Group)| {
        let mut parts = Vec::new();
        if groups.iter().any(|other| other.tool != group.tool) {
            parts.push(group.tool.to_owned());
        } else if groups
            .iter()
            .any(|other| other.transport != group.transport)
        {
            parts.extend(group.transport.map(|transport| transport.to_string()));
        }
        let differs = |name: &str| {
            groups
                .iter()
                .any(|other| other.setup.differs_in(&group.setup, name))
        };
        parts.extend(group.setup.describe(differs));
        let shown = |key: Key| {
            Some(format!(
                "{} at {}",
                key.0.quantity().show(figure(group, key)?),
                bytes(key.2)
            ))
        };
        parts.extend(headline(group).and_then(shown));
        format!(":{} ({})", at + 1, parts.join(", "))
    };
    let described: Vec<String> = groups.iter().enumerate().map(describe).collect();
    let mut text = format!(
        "holds {}, which are not merged: {}. Each figure comes from the first{} that has it. To pick one, add its \
         number to the file's name, as in FILE:2",
        count(groups.len(), "set-up"),
        list(&described, MOST_LISTED),
        kind(groups, first),
    );
    let devices: Option<BTreeSet<&str>> = groups
        .iter()
        .map(|group| group.setup.get("device"))
        .collect();
    let one_for_each_device = devices.is_some_and(|devices| devices.len() == groups.len());
    if one_for_each_device
        && let Some(key @ (Metric::Bandwidth | Metric::TwoWayBandwidth, ..)) = headline(first)
        && let Some(sum) = groups
            .iter()
            .map(|group| figure(group, key))
            .sum::<Option<f64>>()
    {
        text += &format!(
            ". If they are separate tests that ran at once, the devices carried {} together",
            gbps(sum)
        );
    }
    text
}

/// ` from perftest` or ` over RDMA`, where the file has other kinds of set-up too.
fn kind(groups: &[Group], first: &Group) -> String {
    match first.transport {
        _ if groups.iter().any(|group| group.tool != first.tool) => format!(" from {}", first.tool),
        Some(transport)
            if groups
                .iter()
                .any(|group| group.transport != first.transport) =>
        {
            format!(" over {transport}")
        }
        _ => String::new(),
    }
}

/// Names the measurement whose repeats differ most, if any differ.
fn repeated(values: &BTreeMap<Key, &[f64]>) -> Option<String> {
    let ranges = values.iter().map(|(key, repeats)| {
        let least = repeats.iter().copied().fold(f64::MAX, f64::min);
        let most = repeats.iter().copied().fold(0.0, f64::max);
        (key, repeats.len(), [least, most])
    });
    let spread = |[least, most]: [f64; 2]| most / least;
    let differing = ranges.filter(|(_, _, range)| spread(*range) > 1.0);
    let (&(metric, _, size), times, range) =
        differing.max_by(|a, b| spread(a.2).total_cmp(&spread(b.2)))?;
    let [least, most] = range.map(|value| metric.quantity().show(value));
    Some(format!(
        "has {times} results at {}, from {least} to {most}, and their median is used. If they come from different \
         set-ups, give each its own file",
        bytes(size)
    ))
}
