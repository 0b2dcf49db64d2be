//! The keys of a topology file's top level and of its small sections.

use std::path::Path;
use std::sync::Arc;

use super::ports::{Ports, WrittenPorts};
use super::scalars::{self, word};
use super::section::Section;
use super::tree::{Checked, Parsed, Spot, Value, quoted};
use super::{addressing, cables, card, endpoints, networks, nodes, units};
use crate::fabric::graph::{Fabric, Outage};
use crate::fabric::paths::PathTable;
use crate::fabric::{DEFAULT_SUBNET, Expect, Layout, Ssh, Topology, Transit};

const DEFAULT_MTU: u32 = 9000;

const LAYOUTS: &[(&str, Layout)] = &[
    ("ring", Layout::Ring),
    ("chain", Layout::Chain),
    ("switch", Layout::Switch),
    ("mesh", Layout::Mesh),
];
const TRANSITS: &[(&str, Transit)] = &[
    ("firmware", Transit::Firmware),
    ("tc", Transit::Tc),
    ("routed", Transit::Routed),
];

/// The keys that can be read only once the others are known, and the places that a later mistake points at.
struct Written<'a> {
    transit_at: Spot,
    subnet_at: Spot,
    heal_at: Spot,
    ports: Option<&'a Value>,
    nodes: Option<&'a Value>,
    cables: Option<&'a Value>,
}

/// `folder` holds the file.
pub fn read(root: &Value, folder: &Path) -> Checked<Topology> {
    let (mut topology, written) = Section::read(Some(root), |keys| {
        keys.get("version", format_version)?;
        let cables = keys.value("cables");
        let layout = keys
            .get("layout", word(LAYOUTS))?
            .unwrap_or(if cables.is_some() {
                Layout::Mesh
            } else {
                Layout::Ring
            });
        let written_transit = keys.located("transit", transit)?;
        let transit = written_transit
            .map(|(transit, _)| transit)
            .or((layout == Layout::Mesh).then_some(Transit::Routed));
        let subnet = keys.located("subnet", networks::subnet)?;
        let heal = keys.located("heal", word(&[("manual", false), ("nodes", true)]))?;
        let topology = Topology {
            name: keys.get("name", scalars::label)?,
            layout,
            transit,
            subnet: subnet.map_or(DEFAULT_SUBNET, |(subnet, _)| subnet),
            mtu: keys.get("mtu", card::mtu)?.unwrap_or(DEFAULT_MTU),
            fec: keys.get("fec", card::fec)?,
            devlink: card::devlink(keys.value("devlink"))?,
            ssh: ssh(keys.value("ssh"), folder)?,
            roce: card::roce(keys.value("roce"))?,
            expect: expect(keys.value("expect"))?,
            open_firewall: keys
                .get("firewall", word(&[("leave", false), ("open", true)]))?
                .unwrap_or(false),
            heals_itself: heal.is_some_and(|(by_nodes, _)| by_nodes),
            nodes: Vec::new(),
            fabric: Fabric::default(),
            paths: Arc::default(),
        };
        let written = Written {
            transit_at: written_transit.map_or(root.at, |(_, at)| at),
            subnet_at: subnet.map_or(root.at, |(_, at)| at),
            heal_at: heal.map_or(root.at, |(_, at)| at),
            ports: keys.value("ports"),
            nodes: keys.value("nodes"),
            cables,
        };
        Ok((topology, written))
    })?;
    let list = written.nodes.ok_or_else(|| {
        let order = if topology.layout == Layout::Mesh {
            ""
        } else {
            " in cable order"
        };
        root.at.mistake(format!(
            "`nodes` is missing. List them{order}: `nodes: [n1, n2]`."
        ))
    })?;
    if let Some(message) = transit_mistake(topology.layout, topology.transit) {
        return Err(written.transit_at.mistake(message));
    }

    let ports = Ports::new(
        topology.layout,
        Section::read(written.ports, WrittenPorts::read)?,
    )?;
    let mut drafts = nodes::read(list, &ports)?;
    let rails = drafts[0].ports.last().map_or(1, |port| port.rail.0 + 1);
    topology.fabric = match (topology.layout.fabric(drafts.len(), rails), written.cables) {
        (Some(fabric), None) => fabric,
        (None, Some(cables)) => cables::read(cables, &mut drafts)?,
        (Some(_), Some(cables)) => {
            let layout = topology.layout;
            return Err(cables.at.mistake(format!(
                "a {layout} implies its cables. Remove these, or write `layout: mesh`."
            )));
        }
        (None, None) => {
            return Err(root
                .at
                .mistake("a mesh needs `cables`. List each as `- [n1:PORT, n2:PORT]`."));
        }
    };
    topology.paths = Arc::new(PathTable::new(&topology.fabric, &Outage::default()));
    if let Some(apart) = topology.paths.cut_off_from(0) {
        let [first, apart] = [&drafts[0], &drafts[apart]];
        let cable = apart.ports.first().map_or(apart.at, |port| port.device_at);
        return Err(cable.mistake(format!(
            "the cabling is in more than one part: nothing leads from {} to {}. Add the cable that joins them, or give each part its own file.",
            first.name, apart.name
        )));
    }
    if let Some(reason) = cannot_heal_itself(&topology).filter(|_| topology.heals_itself) {
        return Err(written.heal_at.mistake(reason));
    }
    topology.nodes = addressing::assign(&topology, &drafts)
        .map_err(|message| written.subnet_at.mistake(message))?;
    networks::check(&topology, &drafts)?;
    Ok(topology)
}

fn cannot_heal_itself(topology: &Topology) -> Option<String> {
    if !topology.fabric.has_loop() {
        return Some(
            "these cables make no loop, so there is no second way for the nodes to take. Remove `heal`.".into(),
        );
    }
    let transit = topology.transit.filter(|_| topology.is_bridged())?;
    Some(format!(
        "under `{transit}`, frames pass through a node without being routed, so a routing daemon cannot turn them \
         round. Use `transit: routed`, or remove `heal` and run hopring watch --heal."
    ))
}

fn transit_mistake(layout: Layout, transit: Option<Transit>) -> Option<String> {
    Some(match (layout, transit) {
        (Layout::Switch, Some(_)) => {
            "on a switch no node passes traffic on. Remove `transit`, or change `layout`.".into()
        }
        (Layout::Ring | Layout::Chain, None) => {
            format!("a {layout} needs `transit`. Add it with the value firmware, tc or routed.")
        }
        (Layout::Mesh, Some(transit @ (Transit::Firmware | Transit::Tc))) => {
            format!(
                "`{transit}` passes frames between the two ports of a ring or chain. A mesh needs `routed`."
            )
        }
        _ => return None,
    })
}

fn transit(text: &str) -> Parsed<Transit> {
    if text.to_ascii_lowercase().contains("chain") {
        return Err(format!(
            "{} is not a transit. For host chaining, write `firmware`.",
            quoted(text)
        ));
    }
    word(TRANSITS)(text)
}

fn format_version(text: &str) -> Parsed<()> {
    match text.trim_start_matches(['v', 'V']) {
        "1" | "1.0" => Ok(()),
        _ => Err(format!(
            "this hopring reads format version 1, not {}. Write 1, or upgrade hopring.",
            quoted(text)
        )),
    }
}

fn ssh(map: Option<&Value>, folder: &Path) -> Checked<Ssh> {
    Section::read(map, |keys| {
        Ok(Ssh {
            user: keys.get("user", endpoints::user)?,
            config: keys.get("config", |text| scalars::path(text, folder))?,
        })
    })
}

fn expect(map: Option<&Value>) -> Checked<Expect> {
    Section::read(map, |keys| {
        Ok(Expect {
            speed_mbps: keys.get("speed", units::speed)?,
            neighbour_latency_us: keys.get("neighbour_latency", units::latency)?,
            bandwidth_mbps: keys.get("bandwidth", units::speed)?,
        })
    })
}
