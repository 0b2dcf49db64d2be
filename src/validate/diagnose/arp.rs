//! Names the ports that answer ARP in another's place.

use super::causes::Causes;
use crate::fabric::{Mac, PortRef};
use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::{Evidence, PortRecord, Status};
use crate::text::quoted;

const SYSCTL_FILE: &str = "/etc/sysctl.d/arp.conf";

pub fn diagnose(evidence: &Evidence, causes: &mut Causes) {
    for (at, port) in evidence.ports() {
        // A node that has drifted may lack the setting that keeps its own ports from answering.
        if causes.nodes.contains(&at.node) {
            continue;
        }
        for &(mac, asker) in &port.impostors {
            let finding = finding(evidence, port, mac, asker);
            if finding.is_error() {
                causes.cables.insert(evidence.topology.fabric.cable_at(at));
            }
            causes.findings.push(finding.at(&evidence.topology, at));
        }
    }
}

fn finding(evidence: &Evidence, port: &PortRecord, mac: Mac, asker: PortRef) -> Finding {
    let topology = &evidence.topology;
    let address = topology.port(port.at).address.addr();
    let node = &evidence.environment[port.at.node];
    let asking_node = topology.node_name(asker);
    let asking_port = evidence
        .port(asker)
        .map_or("", |port| &port.facts.link.name);
    let forget = format!(
        "Then on {asking_node}, run `sudo ip neigh flush dev {}`.",
        quoted(asking_port)
    );
    let links = node.facts.links.iter().filter(|link| link.mac == Some(mac));
    // A bridge or a bond has its member's address, and answers in its place. A VLAN has its port's.
    let Some(link) = links.min_by_key(|link| (link.master.is_some(), link.lower.is_some())) else {
        let cause = format!(
            "A port of another machine, {mac}, also answers ARP for {address}, so {asking_node} may send to that."
        );
        let fix =
            format!("Take the address off that machine, or choose another in the file. {forget}");
        return Finding::error(Code::ArpWrongPort, cause, fix);
    };
    let cause = format!(
        "{} is on the same wire as {} and also answers ARP for {address}, so {asking_node} may send to the wrong port.",
        link.name, port.facts.link.name
    );
    let setting = quoted(&format!("net/ipv4/conf/{}/arp_ignore=1", link.name));
    let fix = format!(
        "On {}, run `echo {setting} | sudo tee -a {SYSCTL_FILE}` and `sudo sysctl -p {SYSCTL_FILE}`. {forget}",
        node.name
    );
    // TCP arrives through any port of the node, though perhaps a slower one. RDMA does not.
    let has_failed = evidence.paths.iter().any(|path| {
        (path.from == port.at || path.to == port.at)
            && path.outcome.status == Status::Fail
            && path.required
    });
    let severity = if topology.port(port.at).rdma || has_failed {
        Severity::Error
    } else {
        Severity::Warning
    };
    Finding::new(severity, Code::ArpWrongPort, cause, fix)
}
