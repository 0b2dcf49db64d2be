//! Whether a file still asks for what was applied from it.

use std::collections::HashMap;

use crate::plan::card::CardSetting;
use crate::plan::request::Configure;
use crate::plan::setting::{Item, Setting, Stage};
use crate::plan::slot::Slot;
use crate::plan::state::AppliedFabric;

/// One way in which `file` differs from the node's record. The slots that a detour has `amended` may hold anything.
pub fn first_difference(
    applied: &AppliedFabric,
    file: &Configure,
    amended: &HashMap<Slot, &Setting>,
) -> Option<String> {
    if file.open_firewall != applied.open_firewall {
        return Some("`firewall` has changed".into());
    }
    let mut recorded: HashMap<Slot, &Setting> = applied
        .settings()
        .map(|setting| (setting.slot(), setting))
        .collect();
    for wanted in file
        .settings
        .iter()
        .filter(|wanted| follows_the_file(wanted))
    {
        let slot = wanted.slot();
        match recorded.remove(&slot) {
            // A card may lack a default.
            None if file.is_default(wanted) => {}
            None => return Some(format!("{} is new", named(wanted))),
            Some(_) if amended.contains_key(&slot) || applied.declined.contains(wanted) => {}
            Some(held) if held != wanted && !is_fitted_to_the_card(wanted) => {
                return Some(format!(
                    "{slot} is {} in it, and was {}",
                    wanted.value(),
                    held.value()
                ));
            }
            Some(_) => {}
        }
    }
    // Chaining that an earlier file had on is held off, though this one says nothing of it.
    let dropped = applied.settings().find(|held| {
        recorded.contains_key(&held.slot())
            && follows_the_file(held)
            && held.stage() != Stage::Firmware
    })?;
    Some(format!("{} is no longer in it", named(dropped)))
}

/// Neighbours and filters name the other nodes' cards, which may be away. The node adds the openings itself.
fn follows_the_file(setting: &Setting) -> bool {
    !matches!(
        setting.item,
        Item::Neighbour { .. } | Item::Filter(_) | Item::Opening(..)
    )
}

/// The record also has the card's own entries for the DSCPs that RoCE does not use.
fn is_fitted_to_the_card(setting: &Setting) -> bool {
    matches!(setting.item, Item::Card(CardSetting::Trust(_)))
}

fn named(setting: &Setting) -> String {
    match setting.item {
        Item::Rule { from, .. } if from.is_unspecified() => "`heal: nodes`".into(),
        _ => setting.slot().to_string(),
    }
}
