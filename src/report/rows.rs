//! How sections choose, group and name their rows.

use std::collections::BTreeSet;

use crate::fabric::{Hops, Rail};
use crate::record::run::Run;

const MOST_HOP_COUNTS: usize = 16;

pub fn has_rails(run: &Run) -> bool {
    run.evidence.topology.rails().count() > 1
}

/// ` rail 1`, or nothing where there is only one.
pub fn rail_suffix(run: &Run, rail: Rail) -> String {
    if has_rails(run) {
        format!(" rail {rail}")
    } else {
        String::new()
    }
}

/// The hop counts worth a row: all of a few; of many, the powers of two and the longest.
pub fn shown_hops(counts: impl IntoIterator<Item = Hops>) -> BTreeSet<Hops> {
    let mut counts: BTreeSet<Hops> = counts.into_iter().collect();
    if counts.len() > MOST_HOP_COUNTS {
        let longest = counts.last().copied();
        counts.retain(|&hops| hops.is_power_of_two() || Some(hops) == longest);
    }
    counts
}

/// The values that share each key, with the keys in the order in which they first occur.
pub fn grouped<K: Clone + Eq + std::hash::Hash, V>(
    items: impl IntoIterator<Item = (K, V)>,
) -> Vec<(K, Vec<V>)> {
    let mut positions = std::collections::HashMap::new();
    let mut groups: Vec<(K, Vec<V>)> = Vec::new();
    for (key, value) in items {
        let position = *positions.entry(key.clone()).or_insert(groups.len());
        if position == groups.len() {
            groups.push((key, Vec::new()));
        }
        groups[position].1.push(value);
    }
    groups
}
