//! Traces the failed paths that no known cause accounts for to as few places as explain them.

use std::collections::BTreeSet;

use super::causes::Causes;
use super::firewalls;
use crate::fabric::{Transit, Transport};
use crate::plan::firewall::Traffic;
use crate::plan::flows::Block;
use crate::plan::probe::spec::ProbeFailure;
use crate::plan::setting::Stage;
use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::{Evidence, Outcome, PathRecord, Status};

/// In the order in which they are preferred when they explain as much.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suspect {
    Cable(usize),
    End(usize),
    Transit(usize),
    /// The end that listens, which alone a firewall against inbound connections affects.
    Server(usize),
}

struct Traced<'a> {
    path: &'a PathRecord,
    suspects: BTreeSet<Suspect>,
}

fn trace<'a>(evidence: &Evidence, path: &'a PathRecord) -> Traced<'a> {
    let mut suspects: BTreeSet<Suspect> = path.cables.iter().copied().map(Suspect::Cable).collect();
    let ends = [path.from.node, path.to.node];
    suspects.extend((path.transport == Transport::Tcp).then_some(Suspect::Server(path.to.node)));
    let role = |node| {
        if ends.contains(&node) {
            Suspect::End(node)
        } else {
            Suspect::Transit(node)
        }
    };
    suspects.extend(
        evidence
            .topology
            .paths
            .nodes(&path.path())
            .into_iter()
            .map(role),
    );
    Traced { path, suspects }
}

impl Causes {
    fn account_for(&self, traced: &Traced<'_>) -> bool {
        traced.suspects.iter().any(|suspect| match suspect {
            Suspect::Cable(cable) => self.cables.contains(cable),
            Suspect::End(node)
                if traced.path.transport == Transport::Rdma && self.rdma_ends.contains(node) =>
            {
                true
            }
            Suspect::End(node) | Suspect::Transit(node) | Suspect::Server(node) => {
                self.nodes.contains(node)
            }
        })
    }
}

pub fn diagnose(evidence: &Evidence, causes: &mut Causes) {
    let required: Vec<Traced<'_>> = evidence
        .paths
        .iter()
        .filter(|path| path.required)
        .map(|path| trace(evidence, path))
        .collect();
    blame_firewalls(evidence, &required, causes);
    // TCP first: where it fails too, the fault is not RDMA's.
    for (transport, rail) in [Transport::Tcp, Transport::Rdma]
        .into_iter()
        .flat_map(|t| evidence.topology.rails().map(move |rail| (t, rail)))
    {
        let paths = || {
            required
                .iter()
                .filter(|traced| (traced.path.transport, traced.path.rail) == (transport, rail))
        };
        let cleared: BTreeSet<Suspect> = paths()
            .filter(|t| t.path.outcome.passed())
            .flat_map(|t| t.suspects.clone())
            .collect();
        let mut open: Vec<&Traced<'_>> = paths()
            .filter(|t| !t.path.outcome.passed() && !causes.account_for(t))
            .collect();
        while let Some(first) = open.first().map(|traced| traced.path) {
            let weight = |suspect: &Suspect| {
                open.iter()
                    .filter(|traced| traced.suspects.contains(suspect))
                    .count()
            };
            let suspects: BTreeSet<Suspect> = open
                .iter()
                .flat_map(|traced| traced.suspects.difference(&cleared))
                .copied()
                .collect();
            // With nothing of the kind passing anywhere, no one place is to blame.
            let passes_on =
                paths().any(|traced| traced.path.outcome.passed() && traced.path.hops > 1);
            let transits = suspects
                .iter()
                .filter(|suspect| matches!(suspect, Suspect::Transit(_)))
                .count();
            let is_general = |suspect: &Suspect| match suspect {
                Suspect::Transit(_) => !passes_on && transits > 1,
                _ => cleared.is_empty(),
            };
            // A lasting fault breaks the way back too, and may lie where no suspect does, as between two switches.
            let is_isolated = suspects.is_empty() && open.len() == 1;
            let suspect = suspects
                .into_iter()
                .rev()
                .max_by_key(weight)
                .filter(|suspect| !is_general(suspect));
            let (explained, rest): (Vec<_>, Vec<_>) = open
                .into_iter()
                .partition(|t| suspect.is_none_or(|s| t.suspects.contains(&s)));
            let example = explained
                .iter()
                .map(|traced| traced.path)
                .min_by_key(|path| path.hops)
                .unwrap_or(first);
            let detail = detail(evidence, example, explained.len());
            let finding = if is_isolated {
                isolated(&detail)
            } else {
                finding(evidence, suspect, example, &detail)
            };
            if !causes
                .findings
                .iter()
                .any(|known| (&known.code, &known.node) == (&finding.code, &finding.node))
            {
                causes.findings.push(finding);
            }
            match suspect {
                Some(Suspect::Cable(cable)) => causes.cables.extend([cable]),
                Some(Suspect::End(node) | Suspect::Transit(node) | Suspect::Server(node))
                    if transport == Transport::Tcp =>
                {
                    causes.nodes.extend([node])
                }
                None if transport == Transport::Tcp => {
                    causes.nodes.extend(0..evidence.topology.nodes.len())
                }
                _ => {}
            }
            open = rest;
        }
    }
    let sound = |cables: &[usize]| !cables.iter().any(|cable| causes.cables.contains(cable));
    let side_checks = [rdma_cm(evidence, &sound), node_addresses(evidence, &sound)];
    if causes.nodes.is_empty() {
        causes.findings.extend(side_checks.into_iter().flatten());
    }
}

/// Rules alone prove nothing. A firewall is the cause where they would drop TCP, and none of that kind has passed.
fn blame_firewalls(evidence: &Evidence, required: &[Traced<'_>], causes: &mut Causes) {
    let open: Vec<&Traced<'_>> = required
        .iter()
        .filter(|traced| !causes.account_for(traced))
        .collect();
    for (node, record) in evidence.environment.iter().enumerate() {
        let meets = |traced: &Traced<'_>, block: &Block| {
            let is_at = |end| {
                evidence
                    .port(end)
                    .is_some_and(|port| end.node == node && port.facts.link.name == block.port)
            };
            match block.traffic {
                Traffic::Input => is_at(traced.path.to),
                Traffic::Output => is_at(traced.path.from),
                Traffic::Forward(_) => traced.suspects.contains(&Suspect::Transit(node)),
            }
        };
        let is_borne_out = |block: &&Block| {
            let mut met = open
                .iter()
                .filter(|traced| traced.path.transport == Transport::Tcp && meets(traced, block))
                .peekable();
            met.peek().is_some() && met.all(|traced| traced.path.outcome.status == Status::Fail)
        };
        let blocks: Vec<Block> = record
            .config
            .seen()
            .into_iter()
            .flat_map(|config| &config.firewall_blocks)
            .filter(is_borne_out)
            .cloned()
            .collect();
        for finding in firewalls::findings(&evidence.topology, &blocks, Severity::Error) {
            causes
                .nodes
                .extend((finding.severity == Severity::Error).then_some(node));
            causes.findings.push(finding.on(&record.name));
        }
    }
}

/// Of the suspect's node or, with no one node to blame, of any.
fn is_firmware_unread(evidence: &Evidence, suspect: Option<Suspect>) -> bool {
    let nodes = match suspect {
        Some(Suspect::Transit(node)) => &evidence.environment[node..=node],
        _ => &evidence.environment[..],
    };
    nodes
        .iter()
        .filter_map(|node| node.config.seen())
        .flat_map(|config| &config.firmware)
        .any(|card| card.unreadable.is_some())
}

fn reason(outcome: &Outcome) -> &str {
    outcome.reason.as_deref().unwrap_or("no reason was given")
}

fn detail(evidence: &Evidence, example: &PathRecord, count: usize) -> String {
    format!(
        "Paths that fail: {count}, such as {} ({}).",
        example.label(&evidence.topology),
        reason(&example.outcome)
    )
}

fn isolated(detail: &str) -> Finding {
    Finding::error(
        Code::PathFailed,
        format!(
            "Every cable and node on the way carries other paths, large frames included. {detail}"
        ),
        "Validate again. If the same path fails, look for a firewall rule that names its addresses; \
         if another does, for a node that stalls.",
    )
}

fn finding(
    evidence: &Evidence,
    suspect: Option<Suspect>,
    example: &PathRecord,
    detail: &str,
) -> Finding {
    let (topology, transport) = (&evidence.topology, example.transport);
    let in_transit =
        matches!(suspect, Some(Suspect::Transit(_))) || (suspect.is_none() && example.hops > 1);
    let (code, cause, fix) = match (suspect, transport, topology.transit) {
        _ if example.outcome.failure == Some(ProbeFailure::LargeFramesLost) => (
            Code::MtuMismatch,
            format!(
                "Small frames pass, but something on the way drops frames of {} bytes.",
                topology.port(example.from).mtu
            ),
            if example.cables.iter().any(|cable| topology.fabric.cables()[*cable].to.is_none()) {
                "Turn on jumbo frames at the switch, or lower `mtu`."
            } else {
                "Replace the cable, and look for a qdisc or filter that is not hopring's on its ports. Or lower `mtu`."
            },
        ),
        (_, Transport::Tcp, Some(Transit::Firmware)) if in_transit && is_firmware_unread(evidence, suspect) => (
            Code::TransitFailed,
            "The card does not pass frames on, and its firmware cannot be read. Most likely chaining is off.".into(),
            "Let hopring reach the firmware and run hopring apply --reboot, or use `transit: routed`.",
        ),
        (_, _, Some(Transit::Firmware)) if in_transit => (
            Code::TransitFailed,
            if is_firmware_unread(evidence, suspect) {
                format!("The card does not pass {transport} on.")
            } else {
                format!("The card does not pass {transport} on, though chaining reads as on.")
            },
            "Power cycle the node, and check the chaining arrays. If the card cannot chain, \
             use `transit: routed`.",
        ),
        (_, Transport::Rdma, _) if in_transit => (
            Code::TransitFailed,
            "TCP is passed on, but RDMA is not. Most likely the card \
             takes RoCE frames for itself before tc sees them."
                .into(),
            "Use `transit: firmware` if the card has it, or `routed` for RDMA between neighbours only.",
        ),
        _ if in_transit => (Code::TransitFailed, "Traffic is not passed on.".into(), unexplained(evidence, suspect)),
        (_, Transport::Rdma, _) => (
            Code::RdmaBlocked,
            "TCP passes, but RDMA does not.".into(),
            "If the reason is no answer, look for a firewall rule against UDP 4791, \
             and for PFC on one side only.",
        ),
        (_, Transport::Tcp, _) => {
            (Code::PathFailed, "Frames arrive, but TCP fails.".into(), unexplained(evidence, suspect))
        }
    };
    let finding = Finding::error(code, format!("{cause} {detail}"), fix);
    match suspect {
        Some(Suspect::Cable(cable)) => {
            finding.at_cable(topology, topology.fabric.cables()[cable].from)
        }
        Some(Suspect::End(node) | Suspect::Transit(node) | Suspect::Server(node)) => {
            finding.on(&topology.nodes[node].name)
        }
        None => finding,
    }
}

/// A firewall is named only where one has been seen.
fn unexplained(evidence: &Evidence, suspect: Option<Suspect>) -> &'static str {
    let nodes = match suspect {
        Some(Suspect::End(node) | Suspect::Transit(node) | Suspect::Server(node)) => {
            &evidence.environment[node..=node]
        }
        _ => &evidence.environment[..],
    };
    if nodes
        .iter()
        .filter_map(|node| node.config.seen())
        .any(|node| !node.firewall_blocks.is_empty() || !node.forward_drops.is_empty())
    {
        "A firewall there drops some traffic. Have it allow the fabric's subnet."
    } else {
        "hopring saw no cause. Check `ip rule`, `tc filter show` and `nft list ruleset` for what is not hopring's."
    }
}

fn rdma_cm(evidence: &Evidence, sound: &impl Fn(&[usize]) -> bool) -> Option<Finding> {
    let tried = evidence
        .paths
        .iter()
        .filter(|path| sound(&path.cables))
        .filter_map(|path| Some((path, path.rdma_cm.as_ref()?)));
    let (path, outcome) = tried
        .filter(|(_, outcome)| !outcome.passed())
        .min_by_key(|(_, outcome)| outcome.status != Status::Fail)?;
    let ends = [path.from, path.to];
    let mut pending = ends
        .iter()
        .filter_map(|end| evidence.environment[end.node].config.seen())
        .flat_map(|config| &config.pending);
    let fix = match pending.any(|setting| setting.stage() == Stage::RdmaDevice) {
        true => {
            "A link bounce has broken a Soft-RoCE device. Stop the jobs that use it, and run hopring apply."
        }
        false => {
            "The route back must leave by the port that the request came in on. Look for routes that are not hopring's."
        }
    };
    let finding = match outcome.status {
        Status::Fail => Finding::error(
            Code::RdmaCmFailed,
            format!(
                "Plain verbs reach {}, but a connection through rdma_cm fails ({}).",
                evidence.topology.node_name(path.to),
                reason(outcome)
            ),
            fix,
        ),
        _ => Finding::warning(
            Code::RdmaCmUnavailable,
            format!("{}.", reason(outcome)),
            "Install librdmacm, and run `modprobe rdma_ucm`.",
        ),
    };
    Some(finding.at_cable(&evidence.topology, ends[0]))
}

fn node_addresses(evidence: &Evidence, sound: &impl Fn(&[usize]) -> bool) -> Option<Finding> {
    let path = evidence
        .node_paths
        .iter()
        .find(|path| !path.outcome.passed() && sound(&path.cables))?;
    let [from, to] = [path.from, path.to].map(|node| &evidence.topology.nodes[node].name);
    let cause = format!(
        "The ports reach each other, but {to}'s node address is not reached ({}).",
        reason(&path.outcome)
    );
    let finding = Finding::error(Code::NodeAddressFailed, cause, unexplained(evidence, None));
    Some(Finding {
        peer: Some(to.clone()),
        ..finding.on(from)
    })
}
