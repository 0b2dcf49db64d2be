//! Writes a discovered fabric as a commented topology file.

use ipnet::Ipv4Net;
use serde_json::json;

use super::addresses::Addresses;
use super::cabling::Cabling;
use super::choices::{Choices, Roce, could_relay, is_thunderbolt};
use super::shape::Shape;
use super::sightings::Sightings;
use crate::fabric::{
    DEFAULT_SUBNET, Layout, MAX_MTU, MIN_MTU, Medium, Node, NodeId, PortRef, Segment, Topology,
};
use crate::facts::PortFacts;
use crate::text::printable;

const JUMBO: u32 = 9000;

pub struct Writer<'a> {
    pub hosts: &'a Topology,
    pub sightings: &'a Sightings,
    pub cabling: &'a Cabling,
    pub addresses: &'a Addresses,
    pub choices: &'a Choices,
}

/// The comment that ends the file.
pub fn left_out(entries: &[String]) -> String {
    let mut comment = String::new();
    for line in entries.iter().flat_map(|entry| entry.lines()) {
        comment += &format!("#   {}\n", as_comment(line));
    }
    if comment.is_empty() {
        return comment;
    }
    format!("\n# Left out:\n{comment}")
}

/// Text from a node, made fit to stand after a `#`.
fn as_comment(text: &str) -> String {
    // YAML also ends a line, and so a comment, at these.
    printable(text).replace(['\u{2028}', '\u{2029}'], " ")
}

impl Writer<'_> {
    pub fn text(&self, why_open_firewall: Option<&str>) -> String {
        let mut lines = self.top_level();
        if let Some(why) = why_open_firewall {
            lines.push(format!("firewall: open  # {}", as_comment(why)));
        }
        match &self.cabling.shape {
            Some(shape) => lines.extend(self.shape(shape)),
            None => lines.extend(self.mesh()),
        }
        lines.join("\n") + "\n"
    }

    fn top_level(&self) -> Vec<String> {
        let mut lines = vec![
            "# Found by hopring discover. Read it through, then run hopring plan on it.".to_owned(),
            format!("layout: {}", self.cabling.layout()),
        ];
        if let Some((transit, why)) = self.choices.transit {
            lines.push(format!("transit: {transit}  # {why}"));
        }
        if could_relay(self.sightings, self.cabling, self.choices) {
            lines.push("# With `relay` in its place, these ConnectX-7 cards would carry RDMA past a neighbour too.".into());
            lines.push(
                "# hopring has run that only against a model of the card. See docs/relay.md."
                    .into(),
            );
        }
        if self.addresses.subnet != DEFAULT_SUBNET {
            lines.push(format!(
                "subnet: {}  # for the addresses that are not given below",
                self.addresses.subnet
            ));
        }
        let (mtu, why) = self.mtu(&self.main_ports());
        lines.push(format!("mtu: {mtu}  # {why}"));
        if let Some(config) = &self.hosts.ssh.config {
            lines.push(format!(
                "ssh: {{config: {}}}",
                json!(config.to_string_lossy())
            ));
        }
        if let Some(roce) = self.roce() {
            lines.push(roce.to_owned());
        }
        if self.choices.heals {
            lines.push("heal: nodes  # a routing daemon goes round a dead cable now, and so hopring's will".into());
        }
        lines
    }

    /// The `roce` line. Where every port has RDMA hardware, the default will do.
    fn roce(&self) -> Option<&'static str> {
        let fast: Vec<&PortFacts> = self
            .fast_segments()
            .flat_map(|segment| self.ports(&segment.ports))
            .collect();
        let cards = fast.iter().filter(|port| port.has_hardware_rdma()).count();
        if cards == 0 && self.choices.roce == Roce::Soft {
            Some("roce: {soft: true}  # no port has RDMA hardware; `roce: off` gives TCP only")
        } else if cards == 0 {
            Some("roce: off  # no port has RDMA hardware")
        } else if cards < fast.len() {
            Some("roce: off  # only some ports have RDMA hardware")
        } else if self.choices.roce == Roce::Off {
            Some("roce: off  # the cards have RDMA, but see the end of this file")
        } else {
            None
        }
    }

    fn shape(&self, shape: &Shape) -> Vec<String> {
        let heading = match shape.layout {
            Layout::Switch => "nodes:",
            _ => "nodes:  # each east port is cabled to the next node's west port",
        };
        let mut lines = vec![heading.to_owned()];
        for (node, sides) in &shape.nodes {
            lines.extend(self.node(*node));
            for (side, functions) in sides {
                let comment = about(self.sightings.port(functions[0]));
                lines.push(format!("    {side}: {}{comment}", self.side(functions)));
            }
        }
        lines
    }

    /// One device, or a list with one for each rail.
    fn side(&self, functions: &[PortRef]) -> String {
        let mut devices = Vec::new();
        for at in functions {
            let name = &self.sightings.port(*at).link.name;
            devices.push(spelt("device", name, self.address(at)));
        }
        match &devices[..] {
            [only] => only.clone(),
            _ => format!("[{}]", devices.join(", ")),
        }
    }

    fn mesh(&self) -> Vec<String> {
        let mut lines = vec!["nodes:".to_owned()];
        for node in self.hosts.node_ids() {
            lines.extend(self.node(node));
        }
        lines.push("cables:  # three or more ends share a switch".into());
        let (usual_mtu, _) = self.mtu(&self.main_ports());
        for segment in &self.cabling.segments {
            let comment = about(self.sightings.port(segment.ports[0]));
            lines.push(format!("  - {}{comment}", self.cable(segment, usual_mtu)));
        }
        lines
    }

    /// A list of ends or, if the cable has settings of its own, a map.
    fn cable(&self, segment: &Segment, usual_mtu: u32) -> String {
        let mut ends = Vec::new();
        for at in &segment.ports {
            let device = &self.sightings.port(*at).link.name;
            let name = format!("{}:{device}", self.hosts.node_name(*at));
            ends.push(spelt("port", &name, self.address(at)));
        }
        let ends = format!("[{}]", ends.join(", "));

        let mut keys = String::new();
        if segment.medium == Medium::Switch && segment.ports.len() == 2 {
            keys += ", switch: true";
        }
        let (mtu, _) = self.mtu(&segment.ports);
        if self.is_lan(segment) {
            keys += &format!(", roce: off, mtu: {}", self.present_mtu(&segment.ports));
        } else if mtu != usual_mtu {
            keys += &format!(", mtu: {mtu}");
        }
        if keys.is_empty() {
            ends
        } else {
            format!("{{ends: {ends}{keys}}}")
        }
    }

    fn node(&self, node: NodeId) -> Vec<String> {
        let Node { name, host, .. } = &self.hosts.nodes[node];
        let mut lines = vec![
            format!("  - name: {}", json!(name)),
            format!("    id: {}", self.addresses.ids[node]),
            // Without this line, ssh would follow the name when that is changed.
            format!("    host: {}", json!(host)),
        ];
        if let Some(address) = self.addresses.nodes.get(&node) {
            lines.push(format!("    address: {address}"));
        }
        lines
    }

    fn address(&self, at: &PortRef) -> Option<Ipv4Net> {
        self.addresses.ports.get(at).copied()
    }

    fn ports<'a>(&'a self, ports: &'a [PortRef]) -> impl Iterator<Item = &'a PortFacts> {
        ports.iter().map(|at| self.sightings.port(*at))
    }

    /// Whether the segment is an ordinary network beside a mesh's RDMA cables.
    fn is_lan(&self, segment: &Segment) -> bool {
        self.cabling.shape.is_none()
            && !self.has_cards(segment)
            && self
                .cabling
                .segments
                .iter()
                .any(|other| self.has_cards(other))
    }

    fn has_cards(&self, segment: &Segment) -> bool {
        self.ports(&segment.ports).all(PortFacts::has_hardware_rdma)
    }

    fn fast_segments(&self) -> impl Iterator<Item = &Segment> {
        self.cabling
            .segments
            .iter()
            .filter(|segment| !self.is_lan(segment))
    }

    /// The ports that decide the file's `mtu`. In a mesh, any other cable can have its own.
    fn main_ports(&self) -> Vec<PortRef> {
        if self.cabling.shape.is_some() {
            return self.cabling.ports().collect();
        }
        match self.fast_segments().next() {
            Some(first) => first.ports.clone(),
            None => Vec::new(),
        }
    }

    fn present_mtu(&self, ports: &[PortRef]) -> u32 {
        self.ports(ports)
            .map(|port| port.link.mtu)
            .min()
            .unwrap_or(JUMBO)
            .clamp(MIN_MTU, MAX_MTU)
    }

    /// The MTU for these ports, and why. Ports that are in use keep theirs.
    /// Others get jumbo frames, unless they have more already.
    fn mtu(&self, ports: &[PortRef]) -> (u32, &'static str) {
        let present = self.present_mtu(ports);
        let is_in_use = self
            .ports(ports)
            .any(|port| !port.link.addresses.is_empty());
        match self.ports(ports).map(best_mtu).min() {
            Some(best) if best > present && !is_in_use => (best, "every port takes it"),
            _ => (present, "as the ports have it now"),
        }
    }
}

/// A port's name or, if it keeps an address, a map with the name under `key`.
fn spelt(key: &str, name: &str, address: Option<Ipv4Net>) -> String {
    let name = json!(name);
    match address {
        Some(address) => format!("{{{key}: {name}, address: {address}}}"),
        None => name.to_string(),
    }
}

fn best_mtu(port: &PortFacts) -> u32 {
    let usual = if is_thunderbolt(port) { MAX_MTU } else { JUMBO };
    port.link.max_mtu.unwrap_or(usual).min(usual)
}

/// A comment for the end of a port's line.
fn about(port: &PortFacts) -> String {
    let mut parts = Vec::new();
    parts.extend(port.driver.clone());
    parts.extend(port.link.pci.clone());
    if let Some(speed) = port.speed_mbps {
        parts.push(format!("{speed} Mb/s"));
    }
    let about = as_comment(&parts.join(", "));
    if about.is_empty() {
        about
    } else {
        format!("  # {about}")
    }
}
