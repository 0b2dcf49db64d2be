//! Names the ports that answer ARP in another's place.

use super::causes::Causes;
use crate::fabric::{Mac, PortRef};
use crate::record::finding::{Code, Finding};
use crate::record::run::{Evidence, PortRecord};

pub fn diagnose(evidence: &Evidence, causes: &mut Causes) {
    for (at, port) in evidence.ports() {
        // A node that has drifted may lack the setting that keeps its own ports from answering.
        if causes.nodes.contains(&at.node) {
            continue;
        }
        for &(mac, asker) in &port.impostors {
            causes.cables.insert(evidence.topology.fabric.cable_at(at));
            let finding = finding(evidence, port, mac, asker);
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
    let mut links = node.facts.links.iter().filter(|link| link.mac == Some(mac));
    // A bridge or a bond has its member's address, and answers in its place.
    let Some(link) = links.find(|link| link.master.is_none() && link.lower.is_none()) else {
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
        "On {}, run `sudo sysctl -w {setting} && echo {setting} | sudo tee -a /etc/sysctl.d/arp.conf`. {forget}",
        node.name
    );
    Finding::error(Code::ArpWrongPort, cause, fix)
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.into(), String::from)
}
