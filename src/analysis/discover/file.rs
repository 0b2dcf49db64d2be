//! Writes a discovered fabric as a commented topology file.

use std::collections::BTreeSet;
use std::path::Path;

use ipnet::Ipv4Net;
use serde_json::json;

use super::Sightings;
use super::shape::Shape;
use crate::fabric;
use crate::fabric::topology::{Layout, Topology};
use crate::plan::card::CHAINING;
use crate::plan::facts::PortFacts;
use crate::text::printable;

const JUMBO: u32 = 9000;

/// The address that someone gave the port, if it could be a fabric's.
fn address(port: &PortFacts) -> Option<Ipv4Net> {
    port.link.addresses.iter().copied().find(|net| net.prefix_len() < 32 && !net.addr().is_link_local())
}

/// The result is read back, so what is printed is a file that hopring takes.
pub fn write(hosts: &Topology, sightings: &Sightings, shape: &Shape) -> Result<String, String> {
    let checked =
        |text: String| fabric::parse(&text, Path::new("the result")).map(|_| text).map_err(|error| error.message);
    checked(text(hosts, sightings, shape, true)).or_else(|why| {
        let note =
            format!("# The ports' present addresses are left out, as they make no fabric:\n# {}\n", printable(&why));
        checked(note + &text(hosts, sightings, shape, false))
    })
}

fn text(hosts: &Topology, sightings: &Sightings, shape: &Shape, keep_addresses: bool) -> String {
    let ports: Vec<&PortFacts> =
        shape.nodes.iter().flat_map(|(_, sides)| sides.values().flatten()).map(|at| sightings.port(*at)).collect();
    let kept = |port: &PortFacts| address(port).filter(|_| keep_addresses);
    let networks: BTreeSet<Ipv4Net> = ports.iter().filter_map(|port| Some(kept(port)?.trunc())).collect();
    let rails = shape.nodes[0].1.values().map(Vec::len).max().unwrap_or(1);

    let mut lines = vec![
        "# Found by hopring discover. Read it through, then run hopring plan on it.".to_owned(),
        format!("layout: {}", shape.layout),
    ];
    if shape.layout != Layout::Switch {
        lines.push(format!("transit: {}", transit(sightings, networks.len() > rails)));
    }
    let mtu = ports
        .iter()
        .map(|port| if networks.is_empty() { port.link.max_mtu.unwrap_or(JUMBO).min(JUMBO) } else { port.link.mtu })
        .min();
    lines.extend(mtu.map(|mtu| {
        format!(
            "mtu: {mtu}  # {}",
            if networks.is_empty() { "every port takes it" } else { "as the ports have it now" }
        )
    }));
    lines.extend(
        hosts.ssh.config.as_ref().map(|config| format!("ssh: {{config: {}}}", json!(config.to_string_lossy()))),
    );
    match ports.iter().filter(|port| port.rdma.as_ref().is_some_and(|rdma| !rdma.soft)).count() {
        0 => lines.push("roce: {soft: true}  # no port has RDMA hardware; `roce: off` gives TCP only".into()),
        cards if cards < ports.len() => lines.push("roce: off  # only some ports have RDMA hardware".into()),
        _ => {}
    }
    lines.push(format!(
        "nodes:{}",
        if shape.layout == Layout::Switch { "" } else { "  # each east port is cabled to the next node's west port" }
    ));
    for (node, sides) in &shape.nodes {
        let node = &hosts.nodes[*node];
        lines.push(format!("  - name: {}", json!(node.name)));
        lines.extend((node.host != node.name).then(|| format!("    host: {}", json!(node.host))));
        for (side, places) in sides {
            let spelt = places.iter().map(|at| sightings.port(*at)).map(|port| match kept(port) {
                Some(address) => format!("{{device: {}, address: {address}}}", json!(port.link.name)),
                None => json!(port.link.name).to_string(),
            });
            let (spelt, first) = (spelt.collect::<Vec<_>>().join(", "), sightings.port(places[0]));
            let about =
                [first.driver.clone(), first.link.pci.clone(), first.speed_mbps.map(|speed| format!("{speed} Mb/s"))];
            let about = printable(&about.into_iter().flatten().collect::<Vec<_>>().join(", "));
            let comment = if about.is_empty() { about } else { format!("  # {about}") };
            lines.push(if rails == 1 {
                format!("    {side}: {spelt}{comment}")
            } else {
                format!("    {side}: [{spelt}]{comment}")
            });
        }
    }
    lines.join("\n") + "\n"
}

fn transit(sightings: &Sightings, network_per_cable: bool) -> &'static str {
    let chaining = || sightings.firmware.iter().filter_map(|card| card.rows.get(CHAINING));
    let all_list_it = chaining().count() >= sightings.ports.len();
    if network_per_cable {
        "routed  # each cable has a network of its own already"
    } else if all_list_it && chaining().all(|row| row.next_boot == Some(1)) {
        "firmware  # host chaining is on already"
    } else if all_list_it {
        "tc  # needs no reboot; the cards also list host chaining, which is `firmware`"
    } else {
        "tc  # or `routed`; not every card lists host chaining"
    }
}
