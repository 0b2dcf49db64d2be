//! The keys of a topology file's top level and of its small sections.

use std::path::Path;
use std::sync::Arc;

use super::drafts::Draft;
use super::ports::{Ports, WrittenPorts};
use super::scalars::{self, word};
use super::section::Section;
use super::tree::{Checked, Parsed, Spot, Value, quoted};
use super::{addressing, cables, card, endpoints, networks, nodes, units};
use crate::fabric::graph::{Fabric, Outage};
use crate::fabric::paths::PathTable;
use crate::fabric::{
    DEFAULT_SUBNET, Expect, Layout, NodeId, RoceVersion, Ssh, Topology, Transit, Transport,
    short_way,
};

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
    ("relay", Transit::Relay),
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

/// The topology that a document describes. `folder` holds its file.
pub fn read(root: &Value, folder: &Path) -> Checked<Topology> {
    let (mut topology, written) =
        Section::read(Some(root), |keys| settings(keys, root.at, folder))?;
    let Some(list) = written.nodes else {
        let order = match topology.layout {
            Layout::Mesh => "",
            _ => " in cable order",
        };
        return Err(root.at.mistake(format!(
            "`nodes` is missing. List them{order}: `nodes: [n1, n2]`."
        )));
    };
    check_transit(topology.layout, topology.transit)
        .map_err(|message| written.transit_at.mistake(message))?;

    let default_ports = Section::read(written.ports, WrittenPorts::read)?;
    let ports = Ports::new(topology.layout, default_ports)?;
    let mut drafts = nodes::read(list, &ports)?;
    topology.fabric = fabric(topology.layout, written.cables, &mut drafts, root.at)?;
    topology.paths = Arc::new(PathTable::new(&topology.fabric, &Outage::default()));
    check_joined(&topology.paths, &drafts)?;
    if topology.heals_itself {
        check_can_heal_itself(&topology).map_err(|message| written.heal_at.mistake(message))?;
    }
    topology.nodes = addressing::assign(&topology, &drafts)
        .map_err(|message| written.subnet_at.mistake(message))?;
    networks::check(&topology, &drafts)?;
    short_way::assign(&mut topology);
    if topology.has_relays() {
        check_can_relay(&topology).map_err(|message| written.transit_at.mistake(message))?;
    }
    Ok(topology)
}

/// A topology that has its settings, but no nodes or cables yet. Messages list the keys in the order of reading.
fn settings<'a>(
    keys: &mut Section<'a>,
    root_at: Spot,
    folder: &Path,
) -> Checked<(Topology, Written<'a>)> {
    keys.get("version", format_version)?;
    let cables = keys.value("cables");
    let layout = match keys.get("layout", word(LAYOUTS))? {
        Some(layout) => layout,
        None if cables.is_some() => Layout::Mesh,
        None => Layout::Ring,
    };
    let written_transit = keys.located("transit", transit)?;
    let transit = match written_transit {
        Some((transit, _)) => Some(transit),
        None if layout == Layout::Mesh => Some(Transit::Routed),
        None => None,
    };
    let subnet = keys.located("subnet", networks::subnet)?;
    let heal = keys.located("heal", word(&[("manual", false), ("nodes", true)]))?;
    let topology = Topology {
        file: Default::default(),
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
        transit_at: written_transit.map_or(root_at, |(_, at)| at),
        subnet_at: subnet.map_or(root_at, |(_, at)| at),
        heal_at: heal.map_or(root_at, |(_, at)| at),
        ports: keys.value("ports"),
        nodes: keys.value("nodes"),
        cables,
    };
    Ok((topology, written))
}

/// The cabling that the layout implies or, for a mesh, that `cables` lists.
fn fabric(
    layout: Layout,
    cables: Option<&Value>,
    drafts: &mut [Draft],
    root_at: Spot,
) -> Checked<Fabric> {
    let rails = drafts[0].ports.last().map_or(1, |port| port.rail.0 + 1);
    match (layout.fabric(drafts.len(), rails), cables) {
        (Some(fabric), None) => Ok(fabric),
        (None, Some(cables)) => cables::read(cables, drafts),
        (Some(_), Some(cables)) => Err(cables.at.mistake(format!(
            "a {layout} implies its cables. Remove these, or write `layout: mesh`."
        ))),
        (None, None) => {
            Err(root_at.mistake("a mesh needs `cables`. List each as `- [n1:PORT, n2:PORT]`."))
        }
    }
}

fn check_joined(paths: &PathTable, drafts: &[Draft]) -> Checked<()> {
    let Some(apart) = paths.cut_off_from(NodeId::FIRST) else {
        return Ok(());
    };
    let apart = &drafts[apart];
    let cable = apart.ports.first().map_or(apart.at, |port| port.device_at);
    Err(cable.mistake(format!(
        "the cabling is in more than one part: nothing leads from {} to {}. \
         Add the cable that joins them, or give each part its own file.",
        drafts[0].name, apart.name
    )))
}

fn check_can_heal_itself(topology: &Topology) -> Parsed<()> {
    if !topology.fabric.has_loop() {
        return Err(
            "these cables make no loop, so there is no second way for the nodes to take. Remove `heal`.".into(),
        );
    }
    if let Some(transit) = topology.transit
        && topology.is_bridged()
    {
        return Err(format!(
            "under `{transit}`, frames pass through a node without being routed, so a routing daemon cannot turn them \
             round. Use `transit: routed`, or remove `heal` and run hopring watch --heal."
        ));
    }
    Ok(())
}

fn check_can_relay(topology: &Topology) -> Parsed<()> {
    if topology.transport() != Transport::Rdma || topology.roce.version == Some(RoceVersion::V1) {
        return Err(
            "`relay` carries RoCE v2, which this file turns off. Use `transit: routed`.".into(),
        );
    }
    if short_way::are_wanted(topology) && !short_way::exist(topology) {
        return Err(format!(
            "`relay` needs a second address for each port, and {} has no room for them. Use a larger `subnet`.",
            topology.subnet
        ));
    }
    Ok(())
}

fn check_transit(layout: Layout, transit: Option<Transit>) -> Parsed<()> {
    match (layout, transit) {
        (Layout::Switch, Some(_)) => Err(
            "on a switch no node passes traffic on. Remove `transit`, or change `layout`.".into(),
        ),
        (Layout::Ring | Layout::Chain, None) => Err(format!(
            "a {layout} needs `transit`. Add it with the value firmware, routed, relay or tc."
        )),
        (Layout::Mesh, Some(transit @ (Transit::Firmware | Transit::Tc | Transit::Relay))) => {
            Err(format!(
                "`{transit}` passes frames between the two ports of a ring or chain. A mesh needs `routed`."
            ))
        }
        _ => Ok(()),
    }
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
