//! Compares what a node should hold with what it holds, and decides what is hopring's to change.

mod amend;
mod cards;
mod edited;
mod foreign;
mod replace;
#[cfg(test)]
mod tests;
mod transition;

use std::collections::HashSet;

pub use transition::Transition;

use super::change::Live;
use super::request::{Configure, Wanted};
use super::setting::Setting;
use super::state::NodeState;

/// The settings whose slots have to be observed before [`transition()`] can be asked.
pub fn concerned(state: &NodeState, wanted: &Wanted) -> Vec<Setting> {
    let mut all: Vec<&Setting> = wanted.settings().iter().collect();
    if matches!(wanted, Wanted::Configure(_) | Wanted::Release(_)) {
        for fabric in state.fabrics_on(wanted.ports()) {
            all.extend(fabric.settings());
        }
    }
    if let Wanted::Release(request) = wanted {
        all.extend(&request.recognised);
    }
    if let Wanted::Reroute(request) = wanted {
        all.extend(&request.dormant);
    }
    // Each once, since reading a card's value is a command to its firmware.
    let mut slots = HashSet::new();
    let mut concerned = Vec::new();
    for setting in all {
        if slots.insert(setting.slot()) {
            concerned.push(setting.clone());
        }
    }
    concerned
}

/// How the node gets to what is wanted. Fabrics on other ports stay as they are.
pub fn transition(state: &NodeState, wanted: &Wanted, live: &Live) -> Transition {
    match wanted {
        Wanted::Configure(request) => replace::replace(state, request, &[], live),
        Wanted::Release(request) => {
            let nothing = Configure {
                ports: request.ports.clone(),
                ..Configure::default()
            };
            replace::replace(state, &nothing, &request.recognised, live)
        }
        Wanted::Reroute(request) => amend::reroute(state, request, live),
        Wanted::Adjust(settings) => amend::adjust(state, settings, &[], live),
    }
}
