//! Compares what a node should hold with what it holds, and decides what is hopring's to change.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::card::{CHAINING, CardSetting, KnobFile};
use super::change::{Found, Goal, Live};
use super::port_id::{PortId, pci_slot};
use super::setting::{FILTER_PRIORITIES, Item, LOOPBACK, Setting, Stage};
use super::slot::Slot;
use super::state::{AppliedFabric, Entry, NodeState, Taken, Wanted};

/// How a node gets from its present state to a wanted one.
#[derive(Debug, Default)]
pub struct Transition {
    pub goals: Vec<Goal>,
    /// What the node remembers afterwards.
    pub state: NodeState,
    pub conflicts: Vec<String>,
    pub not_applied: Vec<Setting>,
    /// Values of an RDMA device that the goals will make. They cannot be read until it is there.
    pub deferred: Vec<Setting>,
    /// Objects with hopring's mark are where the file puts them, and the node has no record of the ports.
    pub unrecorded: bool,
    /// What is left when the ports are given back, for lack of a record of what it replaced.
    pub unknown: Vec<Setting>,
}

impl Transition {
    /// Records what the deferred values replace, once `live` has been read with their devices there.
    pub fn resolve_deferred(&mut self, wanted: &Wanted, live: &Live) {
        for setting in std::mem::take(&mut self.deferred) {
            let found = live.get(&setting.slot()).map(|found| found.setting.clone());
            for fabric in &mut self.state.fabrics {
                let is_new = |entry: &Entry| entry.setting == setting && entry.original.is_none();
                fabric
                    .entries
                    .iter_mut()
                    .filter(|entry| is_new(entry))
                    .for_each(|entry| entry.original = found.clone());
                fabric.entries.retain(|entry| !is_new(entry));
            }
            if found.is_none() {
                self.goals.retain(|goal| *goal.setting() != setting);
                self.go_without(&setting, wanted);
            }
        }
    }

    /// A setting that the port lacks is a conflict only if the file asked for it.
    fn go_without(&mut self, setting: &Setting, wanted: &Wanted) {
        if wanted.defaults.contains(&setting.slot()) {
            self.not_applied.push(setting.clone());
        } else {
            self.conflicts.push(lacking(setting));
        }
    }
}

/// The settings whose slots have to be observed before [`transition`] can be asked.
pub fn concerned(state: &NodeState, wanted: &Wanted) -> Vec<Setting> {
    let replaced = state
        .fabrics
        .iter()
        .filter(|fabric| !wanted.amend && fabric.shares_a_port(&wanted.ports));
    let held = replaced
        .flat_map(|fabric| &fabric.entries)
        .map(|entry| &entry.setting);
    // Each once, since reading a card's value is a command to its firmware.
    let mut slots = HashSet::new();
    let all = wanted.settings.iter().chain(held).chain(&wanted.recognised);
    all.filter(|setting| slots.insert(setting.slot()))
        .cloned()
        .collect()
}

/// Replaces whatever hopring holds on the wanted ports. Fabrics on other ports stay as they are.
pub fn transition(state: &NodeState, wanted: &Wanted, live: &Live) -> Transition {
    if wanted.amend {
        return amend(state, wanted, live);
    }
    let (replaced, mut fabrics): (Vec<AppliedFabric>, Vec<AppliedFabric>) = state
        .fabrics
        .iter()
        .cloned()
        .partition(|fabric| fabric.shares_a_port(&wanted.ports));
    // If a card has been taken out, whatever has its address now is someone else's.
    let is_here = |entry: &&Entry| {
        let is_on_it = |port: &PortId| {
            !port.name.is_empty()
                && port.pci.as_deref().map(pci_slot) == Some(pci_slot(&entry.setting.port))
        };
        entry.setting.stage() != Stage::Firmware || wanted.ports.iter().any(is_on_it)
    };
    let old: Vec<&Entry> = replaced
        .iter()
        .flat_map(|fabric| &fabric.entries)
        .filter(is_here)
        .collect();
    let mut held: HashMap<Slot, &Entry> = old
        .iter()
        .map(|entry| (entry.setting.slot(), *entry))
        .collect();
    let mut claimed: HashSet<Slot> = fabrics
        .iter()
        .flat_map(|f| &f.entries)
        .map(|e| e.setting.slot())
        .collect();
    let unchained = unchained(&old, wanted);

    let unclaimed = |setting: &&Setting| !claimed.contains(&setting.slot());
    let unrecorded = wanted
        .settings
        .iter()
        .chain(&wanted.recognised)
        .filter(unclaimed)
        .filter(|_| replaced.is_empty());
    let unrecorded = Vec::from_iter(
        unrecorded
            .filter_map(|setting| live.get(&setting.slot()))
            .filter(|found| found.marked),
    );
    let mut next = Transition {
        unrecorded: !unrecorded.is_empty(),
        ..Transition::default()
    };

    let mut fabric = AppliedFabric {
        ports: wanted.ports.clone(),
        persist: wanted.persist,
        detour: wanted.detour.clone(),
        roster: wanted.roster.clone(),
        originals_lost: next.unrecorded || replaced.iter().any(|fabric| fabric.originals_lost),
        open_firewall: wanted.open_firewall,
        taken: still_taken(&replaced, wanted),
        ..AppliedFabric::default()
    };
    let offloading = offloading(live);
    let is_of_use =
        |setting: &&Setting| !setting.is_offload_copy() || offloading.contains(&setting.port);
    for setting in wanted.settings.iter().filter(is_of_use).chain(&unchained) {
        let slot = setting.slot();
        let entry = held.remove(&slot);
        let found = live.get(&slot);
        let merged = found.and_then(|found| with_other_dscps(setting, &found.setting));
        let setting = merged.as_ref().unwrap_or(setting);
        if !claimed.insert(slot.clone()) {
            next.conflicts
                .push(format!("{slot} belongs to another hopring fabric here. Take that one down, or change `subnet`"));
            continue;
        }
        let declined = wanted.defaults.contains(&slot)
            && replaced
                .iter()
                .any(|fabric| fabric.declined.contains(setting));
        let unread = setting.is_value() && found.is_none();
        if unread
            && !declined
            && setting.is_on_rdma_device()
            && gains_rdma_device(&setting.port, wanted, live)
        {
            next.deferred.push(setting.clone());
        } else if unread || declined {
            next.go_without(setting, wanted);
            fabric.declined.extend(declined.then(|| setting.clone()));
            fabric.entries.extend(entry.cloned());
            continue;
        }
        let original = match entry {
            Some(entry) => entry.original.clone(),
            None => found
                .filter(|found| !found.marked)
                .map(|found| found.setting.clone()),
        };
        match found.filter(|found| !setting.is_value() && !found.marked && original.is_some()) {
            // A goal all the same, since a reload or a network manager letting go may take it away.
            Some(foreign) if serves(&foreign.setting, setting) => {
                next.goals.push(Goal::Present(foreign.setting.clone()))
            }
            // An adopted address has lost the prefix route that its network manager gave it.
            Some(_)
                if setting.stage() == Stage::Address
                    && original.as_ref().is_some_and(|was| serves(was, setting)) =>
            {
                next.goals.push(Goal::Present(setting.clone()))
            }
            Some(foreign) if !gives_way(&foreign.setting, wanted) => {
                next.conflicts.push(in_the_way(foreign, setting))
            }
            _ => next.goals.push(Goal::Present(setting.clone())),
        }
        fabric.entries.push(Entry {
            setting: setting.clone(),
            original,
        });
    }
    for entry in old
        .iter()
        .filter(|entry| held.contains_key(&entry.setting.slot()))
    {
        claimed.insert(entry.setting.slot());
        match live.get(&entry.setting.slot()) {
            Some(found) => next.goals.extend(release(entry, found)),
            // hopring found it so, and has nothing to put back.
            None if entry.original.as_ref() == Some(&entry.setting) => {}
            // Anything else goes with its port or at the next boot; this would stay for good.
            None if entry.setting.stage() == Stage::Firmware => {
                next.conflicts.push(lacking(&entry.setting))
            }
            None => {}
        }
    }
    for found in unrecorded
        .into_iter()
        .filter(|found| claimed.insert(found.setting.slot()))
    {
        next.goals.push(Goal::Absent(found.setting.clone()));
    }
    next.goals.extend(strays(wanted, live, &claimed));
    if next.unrecorded || replaced.iter().any(|fabric| fabric.originals_lost) {
        next.unknown = left_as_set(&next.goals, wanted, live);
    }

    if !fabric.entries.is_empty() {
        let position = state
            .fabrics
            .iter()
            .position(|fabric| fabric.shares_a_port(&wanted.ports));
        fabrics.insert(position.unwrap_or(fabrics.len()), fabric);
    }
    Transition {
        state: NodeState {
            fabrics,
            left: Vec::new(),
            changes: state.changes.clone(),
        },
        ..next
    }
}

/// What will stay as the file sets it, though nothing says whose doing that was.
fn left_as_set(goals: &[Goal], wanted: &Wanted, live: &Live) -> Vec<Setting> {
    let is_in_place = |setting: &&Setting| {
        live.get(&setting.slot())
            .is_some_and(|found| found.setting == **setting)
    };
    let is_changed = |setting: &Setting| {
        goals.iter().any(|goal| {
            goal.setting().slot() == setting.slot() && *goal != Goal::Present(setting.clone())
        })
    };
    wanted
        .recognised
        .iter()
        .filter(is_in_place)
        .filter(|setting| !is_changed(setting))
        .cloned()
        .collect()
}

/// A port goes back into its manager's file once hopring no longer restores it at boot.
fn still_taken(replaced: &[AppliedFabric], wanted: &Wanted) -> Vec<Taken> {
    let stays =
        |taken: &&Taken| wanted.persist && wanted.ports.iter().any(|port| port.mac == taken.port);
    replaced
        .iter()
        .flat_map(|fabric| &fabric.taken)
        .filter(stays)
        .cloned()
        .collect()
}

/// A wanted DSCP map, together with the entries that the port has for other DSCPs.
fn with_other_dscps(wanted: &Setting, found: &Setting) -> Option<Setting> {
    match (&wanted.item, &found.item) {
        (Item::Card(CardSetting::Trust(ours)), Item::Card(CardSetting::Trust(present)))
            if !ours.is_empty() =>
        {
            let map: BTreeMap<u8, u8> = present.iter().chain(ours).copied().collect();
            Some(Setting::new(
                &wanted.port,
                Item::Card(CardSetting::Trust(map.into_iter().collect())),
            ))
        }
        _ => None,
    }
}

/// The ports whose cards may be given filters at the first priority: those that offload tc, unless someone has a
/// filter there that comes before hopring's, and must go on doing so.
fn offloading(live: &Live) -> HashSet<&String> {
    let mut ports = HashSet::new();
    let mut taken = HashSet::new();
    for Found {
        setting, marked, ..
    } in live.values()
    {
        match &setting.item {
            Item::Card(CardSetting::Offload(_)) => ports.insert(&setting.port),
            Item::Filter(filter) if !marked && filter.priority < FILTER_PRIORITIES.start => {
                taken.insert(&setting.port)
            }
            _ => false,
        };
    }
    &ports - &taken
}

fn gains_rdma_device(port: &str, wanted: &Wanted, live: &Live) -> bool {
    wanted
        .settings
        .iter()
        .filter(|setting| setting.port == port)
        .any(|setting| match live.get(&setting.slot()) {
            Some(found) => setting.is_enable_roce() && (found.pending || found.setting != *setting),
            None => setting.item == Item::SoftRoce,
        })
}

fn amend(state: &NodeState, wanted: &Wanted, live: &Live) -> Transition {
    let mut next = Transition {
        state: state.clone(),
        ..Transition::default()
    };
    let amended: HashMap<Slot, &Setting> = wanted
        .settings
        .iter()
        .map(|setting| (setting.slot(), setting))
        .collect();
    for fabric in next
        .state
        .fabrics
        .iter_mut()
        .filter(|fabric| fabric.shares_a_port(&wanted.ports))
    {
        fabric.detour.clone_from(&wanted.detour);
        for entry in &mut fabric.entries {
            entry.setting = amended
                .get(&entry.setting.slot())
                .copied()
                .unwrap_or(&entry.setting)
                .clone();
        }
    }
    for setting in &wanted.settings {
        match live
            .get(&setting.slot())
            .filter(|found| !setting.is_value() && !found.marked)
        {
            Some(foreign) if serves(&foreign.setting, setting) => {}
            Some(foreign) if !gives_way(&foreign.setting, wanted) => {
                next.conflicts.push(in_the_way(foreign, setting))
            }
            _ => next.goals.push(Goal::Present(setting.clone())),
        }
    }
    next
}

/// Leaving `firmware` for another layout turns chaining off, even if it was on before hopring.
/// The link type stays, as the other layout needs Ethernet too.
fn unchained(old: &[&Entry], wanted: &Wanted) -> Vec<Setting> {
    let dropped = |held: &&Setting| {
        !wanted.settings.is_empty() && !wanted.settings.iter().any(|s| s.slot() == held.slot())
    };
    let off = Item::Card(CardSetting::Firmware {
        name: CHAINING.into(),
        value: 0,
    });
    let held = old
        .iter()
        .map(|entry| &entry.setting)
        .filter(|held| held.stage() == Stage::Firmware)
        .filter(dropped);
    held.map(|held| {
        if held.is_chaining() {
            Setting::new(&held.port, off.clone())
        } else {
            held.clone()
        }
    })
    .collect()
}

fn in_the_way(foreign: &Found, wanted: &Setting) -> String {
    format!(
        "{} is not hopring's and is in the way of {wanted}. Remove it, or describe it in the file",
        foreign.setting
    )
}

fn lacking(setting: &Setting) -> String {
    let file = if let Item::Card(CardSetting::Knob(knob, _)) = &setting.item {
        Some(knob.describe().1)
    } else {
        None
    };
    let fix = match setting.stage() {
        Stage::Firmware => {
            "Check that mstconfig or mlxconfig is installed and lists it. Under Secure Boot, that takes NVIDIA's mlxconfig"
        }
        _ if matches!(file, Some(KnobFile::RdmaCm(_))) => {
            "It is kept in configfs. Run `modprobe rdma_cm`, and mount configfs at /sys/kernel/config"
        }
        _ if matches!(file, Some(KnobFile::EcnOrDebugfs(..))) => {
            "Only mlx5 offers it, in debugfs, which must be mounted and is closed under Secure Boot. \
             Take the key out of the file"
        }
        Stage::Devlink => {
            "Check the name against `devlink dev param`. One that needs a reload also needs a port with no VLAN or virtual function on it \
             and a devlink instance of its own"
        }
        _ => {
            "Its driver does not offer that; take the key or the mode that asks for it out of the file"
        }
    };
    format!("{} cannot be read or set. {fix}", setting.slot())
}

/// Whether an object that someone made by hand does the job of the wanted one.
fn serves(foreign: &Setting, wanted: &Setting) -> bool {
    match (&foreign.item, &wanted.item) {
        (
            Item::Address {
                prefix_route: has, ..
            },
            Item::Address {
                prefix_route: needs,
                ..
            },
        ) => *has || !needs,
        // Only hopring's own routes are withdrawn.
        (Item::Route(_), Item::Route(needs))
            if needs.unreachable && needs.to.prefix_len() == 32 =>
        {
            true
        }
        (Item::Route(has), Item::Route(needs)) if has.source.is_none() => {
            foreign.port == wanted.port
                && has.via == needs.via
                && has.unreachable == needs.unreachable
        }
        _ => foreign == wanted,
    }
}

/// Whether hopring's route may stand before one that someone made by hand: a host route over one of the fabric's
/// own ports. That one is not touched, and is in force again once hopring's has gone.
fn gives_way(foreign: &Setting, wanted: &Wanted) -> bool {
    let is_host_route = matches!(&foreign.item, Item::Route(route) if route.to.prefix_len() == 32);
    is_host_route && wanted.ports.iter().any(|port| port.name == foreign.port)
}

/// Gives a slot back: a value that hopring changed is restored, and an object that it made goes.
fn release(entry: &Entry, found: &Found) -> Option<Goal> {
    if entry.setting.is_value() {
        let back = entry
            .original
            .as_ref()
            .filter(|original| **original != entry.setting)
            .unwrap_or(&found.setting);
        // Any other value is a goal even if it is right now, since a reload would reset it.
        let settled = *back == found.setting && back.stage() == Stage::Devlink;
        return (!settled).then(|| Goal::Present(back.clone()));
    }
    let ours = found.marked || (entry.original.is_none() && found.setting == entry.setting);
    ours.then(|| Goal::Absent(found.setting.clone()))
}

/// Objects on the wanted ports that bear hopring's mark, though no record accounts for them.
/// A firewall's rule for any other name counts too: after a rename, that may be the management port's.
fn strays(wanted: &Wanted, live: &Live, claimed: &HashSet<Slot>) -> Vec<Goal> {
    let on_our_ports = |found: &Found| {
        found.setting.stage() == Stage::Firewall
            || (found.setting.port != LOOPBACK
                && wanted
                    .ports
                    .iter()
                    .any(|port| port.name == found.setting.port))
    };
    let mut strays: Vec<_> = live
        .iter()
        .filter(|(slot, found)| found.marked && on_our_ports(found) && !claimed.contains(*slot))
        .collect();
    strays.sort_by_key(|(slot, _)| slot.to_string());
    strays
        .into_iter()
        .map(|(_, found)| Goal::Absent(found.setting.clone()))
        .collect()
}

#[cfg(test)]
mod tests;
