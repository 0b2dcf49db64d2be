//! A plan in an administrator's words. What is the same on several nodes is said once.

use super::listing::{self, marked};
use crate::output::style::Tone;
use crate::plan::change::{Change, Diff};
use crate::plan::firewall::Firewall;
use crate::plan::setting::{Item, Setting, Stage, Sysctl};
use crate::plan::wanted;
use crate::report::grouped;
use crate::units::list;

const MOST_NAMED: usize = 4;

/// One thing that is done on a node.
struct Step {
    /// What makes it the same step on another node.
    line: Line,
    port: Option<String>,
    /// What tells it from others of its kind.
    subject: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Line {
    sign: char,
    text: String,
    stage: Option<Stage>,
}

impl Step {
    /// A step that changes no setting.
    fn plain(sign: char, text: &str) -> Self {
        let line = Line {
            sign,
            text: text.into(),
            stage: None,
        };
        Self {
            line,
            port: None,
            subject: None,
        }
    }
}

pub fn digest<'a>(nodes: impl IntoIterator<Item = (&'a str, &'a Diff)>) -> String {
    let mut node_count = 0;
    let mut all_steps = Vec::new();
    let mut edits = Vec::new();
    for (name, diff) in nodes {
        node_count += 1;
        for step in steps(diff) {
            all_steps.push((step.line.clone(), (name, step)));
        }
        for edit in &diff.edits {
            edits.push((listing::edit(edit), name));
        }
    }
    let mut alike = grouped(all_steps);
    alike.sort_by_key(|(line, _)| (line.stage.is_none(), line.sign != '-', line.stage));

    // Each line of text, with the nodes that it holds for.
    let mut lines = Vec::new();
    for (line, steps) in alike {
        let mut names: Vec<&str> = steps.iter().map(|(name, _)| *name).collect();
        names.dedup();
        let text = render(&line, &steps, names.len());
        lines.push((names, text));
    }
    for (edit, names) in grouped(edits) {
        for line in edit {
            lines.push((names.clone(), line));
        }
    }
    let mut groups = grouped(lines);
    groups.sort_by_key(|(names, _)| std::cmp::Reverse(names.len()));

    let mut text = String::new();
    for (names, lines) in groups {
        let who = if names.len() == node_count && node_count > 2 {
            format!("all {node_count} nodes")
        } else {
            list(&names, 8)
        };
        text += &Tone::Strong.paint(&format!("On {who}:"));
        text.push('\n');
        for line in lines {
            text += &format!("  {line}\n");
        }
    }
    text
}

/// One line for `steps`, which are alike and lie on this many nodes.
fn render(line: &Line, steps: &[(&str, Step)], node_count: usize) -> String {
    let ports = distinct(steps.iter().filter_map(|(_, step)| step.port.as_ref()));
    let subjects = distinct(steps.iter().filter_map(|(_, step)| step.subject.as_ref()));
    let mut text = format!("{} ", line.sign);
    if !ports.is_empty() {
        text += &format!("{} ", list(&ports, MOST_NAMED));
    }
    text += &line.text;
    if subjects.len() > MOST_NAMED {
        text += &format!(": {} in all, such as {}", steps.len(), subjects[0]);
    } else if !subjects.is_empty() {
        text += &format!(": {}", list(&subjects, MOST_NAMED));
    } else if steps.len() < node_count * ports.len() {
        text += &format!(" ({} ports in all)", steps.len());
    }
    marked(&text, line.stage)
}

/// Each word once, in the order in which they first come.
fn distinct<'a>(words: impl Iterator<Item = &'a String>) -> Vec<&'a String> {
    let mut seen = std::collections::HashSet::new();
    words.filter(|word| seen.insert(*word)).collect()
}

fn steps(diff: &Diff) -> Vec<Step> {
    let mut steps: Vec<Step> = diff.changes.iter().map(change_step).collect();
    steps.extend(diff.pending.iter().map(pending_step));
    steps.extend(diff.files.iter().map(|file| file_step(file)));
    if diff.restart {
        steps.push(Step::plain(
            '~',
            "hopring.service is started, from this build",
        ));
    }
    if diff.uncommitted {
        steps.push(Step::plain('!', "an unfinished change is settled first"));
    }
    if diff.damaged {
        steps.push(Step::plain('!', "hopring's damaged record is kept aside"));
    }
    if steps.is_empty() && diff.edits.is_empty() && diff.has_work() {
        steps.push(Step::plain('~', "only hopring's own record changes"));
    }
    steps
}

fn pending_step(setting: &Setting) -> Step {
    let awaited = if setting.stage() == Stage::Firmware {
        "reboot"
    } else {
        "reload"
    };
    let line = Line {
        sign: '!',
        text: format!(
            "{} {} waits for a {awaited}",
            name(setting),
            setting.value()
        ),
        stage: Some(setting.stage()),
    };
    Step {
        line,
        port: Some(setting.port.clone()),
        subject: None,
    }
}

fn file_step(file: &str) -> Step {
    let what = if file.contains("NetworkManager") {
        "a file that keeps NetworkManager off these ports"
    } else if file.ends_with(".network") {
        "a file that keeps systemd-networkd off these ports"
    } else {
        "hopring.service, which restores the fabric at boot"
    };
    Step::plain(file.chars().next().unwrap_or('~'), what)
}

fn change_step(change: &Change) -> Step {
    let setting = change.setting();
    let stage = match setting.item {
        Item::Ingress | Item::Filter(_) => Stage::Ingress,
        Item::Rule { from, .. } if from.is_unspecified() => Stage::Router,
        _ => setting.stage(),
    };
    let mut step = Step::plain(change.to_string().chars().next().unwrap_or('~'), "");
    step.line.stage = Some(stage);
    if let Some((kind, subject)) = node_wide(setting) {
        step.line.text = kind.into();
        step.subject = subject;
        return step;
    }
    step.port = Some(setting.port.clone());
    if let Item::Sysctl(key, _) = &setting.item
        && *key != Sysctl::Forwarding
    {
        step.line.text = "sysctls".into();
        step.subject = Some(key.to_string());
    } else {
        step.line.text = on_a_port(change);
    }
    step
}

/// For a setting that is not told port by port: the words for its kind, and what tells it from others of that.
fn node_wide(setting: &Setting) -> Option<(&'static str, Option<String>)> {
    let is_on_node_device = wanted::subnet_of(&setting.port).is_some();
    let (kind, subject) = match &setting.item {
        Item::Address { address, .. } if setting.port == "lo" => {
            ("node addresses on lo", address.addr().to_string())
        }
        Item::Address { address, .. } if is_on_node_device => {
            ("node addresses", address.addr().to_string())
        }
        Item::Address { address, .. } if address.prefix_len() == 32 => (
            "addresses by which MPI takes the shorter way",
            address.addr().to_string(),
        ),
        Item::Address { address, .. } => ("port addresses", address.to_string()),
        Item::NodeDevice { .. } => ("a device for the node address", setting.port.clone()),
        Item::Neighbour { address, .. } => (
            "static ARP entries for the other nodes",
            address.to_string(),
        ),
        Item::Route(route) if route.to.prefix_len() < 32 => (
            "a route that keeps fabric traffic off the gateway",
            route.to.to_string(),
        ),
        Item::Route(route) if is_on_node_device => (
            "routes by which MPI has TCP beside RDMA",
            route.to.addr().to_string(),
        ),
        Item::Route(route) if route.unreachable => {
            ("routes withdrawn", route.to.addr().to_string())
        }
        Item::Route(route) => (
            "routes to the other nodes",
            format!("{} by {}", route.to.addr(), setting.port),
        ),
        Item::Rule { from, .. } if !from.is_unspecified() => (
            "rules that send each port's own traffic out of that port",
            from.to_string(),
        ),
        Item::Rule { .. } | Item::Router(_) => {
            return Some((
                "BIRD, hopring's own instance, which routes round faults",
                None,
            ));
        }
        Item::Ingress | Item::Filter(_) => {
            return Some(("tc filters, which pass the neighbours' frames on", None));
        }
        Item::Tags(_) => {
            return Some((
                "a service for each port, which has its card tag RoCE for the relays",
                None,
            ));
        }
        _ => return None,
    };
    Some((kind, Some(subject)))
}

/// The words for a change to a port, less the port's name.
fn on_a_port(change: &Change) -> String {
    let setting = change.setting();
    let name = name(setting);
    if let Change::Alter { from, to } = change
        && to.is_value()
    {
        return format!("{name}: {} -> {}", from.value(), to.value());
    }
    match &setting.item {
        Item::Opening(Firewall::Firewalld, _) => "in firewalld's zone trusted".into(),
        Item::Opening(firewall, _) => format!("opened in {firewall}"),
        _ if name.ends_with(|c: char| c.is_ascii_digit()) => format!("{name}: {}", setting.value()),
        _ => format!("{name} {}", setting.value()).trim_end().into(),
    }
}

/// The setting's slot, less its port.
fn name(setting: &Setting) -> String {
    let slot = setting.slot().to_string();
    slot.strip_prefix(&setting.port)
        .unwrap_or(&slot)
        .trim_start()
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::Outage;
    use crate::fabric::testing::topology;
    use crate::plan::testing::binding;
    use crate::plan::wanted::wanted;

    fn fresh(count: usize, head: &str) -> String {
        let topology = topology(count, head);
        let diff = |node| {
            let settings =
                wanted(&topology, &binding(&topology), node, &Outage::default()).settings;
            let files = vec![
                "+ /etc/systemd/system/hopring.service".into(),
                "+ /usr/local/libexec/hopring".into(),
            ];
            Diff {
                changes: settings.into_iter().map(|to| Change::Add { to }).collect(),
                files,
                ..Diff::default()
            }
        };
        let diffs = Vec::from_iter(topology.node_ids().map(diff));
        anstream::adapter::strip_str(&digest(
            topology.names(topology.node_ids()).into_iter().zip(&diffs),
        ))
        .to_string()
    }

    #[test]
    fn a_fresh_ring_is_said_once_however_many_nodes_it_has() {
        insta::assert_snapshot!(fresh(4, "transit: tc"));
        for head in [
            "transit: tc",
            "transit: firmware",
            "transit: routed\nheal: nodes",
        ] {
            let [few, many] = [4, 64].map(|count| fresh(count, head).lines().count());
            assert!(few == many && many <= 32, "{head}: {few} and {many} lines");
        }
    }
}
