//! Words for what a reader should know when a file holds several set-ups, or a measurement several times.

use std::collections::{BTreeMap, BTreeSet};

use super::group::Group;
use super::trial::Key;
use crate::plan::probe::subject::Metric;
use crate::units::{bytes, count, gbps, list};

const MOST_LISTED: usize = 8;

/// Lists the set-ups, and says which of them the figures come from.
pub fn several_setups(groups: &[Group], first: &Group) -> String {
    let mut described = Vec::new();
    for (at, group) in groups.iter().enumerate() {
        described.push(format!(":{} ({})", at + 1, describe(groups, group)));
    }
    let mut text = format!(
        "holds {}, which are not merged: {}. Each figure comes from the first{} that has it. To pick one, add its \
         number to the file's name, as in FILE:2",
        count(groups.len(), "set-up"),
        list(&described, MOST_LISTED),
        kind(groups, first),
    );
    if let Some(sum) = sum_over_devices(groups, first) {
        text += &format!(
            ". If they are separate tests that ran at once, they carried {} together",
            gbps(sum)
        );
    }
    text
}

/// Tells one set-up from the others, by its differences and by one of its figures.
fn describe(groups: &[Group], group: &Group) -> String {
    let mut parts = Vec::new();
    if groups.iter().any(|other| other.tool != group.tool) {
        parts.push(group.tool.to_owned());
    } else if let Some(transport) = group.transport
        && groups
            .iter()
            .any(|other| other.transport != group.transport)
    {
        parts.push(transport.to_string());
    }
    parts.extend(group.setup.describe(|name| {
        groups
            .iter()
            .any(|other| other.setup.differs_in(&group.setup, name))
    }));
    if let Some(key @ (metric, _, size)) = group.headline()
        && let Some(figure) = group.figure(key)
    {
        parts.push(format!(
            "{} at {}",
            metric.quantity().show(figure),
            bytes(size)
        ));
    }
    parts.join(", ")
}

/// ` from perftest` or ` over RDMA`, where the file has other kinds of set-up too.
fn kind(groups: &[Group], first: &Group) -> String {
    if groups.iter().any(|group| group.tool != first.tool) {
        return format!(" from {}", first.tool);
    }
    if let Some(transport) = first.transport
        && groups
            .iter()
            .any(|group| group.transport != first.transport)
    {
        return format!(" over {transport}");
    }
    String::new()
}

/// The sum of the set-ups' bandwidths, if each is that of another device or client.
fn sum_over_devices(groups: &[Group], first: &Group) -> Option<f64> {
    let key @ (Metric::Bandwidth | Metric::TwoWayBandwidth, ..) = first.headline()? else {
        return None;
    };
    let mut devices = BTreeSet::new();
    let mut sum = 0.0;
    for group in groups {
        let marks = ["device", "addresses", "title"].map(|name| group.setup.get(name));
        if marks.iter().all(Option::is_none) {
            return None;
        }
        let is_new = devices.insert(marks);
        if !is_new {
            return None;
        }
        sum += group.figure(key)?;
    }
    Some(sum)
}

/// Names the measurement whose repeats differ most, if any differ.
pub fn repeated(values: &BTreeMap<Key, &[f64]>) -> Option<String> {
    let (&(metric, _, size), repeats) = values
        .iter()
        .filter(|(_, repeats)| spread(repeats) > 1.0)
        .max_by(|(_, a), (_, b)| spread(a).total_cmp(&spread(b)))?;
    let (least, most) = range(repeats);
    Some(format!(
        "has {} results at {}, from {} to {}, and their median is used. If they come from different \
         set-ups, give each its own file",
        repeats.len(),
        bytes(size),
        metric.quantity().show(least),
        metric.quantity().show(most),
    ))
}

fn range(values: &[f64]) -> (f64, f64) {
    let least = values.iter().copied().fold(f64::MAX, f64::min);
    let most = values.iter().copied().fold(0.0, f64::max);
    (least, most)
}

fn spread(values: &[f64]) -> f64 {
    let (least, most) = range(values);
    most / least
}
