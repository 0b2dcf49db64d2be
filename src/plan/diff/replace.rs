//! Replaces whatever hopring holds on some ports. `apply` replaces it with the file's settings, and `down` with none.

use std::collections::{HashMap, HashSet};

use super::transition::Transition;
use super::{cards, foreign};
use crate::plan::change::{Found, Goal, Live};
use crate::plan::request::Configure;
use crate::plan::setting::{LOOPBACK, Setting, Stage};
use crate::plan::slot::Slot;
use crate::plan::state::{AppliedFabric, Entry, NodeState, Taken};

/// `recognised` is what the file would set, for when the ports are given back and the node has lost its record.
pub fn replace(
    state: &NodeState,
    request: &Configure,
    recognised: &[Setting],
    live: &Live,
) -> Transition {
    let mut replacement = Replacement::new(state, request, live);
    let unrecorded = replacement.find_unrecorded(recognised);
    for setting in replacement.settings_to_hold() {
        replacement.hold(&setting);
    }
    replacement.release_the_rest();
    replacement.remove_unclaimed(&unrecorded);
    replacement.remove_unclaimed(&strays(request, live));
    replacement.finish(recognised, !unrecorded.is_empty())
}

/// A transition in the making. Each slot is decided once, by the first step that claims it.
struct Replacement<'a> {
    state: &'a NodeState,
    request: &'a Configure,
    live: &'a Live,
    /// The fabrics that share a port with the request.
    replaced: Vec<&'a AppliedFabric>,
    /// Their entries, in the order in which they were recorded.
    old: Vec<&'a Entry>,
    /// Those of the old entries whose slots no wanted setting has taken yet.
    unwanted: HashMap<Slot, &'a Entry>,
    /// The slots of the node's other fabrics, and those that have been decided.
    claimed: HashSet<Slot>,
    /// The new fabric's entries.
    entries: Vec<Entry>,
    /// The new fabric's defaults that the driver has declined before.
    declined: Vec<Setting>,
    next: Transition,
}

impl<'a> Replacement<'a> {
    fn new(state: &'a NodeState, request: &'a Configure, live: &'a Live) -> Self {
        let mut replaced = Vec::new();
        let mut claimed = HashSet::new();
        for fabric in &state.fabrics {
            if fabric.shares_a_port(&request.ports) {
                replaced.push(fabric);
            } else {
                claimed.extend(fabric.settings().map(Setting::slot));
            }
        }
        let old: Vec<&Entry> = replaced
            .iter()
            .flat_map(|fabric| &fabric.entries)
            .filter(|entry| !cards::is_on_a_removed_card(&entry.setting, &request.ports))
            .collect();
        let unwanted = old
            .iter()
            .map(|entry| (entry.setting.slot(), *entry))
            .collect();
        Self {
            state,
            request,
            live,
            replaced,
            old,
            unwanted,
            claimed,
            entries: Vec::new(),
            declined: Vec::new(),
            next: Transition::default(),
        }
    }

    /// The objects with hopring's mark that are where the file puts them, if the node has no record of the ports.
    fn find_unrecorded(&self, recognised: &[Setting]) -> Vec<&'a Found> {
        let mut unrecorded = Vec::new();
        if !self.replaced.is_empty() {
            return unrecorded;
        }
        for setting in self.request.settings.iter().chain(recognised) {
            let slot = setting.slot();
            if let Some(found) = self.live.get(&slot)
                && found.marked
                && !self.claimed.contains(&slot)
            {
                unrecorded.push(found);
            }
        }
        unrecorded
    }

    /// The request's settings, fitted to the node's cards.
    fn settings_to_hold(&self) -> Vec<Setting> {
        let offloading = cards::offloading_ports(self.live);
        let mut settings = Vec::new();
        for setting in &self.request.settings {
            if !setting.is_offload_copy() || offloading.contains(&setting.port) {
                settings.push(cards::with_other_dscps(setting, self.live));
            }
        }
        settings.extend(cards::unchained(&self.old, &self.request.settings));
        settings
    }

    /// Claims the setting's slot for the new fabric, and records what was there before hopring.
    fn hold(&mut self, setting: &Setting) {
        let slot = setting.slot();
        let old_entry = self.unwanted.remove(&slot);
        if !self.claimed.insert(slot.clone()) {
            self.next.conflicts.push(format!(
                "{slot} belongs to another hopring fabric here. Take that one down, or change `subnet`"
            ));
            return;
        }
        if self.was_declined(setting) {
            self.declined.push(setting.clone());
            self.go_without(setting, old_entry);
            return;
        }
        let found = self.live.get(&slot);
        if setting.is_value() && found.is_none() {
            if !self.awaits_rdma_device(setting) {
                self.go_without(setting, old_entry);
                return;
            }
            self.next.deferred.push(setting.clone());
        }
        let original = match (old_entry, found) {
            (Some(entry), _) => entry.original.clone(),
            (None, Some(found)) if !found.marked => Some(found.setting.clone()),
            (None, _) => None,
        };
        match self.goal_for(setting, original.as_ref()) {
            Ok(goal) => self.next.goals.push(Goal::Present(goal.clone())),
            Err(conflict) => self.next.conflicts.push(conflict),
        }
        self.entries.push(Entry {
            setting: setting.clone(),
            original,
        });
    }

    /// A relay's filter is offered again, as its owner may have mended what the card objected to.
    fn was_declined(&self, setting: &Setting) -> bool {
        self.request.is_default(setting)
            && !setting.is_relay_filter()
            && self
                .replaced
                .iter()
                .any(|fabric| fabric.declined.contains(setting))
    }

    fn awaits_rdma_device(&self, setting: &Setting) -> bool {
        setting.is_on_rdma_device()
            && cards::gains_rdma_device(&setting.port, &self.request.settings, self.live)
    }

    /// The old entry stays, so that its original is still known if the port offers the setting again.
    fn go_without(&mut self, setting: &Setting, old_entry: Option<&Entry>) {
        self.next
            .go_without(setting, self.request.is_default(setting));
        self.entries.extend(old_entry.cloned());
    }

    /// What the slot is to hold: the setting, or someone's object that does its job. The error is a conflict.
    fn goal_for<'s>(
        &'s self,
        setting: &'s Setting,
        original: Option<&Setting>,
    ) -> Result<&'s Setting, String> {
        // With no original, hopring made what is there, though it may be of a kind that bears no mark.
        let Some(original) = original else {
            return Ok(setting);
        };
        let Some(theirs) = foreign::object_in(setting, self.live) else {
            return Ok(setting);
        };
        if foreign::serves(theirs, setting) {
            // A goal all the same, since a reload or a network manager letting go may take it away.
            return Ok(theirs);
        }
        if setting.stage() == Stage::Address && foreign::serves(original, setting) {
            // An adopted address has lost the prefix route that its network manager gave it.
            return Ok(setting);
        }
        if foreign::gives_way(theirs, &self.request.ports) {
            return Ok(setting);
        }
        Err(foreign::in_the_way(theirs, setting))
    }

    /// Gives back each slot of the old fabrics that the new one does not want.
    fn release_the_rest(&mut self) {
        for entry in &self.old {
            let slot = entry.setting.slot();
            if !self.unwanted.contains_key(&slot) {
                continue;
            }
            match self.live.get(&slot) {
                Some(found) if entry.setting.is_value() => {
                    self.next.goals.extend(restore_value(entry, found))
                }
                Some(found) => self.next.goals.extend(remove_object(entry, found)),
                // hopring found it so, and has nothing to put back.
                None if entry.original.as_ref() == Some(&entry.setting) => {}
                // Anything else goes with its port or at the next boot; this would stay for good.
                None if entry.setting.stage() == Stage::Firmware => {
                    self.next.conflicts.push(cards::lacking(&entry.setting));
                }
                None => {}
            }
            self.claimed.insert(slot);
        }
    }

    /// Removes those of these objects that no fabric accounts for.
    fn remove_unclaimed(&mut self, objects: &[&Found]) {
        for found in objects {
            if self.claimed.insert(found.setting.slot()) {
                self.next.goals.push(Goal::Absent(found.setting.clone()));
            }
        }
    }

    fn finish(self, recognised: &[Setting], is_unrecorded: bool) -> Transition {
        let Self {
            request, mut next, ..
        } = self;
        let originals_lost =
            is_unrecorded || self.replaced.iter().any(|fabric| fabric.originals_lost);
        next.unrecorded = is_unrecorded;
        if originals_lost {
            next.unknown = left_as_set(recognised, &next.goals, self.live);
        }
        let fabric = AppliedFabric {
            ports: request.ports.clone(),
            entries: self.entries,
            declined: self.declined,
            persist: request.persist,
            detour: request.detour.clone(),
            roster: request.roster.clone(),
            open_firewall: request.open_firewall,
            taken: still_taken(&self.replaced, request),
            originals_lost,
        };
        next.state = with_fabric(self.state, fabric);
        next
    }
}

/// The goal that puts back the value that hopring replaced.
fn restore_value(entry: &Entry, found: &Found) -> Option<Goal> {
    let back = match &entry.original {
        Some(original) if *original != entry.setting => original,
        _ => &found.setting,
    };
    // Any other value is a goal even if it is right now, since a reload would reset it.
    if back.stage() == Stage::Devlink && *back == found.setting {
        return None;
    }
    Some(Goal::Present(back.clone()))
}

/// The goal that removes the object, if hopring made it.
fn remove_object(entry: &Entry, found: &Found) -> Option<Goal> {
    let is_as_made = entry.original.is_none() && found.setting == entry.setting;
    if found.marked || is_as_made {
        Some(Goal::Absent(found.setting.clone()))
    } else {
        None
    }
}

/// The objects on the request's ports that bear hopring's mark.
/// A firewall's rule for any other name counts too: after a rename, that may be the management port's.
fn strays<'a>(request: &Configure, live: &'a Live) -> Vec<&'a Found> {
    let mut strays = Vec::new();
    for found in live.values().filter(|found| found.marked) {
        let port = &found.setting.port;
        let is_on_our_port = port != LOOPBACK && request.ports.iter().any(|own| own.name == *port);
        if is_on_our_port || found.setting.stage() == Stage::Firewall {
            strays.push(found);
        }
    }
    // A plan is made twice, and must come out the same.
    strays.sort_by_cached_key(|found| found.setting.slot().to_string());
    strays
}

/// What will stay as the file sets it, though nothing says whose doing that was.
fn left_as_set(recognised: &[Setting], goals: &[Goal], live: &Live) -> Vec<Setting> {
    let mut left = Vec::new();
    for setting in recognised {
        let slot = setting.slot();
        let is_in_place = live
            .get(&slot)
            .is_some_and(|found| found.setting == *setting);
        let kept = Goal::Present(setting.clone());
        if is_in_place
            && goals
                .iter()
                .all(|goal| *goal == kept || goal.setting().slot() != slot)
        {
            left.push(setting.clone());
        }
    }
    left
}

/// A port goes back into its manager's file once hopring no longer restores it at boot.
fn still_taken(replaced: &[&AppliedFabric], request: &Configure) -> Vec<Taken> {
    if !request.persist {
        return Vec::new();
    }
    replaced
        .iter()
        .flat_map(|fabric| &fabric.taken)
        .filter(|taken| request.ports.iter().any(|port| port.mac == taken.port))
        .cloned()
        .collect()
}

/// The state with `new` in the place of the fabrics that share a port with it. A fabric that holds nothing is left out.
fn with_fabric(state: &NodeState, new: AppliedFabric) -> NodeState {
    let mut fabrics = state.fabrics.clone();
    let place = fabrics.iter().position(|old| old.shares_a_port(&new.ports));
    fabrics.retain(|old| !old.shares_a_port(&new.ports));
    if !new.entries.is_empty() {
        fabrics.insert(place.unwrap_or(fabrics.len()), new);
    }
    NodeState {
        fabrics,
        left: Vec::new(),
        changes: state.changes.clone(),
    }
}
