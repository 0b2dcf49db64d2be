//! A plan in an administrator's words. What is the same on several nodes is said once.

use super::listing::{self, marked};
use crate::output::style::Tone;
use crate::plan::change::{Change, Diff};
use crate::plan::firewall::Firewall;
use crate::plan::setting::{Item, Setting, Stage, Sysctl};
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

pub fn digest<'a>(nodes: impl IntoIterator<Item = (&'a str, &'a Diff)>) -> String {
    let nodes = Vec::from_iter(nodes);
    let steps = nodes.iter().flat_map(|(name, diff)| {
        steps(diff)
            .into_iter()
            .map(|step| (step.line.clone(), (*name, step)))
    });
    let mut lines = grouped(steps);
    lines.sort_by_key(|(line, _)| (line.stage.is_none(), line.sign != '-', line.stage));
    let of_line = |(line, steps): (Line, Vec<(&'a str, Step)>)| {
        let mut names = Vec::from_iter(steps.iter().map(|(name, _)| *name));
        names.dedup();
        (names, render(&line, &steps))
    };
    let edits = nodes
        .iter()
        .flat_map(|(name, diff)| diff.edits.iter().map(|edit| (listing::edit(edit), *name)));
    let edits = grouped(edits)
        .into_iter()
        .flat_map(|(lines, names)| lines.into_iter().map(move |line| (names.clone(), line)));
    let mut groups = grouped(lines.into_iter().map(of_line).chain(edits));
    groups.sort_by_key(|(names, _)| std::cmp::Reverse(names.len()));
    let of_group = |(names, lines): (Vec<&str>, Vec<String>)| {
        let who = if names.len() == nodes.len() && names.len() > 2 {
            format!("all {} nodes", names.len())
        } else {
            list(&names, 8)
        };
        format!(
            "{}\n{}",
            Tone::Strong.paint(&format!("On {who}:")),
            String::from_iter(lines.iter().map(|line| format!("  {line}\n")))
        )
    };
    groups.into_iter().map(of_group).collect()
}

fn render(Line { sign, text, stage }: &Line, steps: &[(&str, Step)]) -> String {
    let distinct = |part: fn(&Step) -> Option<&String>| {
        Vec::from_iter(
            grouped(steps.iter().filter_map(|(_, step)| Some((part(step)?, ()))))
                .into_iter()
                .map(|(one, _)| one),
        )
    };
    let ports = distinct(|step| step.port.as_ref());
    let on = if ports.is_empty() {
        String::new()
    } else {
        format!("{} ", list(&ports, MOST_NAMED))
    };
    let nodes = grouped(steps.iter().map(|(name, _)| (name, ()))).len();
    let which = match &distinct(|step| step.subject.as_ref())[..] {
        [] if !ports.is_empty() && steps.len() < nodes * ports.len() => {
            format!(" ({} of these ports)", steps.len())
        }
        [] => String::new(),
        all if all.len() <= MOST_NAMED => format!(": {}", list(all, MOST_NAMED)),
        all => format!(": {} in all, such as {}", steps.len(), all[0]),
    };
    marked(&format!("{sign} {on}{text}{which}"), *stage)
}

fn steps(diff: &Diff) -> Vec<Step> {
    let plain = |sign, text: &str| Step {
        line: Line {
            sign,
            text: text.into(),
            stage: None,
        },
        port: None,
        subject: None,
    };
    let mut steps = Vec::from_iter(diff.changes.iter().map(step));
    for setting in &diff.pending {
        let waits = if setting.stage() == Stage::Firmware {
            "waits for a reboot"
        } else {
            "waits for a reload"
        };
        let line = Line {
            sign: '!',
            text: format!("{} {} {waits}", name(setting), setting.value()),
            stage: Some(setting.stage()),
        };
        steps.push(Step {
            line,
            port: Some(setting.port.clone()),
            subject: None,
        });
    }
    for file in &diff.files {
        let what = match file {
            _ if file.contains("NetworkManager") => {
                "a file that keeps NetworkManager off these ports"
            }
            _ if file.ends_with(".network") => "a file that keeps systemd-networkd off these ports",
            _ => "hopring.service, which restores the fabric at boot",
        };
        steps.push(plain(file.chars().next().unwrap_or('~'), what));
    }
    steps.extend(
        diff.restart
            .then(|| plain('~', "hopring.service is started, from this build")),
    );
    steps.extend(
        diff.uncommitted
            .then(|| plain('!', "an unfinished change is settled first")),
    );
    steps.extend(
        diff.damaged
            .then(|| plain('!', "hopring's damaged record is kept aside")),
    );
    if steps.is_empty() && diff.edits.is_empty() && diff.has_work() {
        steps.push(plain('~', "only hopring's own record changes"));
    }
    steps
}

/// The setting's slot, less its port.
fn name(setting: &Setting) -> String {
    let slot = setting.slot();
    slot.strip_prefix(&setting.port)
        .unwrap_or(&slot)
        .trim_start()
        .into()
}

fn step(change: &Change) -> Step {
    let setting = change.setting();
    let port = Some(setting.port.clone());
    let of =
        |text: &str, subject: &dyn ToString| (text.to_owned(), None, Some(subject.to_string()));
    let (text, port, subject) = match (&setting.item, change) {
        (Item::Sysctl(key, _), _) if *key != Sysctl::Forwarding => {
            ("sysctls".into(), port, Some(key.to_string()))
        }
        (_, Change::Alter { from, to }) if to.is_value() => (
            format!("{}: {} -> {}", name(to), from.value(), to.value()),
            port,
            None,
        ),
        (Item::Address { address, .. }, _) if setting.port == "lo" => {
            of("node addresses on lo", &address.addr())
        }
        (Item::Address { address, .. }, _) if address.prefix_len() == 32 => {
            of("node addresses", &address.addr())
        }
        (Item::Address { address, .. }, _) => of("port addresses", address),
        (Item::NodeDevice { .. }, _) => of("a device for the node address", &setting.port),
        (Item::Neighbour { address, .. }, _) => {
            of("static ARP entries for the other nodes", address)
        }
        (Item::Route(route), _) if route.to.prefix_len() < 32 => of(
            "a route that keeps fabric traffic off the gateway",
            &route.to,
        ),
        (Item::Route(route), _) if route.unreachable => of("routes withdrawn", &route.to.addr()),
        (Item::Route(route), _) => of(
            "routes to the other nodes",
            &format!("{} by {}", route.to.addr(), setting.port),
        ),
        (Item::Rule { from, .. }, _) if !from.is_unspecified() => of(
            "rules that send each port's own traffic out of that port",
            from,
        ),
        (Item::Rule { .. } | Item::Router(_), _) => (
            "BIRD, hopring's own instance, which routes round faults".into(),
            None,
            None,
        ),
        (Item::Ingress | Item::Filter(_), _) => (
            "tc filters, which pass the neighbours' frames on".into(),
            None,
            None,
        ),
        (Item::Opening(Firewall::Firewalld, _), _) => {
            ("in firewalld's zone trusted".into(), port, None)
        }
        (Item::Opening(firewall, _), _) => (format!("opened in {firewall}"), port, None),
        _ if name(setting).ends_with(|c: char| c.is_ascii_digit()) => (
            format!("{}: {}", name(setting), setting.value()),
            port,
            None,
        ),
        _ => (
            format!("{} {}", name(setting), setting.value())
                .trim_end()
                .into(),
            port,
            None,
        ),
    };
    let sign = change.to_string().chars().next().unwrap_or('~');
    let stage = match setting.item {
        Item::Ingress | Item::Filter(_) => Stage::Ingress,
        Item::Rule { from, .. } if from.is_unspecified() => Stage::Router,
        _ => setting.stage(),
    };
    Step {
        line: Line {
            sign,
            text,
            stage: Some(stage),
        },
        port,
        subject,
    }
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
        let diffs = Vec::from_iter((0..count).map(diff));
        anstream::adapter::strip_str(&digest(topology.names(0..count).into_iter().zip(&diffs)))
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
