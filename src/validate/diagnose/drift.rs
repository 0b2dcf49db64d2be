//! Names the root of a node's drift. One lost address takes a dozen routes with it, so of all the
//! settings that differ, the one that is made earliest is the finding.

use crate::fabric::{NodeId, Topology};
use crate::plan::card::{CardSetting, Knob};
use crate::plan::change::Change;
use crate::plan::setting::{Item, Setting, Stage, Sysctl};
use crate::record::finding::{Code, Finding};
use crate::record::run::{Evidence, NodeConfig, NodeRecord};

const APPLY: &str = "Run hopring apply.";

pub fn diagnose(evidence: &Evidence, node: NodeId) -> Option<Finding> {
    let topology = &evidence.topology;
    let record = &evidence.environment[node];
    let config = record.config.seen()?;

    if config.uncommitted {
        return Some(unfinished(record).on(&record.name));
    }
    if let Some(finding) = not_in_place(topology, node, record, config) {
        return Some(finding.on(&record.name));
    }
    if let Some(setting) = pending(config, Stage::Firmware) {
        return Some(awaits_reboot(setting).on(&record.name));
    }
    if let Some(change) = root(&config.drift) {
        let finding = differs(change, config.drift.len() - 1);
        return Some(place(finding, topology, record, change.setting()));
    }
    if let Some(setting) = pending(config, Stage::Devlink) {
        let cause = format!(
            "{setting} reads back, but the driver is not known to have been reloaded since."
        );
        let finding = Finding::error(Code::ReloadNeeded, cause, APPLY);
        return Some(place(finding, topology, record, setting));
    }
    let conflict = config.conflicts.first()?;
    let finding = Finding::error(
        Code::SettingConflict,
        format!("{conflict}."),
        "Then run hopring apply.",
    );
    Some(finding.on(&record.name))
}

/// Puts a finding at the fabric port that has the setting, or else on the node.
fn place(finding: Finding, topology: &Topology, record: &NodeRecord, setting: &Setting) -> Finding {
    match record
        .ports
        .iter()
        .find(|port| port.facts.link.name == setting.port)
    {
        Some(port) => finding.at_cable(topology, port.at),
        None => finding.on(&record.name),
    }
}

fn unfinished(record: &NodeRecord) -> Finding {
    let cause = if record.facts.record.prepared.is_some() {
        "A change here waits to be committed or taken back, which needs every node that it concerns."
    } else {
        "A change here has not been committed. Unless it is being made just now, the node will undo it."
    };
    Finding::error(Code::ChangeUnfinished, cause, APPLY)
}

/// The file was never applied to the node, or the node has lost all of it.
fn not_in_place(
    topology: &Topology,
    node: NodeId,
    record: &NodeRecord,
    config: &NodeConfig,
) -> Option<Finding> {
    let lost_addresses = config
        .drift
        .iter()
        .filter(|change| adds_address(topology, node, change))
        .count();
    match record.held() {
        None if lost_addresses > 0 => {
            let cause = "This file has not been applied.";
            Some(Finding::error(Code::NotConfigured, cause, APPLY))
        }
        Some(held) if !held.is_of(topology, node) && !config.drift.is_empty() => {
            let cause = "This file has not been applied: the ports hold one with other addresses or other nodes.";
            let fix = "Run hopring apply, or validate that file.";
            Some(Finding::error(Code::NotConfigured, cause, fix))
        }
        _ if lost_addresses > record.ports.len() => {
            let cause = "The node has lost all its fabric addresses, as after a reboot with nothing to restore them.";
            let fix = "Run hopring apply, without --no-persist. If it was persistent, see `journalctl -u hopring` on the node.";
            Some(Finding::error(Code::ConfigLost, cause, fix))
        }
        _ => None,
    }
}

/// Whether it adds the node's address or a port's own.
fn adds_address(topology: &Topology, node: NodeId, change: &Change) -> bool {
    let Change::Add { to } = change else {
        return false;
    };
    let Item::Address { address, .. } = to.item else {
        return false;
    };
    let mut ports = topology.ports_of(node);
    ports.all(|(_, port)| port.short_way != Some(address.addr()))
}

fn pending(config: &NodeConfig, stage: Stage) -> Option<&Setting> {
    config
        .pending
        .iter()
        .find(|setting| setting.stage() == stage)
}

fn turns_chaining_on(setting: &Setting) -> bool {
    setting.is_chaining() && setting.value() == "1"
}

fn awaits_reboot(setting: &Setting) -> Finding {
    let code = if turns_chaining_on(setting) {
        Code::ChainingOff
    } else {
        Code::RebootNeeded
    };
    let cause = format!("{setting} is set for the next boot, but is not in effect.");
    let fix = "Run hopring apply --reboot. If that was done, power cycle the node.";
    Finding::error(code, cause, fix)
}

/// The change that most likely explains the others.
fn root(drift: &[Change]) -> Option<&Change> {
    drift.iter().min_by_key(|change| {
        let setting = change.setting();
        // What is left over breaks less than what is missing.
        let is_left_over = matches!(change, Change::Remove { .. });
        // A port that is down has lost its routes.
        let is_port_down = setting.item == Item::Up(true);
        (is_left_over, setting.stage(), !is_port_down)
    })
}

fn differs(change: &Change, others: usize) -> Finding {
    let mut cause = format!("{}.", change.as_drift());
    if others > 0 {
        cause += &format!(" Other settings that differ: {others}.");
    }
    let fix = if change.setting().stage() == Stage::Firmware {
        "Run hopring apply --reboot."
    } else {
        APPLY
    };
    Finding::error(code(change), cause, fix)
}

fn code(change: &Change) -> Code {
    let setting = change.setting();
    match &setting.item {
        _ if matches!(change, Change::Remove { .. }) => Code::Drift,
        Item::Card(_) if turns_chaining_on(setting) => Code::ChainingOff,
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
        Item::Ingress | Item::Filter(_) | Item::Tags(_) => Code::FilterMissing,
        _ => Code::Drift,
    }
}
