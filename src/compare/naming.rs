//! Calls each side by what it is, and each machine by one name on all sides.

use std::collections::BTreeMap;

use super::Contender;
use super::series::ordered;
use crate::record::run::{NodeRecord, Run};

/// Gives each side the shortest title that tells it from the others.
pub fn entitle(sides: &mut [Contender]) {
    let choices: Vec<[String; 3]> = sides.iter().map(titles).collect();
    for (side, own) in sides.iter_mut().zip(&choices) {
        side.title = first_unique(own, &choices).clone();
    }
}

fn first_unique<'a>(own: &'a [String; 3], all: &[[String; 3]]) -> &'a String {
    for (at, title) in own.iter().enumerate() {
        if all.iter().filter(|other| other[at] == *title).count() == 1 {
            return title;
        }
    }
    &own[2]
}

fn titles(side: &Contender) -> [String; 3] {
    let what = match side.layout {
        Some(layout) => format!("the {layout}"),
        None => side.tool.into(),
    };
    let plain = match side.transport {
        Some(transport) => format!("{what} over {transport}"),
        None => what,
    };
    let by_file = format!("{plain} ({})", side.name);
    let by_order = match side.job.as_ref().and_then(|job| job.setup.as_ref()) {
        Some(setup) => format!("{plain} in the order {}", setup.nodes.join(",")),
        None => by_file.clone(),
    };
    [plain, by_order, by_file]
}

/// Has every side call a machine what the first run that has it does. A file may have renamed its nodes.
pub fn match_nodes(sides: &mut [Contender]) {
    let mut known: Vec<NodeRecord> = Vec::new();
    for side in sides {
        let Some(run) = &side.run else {
            continue;
        };
        side.aliases = aliases(run, &known);
        for node in &run.evidence.environment {
            let mut node = node.clone();
            node.name = side.aliases[&node.name].clone();
            known.push(node);
        }
        let of_mpi = side.mpi.iter_mut().flat_map(|it| &mut it.series);
        for series in side.series.iter_mut().chain(of_mpi) {
            if let Some([a, b]) = &series.pair
                && let Some((a, b)) = side.aliases.get(a).zip(side.aliases.get(b))
            {
                series.pair = Some(ordered(a, b));
            }
        }
    }
}

/// The name for each of a run's nodes. They keep their own if two would get the same.
fn aliases(run: &Run, known: &[NodeRecord]) -> BTreeMap<String, String> {
    let mut aliases = BTreeMap::new();
    for node in &run.evidence.environment {
        let twin = known.iter().find(|other| is_one_machine(node, other));
        let alias = &twin.unwrap_or(node).name;
        if aliases.values().any(|taken| taken == alias) {
            return self::aliases(run, &[]);
        }
        aliases.insert(node.name.clone(), alias.clone());
    }
    aliases
}

/// Its links' addresses outlast a change of its host name, and any cabling.
fn is_one_machine(a: &NodeRecord, b: &NodeRecord) -> bool {
    let mut macs = a.ports.iter().filter_map(|port| port.facts.link.mac);
    macs.any(|mac| b.facts.links.iter().any(|link| link.mac == Some(mac)))
}
