//! Writes a discovered fabric as a commented topology file.

use ipnet::Ipv4Net;
use serde_json::json;

use super::addresses::Addresses;
use super::cabling::Cabling;
use super::choices::{Choices, is_thunderbolt};
use super::shape::Shape;
use super::sightings::Sightings;
use crate::fabric::{DEFAULT_SUBNET, Layout, MAX_MTU, MIN_MTU, Medium, PortRef, Segment, Topology};
use crate::facts::PortFacts;
use crate::text::printable;

const JUMBO: u32 = 9000;

struct Writer<'a> {
    hosts: &'a Topology,
    sightings: &'a Sightings,
    cabling: &'a Cabling,
    addresses: &'a Addresses,
}

pub fn text(
    hosts: &Topology,
    sightings: &Sightings,
    cabling: &Cabling,
    addresses: &Addresses,
    choices: &Choices,
) -> String {
    let writer = Writer {
        hosts,
        sightings,
        cabling,
        addresses,
    };
    let mut lines = writer.top_level(choices);
    lines.extend(
        cabling
            .shape
            .as_ref()
            .map_or_else(|| writer.mesh(), |shape| writer.shape(shape)),
    );
    lines.join("\n") + "\n"
}

/// The comment that ends the file.
pub fn left_out(entries: &[String]) -> String {
    let lines = entries
        .iter()
        .flat_map(|entry| entry.lines())
        .map(|line| format!("#   {}\n", printable(line)));
    // YAML also ends a line, and so a comment, at these.
    let lines = String::from_iter(lines).replace(['\u{2028}', '\u{2029}'], " ");
    if lines.is_empty() {
        lines
    } else {
        format!("\n# Left out:\n{lines}")
    }
}

impl Writer<'_> {
    fn top_level(&self, choices: &Choices) -> Vec<String> {
        let mut lines = vec![
            "# Found by hopring discover. Read it through, then run hopring plan on it.".to_owned(),
            format!("layout: {}", self.cabling.layout()),
        ];
        lines.extend(
            choices
                .transit
                .map(|(transit, why)| format!("transit: {transit}  # {why}")),
        );
        if self.addresses.subnet != DEFAULT_SUBNET {
            lines.push(format!(
                "subnet: {}  # for the addresses that are not given below",
                self.addresses.subnet
            ));
        }
        let (mtu, why) = self.mtu(&self.main_ports());
        lines.push(format!("mtu: {mtu}  # {why}"));
        let config = self.hosts.ssh.config.as_ref();
        lines.extend(
            config.map(|config| format!("ssh: {{config: {}}}", json!(config.to_string_lossy()))),
        );
        let fast = Vec::from_iter(
            self.fast_segments()
                .flat_map(|segment| self.ports(&segment.ports)),
        );
        match fast.iter().filter(|port| port.has_hardware_rdma()).count() {
            0 if choices.soft => lines.push(
                "roce: {soft: true}  # no port has RDMA hardware; `roce: off` gives TCP only"
                    .into(),
            ),
            0 => lines.push("roce: off  # no port has RDMA hardware".into()),
            cards if cards < fast.len() => {
                lines.push("roce: off  # only some ports have RDMA hardware".into())
            }
            _ => {}
        }
        lines
    }

    fn shape(&self, shape: &Shape) -> Vec<String> {
        let order = "  # each east port is cabled to the next node's west port";
        let mut lines = vec![format!(
            "nodes:{}",
            if shape.layout == Layout::Switch {
                ""
            } else {
                order
            }
        )];
        for (node, sides) in &shape.nodes {
            lines.extend(self.node(*node));
            for (side, functions) in sides {
                let function = |at: &PortRef| {
                    spelt(
                        "device",
                        &self.sightings.port(*at).link.name,
                        self.address(at),
                    )
                };
                let spelt = Vec::from_iter(functions.iter().map(function)).join(", ");
                let value = if functions.len() == 1 {
                    spelt
                } else {
                    format!("[{spelt}]")
                };
                lines.push(format!(
                    "    {side}: {value}{}",
                    about(self.sightings.port(functions[0]))
                ));
            }
        }
        lines
    }

    fn mesh(&self) -> Vec<String> {
        let mut lines = vec!["nodes:".to_owned()];
        lines.extend((0..self.hosts.nodes.len()).flat_map(|node| self.node(node)));
        lines.push("cables:  # three or more ends share a switch".into());
        let (usual_mtu, _) = self.mtu(&self.main_ports());
        for segment in &self.cabling.segments {
            let end = |at: &PortRef| {
                let name = format!(
                    "{}:{}",
                    self.hosts.node_name(*at),
                    self.sightings.port(*at).link.name
                );
                spelt("port", &name, self.address(at))
            };
            let ends = format!(
                "[{}]",
                Vec::from_iter(segment.ports.iter().map(end)).join(", ")
            );
            let mut keys = String::new();
            if segment.medium == Medium::Switch && segment.ports.len() == 2 {
                keys += ", switch: true";
            }
            if self.is_lan(segment) {
                keys += &format!(", roce: off, mtu: {}", self.present_mtu(&segment.ports));
            } else if self.mtu(&segment.ports).0 != usual_mtu {
                keys += &format!(", mtu: {}", self.mtu(&segment.ports).0);
            }
            let cable = if keys.is_empty() {
                ends
            } else {
                format!("{{ends: {ends}{keys}}}")
            };
            lines.push(format!(
                "  - {cable}{}",
                about(self.sightings.port(segment.ports[0]))
            ));
        }
        lines
    }

    fn node(&self, position: usize) -> Vec<String> {
        let node = &self.hosts.nodes[position];
        let mut lines = vec![format!("  - name: {}", json!(node.name))];
        lines.extend((node.host != node.name).then(|| format!("    host: {}", json!(node.host))));
        lines.push(format!("    id: {}", self.addresses.ids[position]));
        lines.extend(
            self.addresses
                .nodes
                .get(&position)
                .map(|address| format!("    address: {address}")),
        );
        lines
    }

    fn address(&self, at: &PortRef) -> Option<Ipv4Net> {
        self.addresses.ports.get(at).copied()
    }

    fn ports<'a>(&'a self, ports: &'a [PortRef]) -> impl Iterator<Item = &'a PortFacts> {
        ports.iter().map(|at| self.sightings.port(*at))
    }

    /// Whether it is an ordinary network beside a mesh's RDMA cables.
    fn is_lan(&self, segment: &Segment) -> bool {
        let has_cards =
            |segment: &Segment| self.ports(&segment.ports).all(PortFacts::has_hardware_rdma);
        self.cabling.shape.is_none()
            && !has_cards(segment)
            && self.cabling.segments.iter().any(has_cards)
    }

    fn fast_segments(&self) -> impl Iterator<Item = &Segment> {
        self.cabling
            .segments
            .iter()
            .filter(|segment| !self.is_lan(segment))
    }

    /// The ports that decide the file's `mtu`. In a mesh, any other cable can have its own.
    fn main_ports(&self) -> Vec<PortRef> {
        let count = if self.cabling.shape.is_some() {
            usize::MAX
        } else {
            1
        };
        self.fast_segments()
            .take(count)
            .flat_map(|segment| segment.ports.clone())
            .collect()
    }

    fn present_mtu(&self, ports: &[PortRef]) -> u32 {
        self.ports(ports)
            .map(|port| port.link.mtu)
            .min()
            .unwrap_or(JUMBO)
            .clamp(MIN_MTU, MAX_MTU)
    }

    /// Ports that are in use keep theirs. Others get jumbo frames, unless they have more already.
    fn mtu(&self, ports: &[PortRef]) -> (u32, &'static str) {
        let best = |port: &PortFacts| {
            let usual = if is_thunderbolt(port) { MAX_MTU } else { JUMBO };
            port.link.max_mtu.unwrap_or(usual).min(usual)
        };
        let present = self.present_mtu(ports);
        let is_in_use = self
            .ports(ports)
            .any(|port| !port.link.addresses.is_empty());
        match self.ports(ports).map(best).min() {
            Some(best) if best > present && !is_in_use => (best, "every port takes it"),
            _ => (present, "as the ports have it now"),
        }
    }
}

/// A port's name or, if it keeps an address, a map with the name under `key`.
fn spelt(key: &str, name: &str, address: Option<Ipv4Net>) -> String {
    address.map_or_else(
        || json!(name).to_string(),
        |address| format!("{{{key}: {}, address: {address}}}", json!(name)),
    )
}

/// A comment for the end of a port's line.
fn about(port: &PortFacts) -> String {
    let about = [
        port.driver.clone(),
        port.link.pci.clone(),
        port.speed_mbps.map(|speed| format!("{speed} Mb/s")),
    ];
    let about = printable(&about.into_iter().flatten().collect::<Vec<_>>().join(", "));
    if about.is_empty() {
        about
    } else {
        format!("  # {about}")
    }
}
