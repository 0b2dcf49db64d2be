//! Shows a plan: a topology's addresses and routes, or the changes that nodes need.

use serde::Serialize;

use super::style::Tone;
use crate::fabric::{Node, Outage, Rail, Topology};
use crate::plan::change::{Change, Diff, FileEdit};
use crate::plan::setting::{Item, MAIN_TABLE, Setting, Stage};
use crate::plan::wanted::routes;
use crate::units::{count, list};

/// Of an offline plan, unless all are asked for.
const LISTED_NODES: usize = 16;
pub const RESTART: &str = "~ hopring.service: start this build";

#[derive(Serialize)]
pub struct Addressing {
    name: String,
    address: String,
    ports: Vec<Port>,
    routes: Vec<Route>,
}

#[derive(Serialize)]
struct Port {
    side: String,
    rail: Rail,
    address: String,
    device: String,
}

#[derive(Serialize)]
struct Route {
    to: String,
    side: String,
    rail: Rail,
    via: Option<String>,
}

pub fn addressing(topology: &Topology) -> Vec<Addressing> {
    let of_node = |(index, node): (usize, &Node)| {
        let ports = node.ports.iter().map(|p| Port {
            side: p.name.clone(),
            rail: p.rail,
            address: p.address.to_string(),
            device: p.device.to_string(),
        });
        let main = routes::of_node(topology, index, &Outage::default())
            .into_iter()
            .filter(|(_, route)| route.table == MAIN_TABLE);
        let routes = main.map(|(at, r)| Route {
            to: r.to.to_string(),
            side: topology.port(at).name.clone(),
            rail: topology.port(at).rail,
            via: r.via.map(|via| via.to_string()),
        });
        Addressing {
            name: node.name.clone(),
            address: node.address.to_string(),
            ports: ports.collect(),
            routes: routes.collect(),
        }
    };
    topology.nodes.iter().enumerate().map(of_node).collect()
}

pub fn offline(nodes: &[Addressing]) -> String {
    let mut text = String::new();
    for node in nodes {
        text += &format!("{}  {}\n", Tone::Strong.paint(&node.name), node.address);
        for port in &node.ports {
            let name = if port.side == port.device {
                port.side.clone()
            } else {
                format!("{:<6} {}", port.side, port.device)
            };
            text += &format!("  {}  {}\n", Tone::Plain.paint(&name), port.address);
            for route in node
                .routes
                .iter()
                .filter(|route| (&route.side, route.rail) == (&port.side, port.rail))
            {
                text += &format!(
                    "    to {}{}\n",
                    route.to,
                    route
                        .via
                        .as_ref()
                        .map(|via| format!(" via {via}"))
                        .unwrap_or_default()
                );
            }
        }
    }
    text + "\n"
}

pub fn summary(topology: &Topology) -> String {
    let Topology { layout, mtu, .. } = topology;
    let transit = topology
        .transit
        .map(|transit| format!(", transit {transit}"))
        .unwrap_or_default();
    let (nodes, rails) = (
        topology.nodes.len(),
        count(topology.rails().count(), "rail"),
    );
    let mode = serde_json::json!(topology.roce.mode);
    let mode = mode.as_str().unwrap_or_default();
    format!(
        "The file is valid: {nodes} nodes, layout {layout}{transit}, {rails}, MTU {mtu}, RoCE {mode}.\n"
    )
}

/// One line for each of the first nodes, with its addresses.
pub fn offline_in_brief(nodes: &[Addressing]) -> String {
    let shown = &nodes[..nodes.len().min(LISTED_NODES)];
    let width = shown.iter().map(|node| node.name.len()).max().unwrap_or(0);
    let line = |node: &Addressing| {
        let ports = Vec::from_iter(
            node.ports
                .iter()
                .map(|port| format!("{} {}", port.device, port.address)),
        );
        let rest = format!("  {:<15} {}", node.address, list(&ports, 4));
        format!(
            "{}{}\n",
            Tone::Strong.paint(&format!("{:<width$}", node.name)),
            Tone::Plain.paint(&rest)
        )
    };
    let more = if nodes.len() > shown.len() {
        format!("and {} more\n", nodes.len() - shown.len())
    } else {
        String::new()
    };
    format!(
        "Node addresses, and each port's:\n{}{more}\n",
        String::from_iter(shown.iter().map(line))
    )
}

/// Every change on a line of its own.
pub fn changes<'a>(nodes: impl IntoIterator<Item = (&'a str, &'a Diff)>) -> String {
    let mut text = String::new();
    for (name, diff) in nodes {
        let mut lines = Vec::from_iter(
            diff.changes
                .iter()
                .map(|change| marked(&change.to_string(), Some(change.setting().stage()))),
        );
        lines.extend(diff.pending.iter().map(|setting| {
            marked(
                &format!("! {setting}: {}", state(setting)),
                Some(setting.stage()),
            )
        }));
        lines.extend(diff.files.iter().map(|file| Tone::Plain.paint(file)));
        lines.extend(diff.restart.then(|| RESTART.into()));
        lines.extend(diff.edits.iter().flat_map(edit));
        lines.extend(
            diff.not_applied
                .iter()
                .map(|s| Tone::Faint.paint(&format!("  {s}: not applied, as the card lacks it"))),
        );
        let summary = match diff.has_work() {
            true if !diff.has_something_to_show() && diff.pending.is_empty() => {
                " only its record changes"
            }
            true => "",
            false => " no change",
        };
        text += &format!(
            "{}:{summary}\n{}",
            Tone::Strong.paint(name),
            lines
                .iter()
                .map(|line| format!("  {line}\n"))
                .collect::<String>()
        );
    }
    text
}

pub fn edit(edit: &FileEdit) -> Vec<String> {
    let lines = edit
        .lines
        .iter()
        .map(|line| Tone::Faint.paint(&format!("    | {}", line.replace('\t', "    "))));
    [Tone::Warning.paint(&format!("~ {}: {}", edit.file, edit.what))]
        .into_iter()
        .chain(lines)
        .collect()
}

/// How much would change, and what that does to jobs that are running.
pub fn total<'a>(nodes: impl IntoIterator<Item = (&'a str, &'a Diff)>) -> String {
    let diffs = Vec::from_iter(nodes.into_iter().map(|(_, diff)| diff));
    let size = |diff: &&Diff| {
        diff.changes.len() + diff.files.len() + diff.edits.len() + usize::from(diff.restart)
    };
    let settings = || {
        diffs.iter().flat_map(|diff| {
            diff.changes
                .iter()
                .map(Change::setting)
                .chain(&diff.pending)
        })
    };
    let removes_an_address = diffs.iter().any(|diff| loses_an_address(&diff.changes));
    let effect = match settings().map(Setting::stage).min() {
        Some(Stage::Firmware) => " The firmware's part takes a reboot.",
        Some(Stage::Devlink) => " A driver may be reloaded, so stop any job on these ports first.",
        _ if removes_an_address => " Connections to the addresses that go will end.",
        Some(Stage::Link | Stage::Qos | Stage::FlowControl) => {
            " Traffic on these ports may stall for a moment."
        }
        _ => "",
    };
    let busy = diffs.iter().filter(|diff| diff.has_work()).count();
    match diffs.iter().map(size).sum() {
        0 if effect.is_empty() => "No setting changes.".into(),
        0 => effect.trim_start().into(),
        all => format!(
            "That is {} on {busy} of {}.{effect}",
            count(all, "change"),
            count(diffs.len(), "node")
        ),
    }
}

/// One that only moves to another device keeps its connections.
fn loses_an_address(changes: &[Change]) -> bool {
    let address = |change: &Change| match change.setting().item {
        Item::Address { address, .. } => Some(address.addr()),
        _ => None,
    };
    let (removed, others): (Vec<&Change>, Vec<&Change>) = changes
        .iter()
        .partition(|change| matches!(change, Change::Remove { .. }));
    removed
        .into_iter()
        .filter_map(address)
        .any(|gone| !others.iter().any(|other| address(other) == Some(gone)))
}

pub fn state(pending: &Setting) -> &'static str {
    if pending.stage() == Stage::Firmware {
        "pending-reboot"
    } else {
        "pending-reload"
    }
}

pub fn marked(line: &str, stage: Option<Stage>) -> String {
    match stage {
        Some(Stage::Firmware) => Tone::Bad.paint(&format!("{line}   << FIRMWARE: needs a reboot")),
        Some(Stage::Devlink) => Tone::Warning.paint(&format!("{line}   (may reload the driver)")),
        _ => Tone::Plain.paint(line),
    }
}
