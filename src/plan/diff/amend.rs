//! Changes a few settings, and leaves all else that hopring holds.

use std::collections::HashMap;

use super::transition::Transition;
use super::{edited, foreign};
use crate::plan::change::{Goal, Live};
use crate::plan::port_id::PortId;
use crate::plan::request::Reroute;
use crate::plan::setting::Setting;
use crate::plan::slot::Slot;
use crate::plan::state::NodeState;

/// Makes the settings, and records them in the slots that the fabric has. Each slot keeps its original.
pub fn reroute(state: &NodeState, request: &Reroute, live: &Live) -> Transition {
    let mut next = adjust(state, &request.settings, &request.ports, live);
    let amended: HashMap<Slot, &Setting> = request
        .settings
        .iter()
        .chain(&request.dormant)
        .map(|setting| (setting.slot(), setting))
        .collect();
    next.goals
        .extend(request.dormant.iter().cloned().map(Goal::Absent));
    for fabric in state.fabrics_on(&request.ports) {
        if let Some(file) = &request.file
            && let Some(difference) = edited::first_difference(fabric, file, &amended)
        {
            next.conflicts.push(format!(
                "the file is not what was applied: {difference}. Run hopring apply, or give the file as it was."
            ));
        }
    }
    for fabric in next.state.fabrics_on_mut(&request.ports) {
        fabric.detour.clone_from(&request.detour);
        for entry in &mut fabric.entries {
            if let Some(setting) = amended.get(&entry.setting.slot()) {
                entry.setting.clone_from(setting);
            }
        }
    }
    next
}

/// Makes the settings, and records nothing. `ports` are the fabric's own, if there is one.
pub fn adjust(
    state: &NodeState,
    settings: &[Setting],
    ports: &[PortId],
    live: &Live,
) -> Transition {
    let mut next = Transition {
        state: state.clone(),
        ..Transition::default()
    };
    for setting in settings {
        match foreign::object_in(setting, live) {
            Some(theirs) if foreign::serves(theirs, setting) => {}
            Some(theirs) if !foreign::gives_way(theirs, ports) => {
                next.conflicts.push(foreign::in_the_way(theirs, setting));
            }
            _ => next.goals.push(Goal::Present(setting.clone())),
        }
    }
    next
}
