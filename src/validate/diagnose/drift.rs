//! Names the root of a node's drift. One lost address takes a dozen routes with it, so of all the
//! settings that differ, the one that is made earliest is the finding.

use crate::fabric::PortRef;
use crate::plan::card::{CardSetting, Knob};
use crate::plan::change::Change;
use crate::plan::setting::{Item, Setting, Stage, Sysctl};
use crate::record::finding::{Code, Finding};
use crate::record::run::{Evidence, NodeRecord, PortRecord};

const APPLY: &str = "Run hopring apply.";

pub fn diagnose(evidence: &Evidence, node: usize) -> Option<Finding> {
    let record = &evidence.environment[node];
    let (port, finding) = root(
        record,
        record
            .held()
            .is_some_and(|held| !held.is_of(&evidence.topology, node)),
    )?;
    let on_it = |(at, found): &(PortRef, &PortRecord)| {
        at.node == node && Some(&found.facts.link.name) == port
    };
    Some(match evidence.ports().find(on_it) {
        Some((at, _)) => finding.at_cable(&evidence.topology, at),
        None => finding.on(&record.name),
    })
}

/// The finding, and the port that it is about.
fn root(record: &NodeRecord, is_of_another_file: bool) -> Option<(Option<&String>, Finding)> {
    let config = record.config.seen()?;
    let lost = |change: &&Change| {
        matches!(
            change,
            Change::Add {
                to: Setting {
                    item: Item::Address { .. },
                    ..
                }
            }
        )
    };
    let pending = |stage| {
        config
            .pending
            .iter()
            .find(|setting| setting.stage() == stage)
    };
    let first = config.drift.iter().min_by_key(|change| {
        let setting = change.setting();
        // A port that is down has lost its routes; what is left over breaks less than what is missing.
        (
            matches!(change, Change::Remove { .. }),
            setting.stage(),
            setting.item != Item::Up(true),
        )
    });
    if config.uncommitted {
        let cause = match record.facts.record.prepared {
            Some(_) => {
                "A change here waits to be committed or taken back, which needs every node that it concerns."
            }
            None => {
                "A change here has not been committed. Unless it is being made just now, the node will undo it."
            }
        };
        return Some((None, Finding::error(Code::ChangeUnfinished, cause, APPLY)));
    }
    if record.held().is_none() && config.drift.iter().any(|change| lost(&change)) {
        return Some((
            None,
            Finding::error(
                Code::NotConfigured,
                "This file has not been applied.",
                APPLY,
            ),
        ));
    }
    if is_of_another_file && !config.drift.is_empty() {
        let cause = "This file has not been applied: the ports hold one with other addresses or other nodes.";
        return Some((
            None,
            Finding::error(
                Code::NotConfigured,
                cause,
                "Run hopring apply, or validate that file.",
            ),
        ));
    }
    if config.drift.iter().filter(lost).count() > record.ports.len() {
        let cause = "The node has lost all its fabric addresses, as after a reboot with nothing to restore them.";
        let fix = "Run hopring apply, without --no-persist. If it was persistent, see `journalctl -u hopring` on the node.";
        return Some((None, Finding::error(Code::ConfigLost, cause, fix)));
    }
    if let Some(setting) = pending(Stage::Firmware) {
        let code = if setting.is_chaining() && setting.value() == "1" {
            Code::ChainingOff
        } else {
            Code::RebootNeeded
        };
        let cause = format!("{setting} is set for the next boot, but is not in effect.");
        return Some((
            None,
            Finding::error(
                code,
                cause,
                "Run hopring apply --reboot. If that was done, power cycle the node.",
            ),
        ));
    }
    if let Some(change) = first {
        let more = match config.drift.len() - 1 {
            0 => String::new(),
            others => format!(" Other settings that differ: {others}."),
        };
        let fix = if change.setting().stage() == Stage::Firmware {
            "Run hopring apply --reboot."
        } else {
            APPLY
        };
        return Some((
            Some(&change.setting().port),
            Finding::error(code(change), format!("{}.{more}", change.as_drift()), fix),
        ));
    }
    if let Some(setting) = pending(Stage::Devlink) {
        let cause = format!(
            "{setting} reads back, but the driver is not known to have been reloaded since."
        );
        return Some((
            Some(&setting.port),
            Finding::error(Code::ReloadNeeded, cause, APPLY),
        ));
    }
    let conflict = config.conflicts.first()?;
    Some((
        None,
        Finding::error(
            Code::SettingConflict,
            format!("{conflict}."),
            "Then run hopring apply.",
        ),
    ))
}

fn code(change: &Change) -> Code {
    let setting = change.setting();
    match &setting.item {
        _ if matches!(change, Change::Remove { .. }) => Code::Drift,
        Item::Card(_) if setting.is_chaining() && setting.value() == "1" => Code::ChainingOff,
        Item::Card(CardSetting::Pfc(_) | CardSetting::Pause { .. }) => Code::PfcMismatch,
        Item::Card(CardSetting::Trust(_) | CardSetting::Knob(Knob::CmTos, _)) => Code::DscpMismatch,
        Item::Mtu(_) => Code::MtuMismatch,
        Item::Up(_) => Code::PortDown,
        Item::Sysctl(Sysctl::Forwarding, _) => Code::ForwardingOff,
        Item::Sysctl(Sysctl::RpFilter, _) => Code::RpFilter,
        Item::SoftRoce => Code::RdmaDeviceMissing,
        Item::NodeDevice { .. } | Item::Address { .. } => Code::AddressMissing,
        Item::Neighbour { .. } | Item::Route(_) | Item::Rule { .. } => Code::RouteMissing,
        Item::Router(_) if matches!(change, Change::Add { .. }) => Code::RouterDown,
        Item::Opening(..) => Code::FirewallBlocks,
        Item::Ingress | Item::Filter(_) => Code::FilterMissing,
        _ => Code::Drift,
    }
}
