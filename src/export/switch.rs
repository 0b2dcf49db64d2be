//! The settings that a switch needs to match the nodes, in no vendor's syntax.

use super::title::title;
use crate::error::{Error, Result};
use crate::fabric::{Layout, Medium, Port, Rail, RoceVersion, Segment, Topology, Trust};
use crate::plan::roce::Profile;
use crate::text::printable;

/// The Ethernet header, a VLAN tag and the checksum, which some switches count in their MTU.
const FRAME_OVERHEAD: u32 = 22;

/// The switches of rail 0. Every other rail is laid out alike.
pub fn on_first_rail(topology: &Topology) -> Vec<&Segment> {
    let segments = topology.fabric.segments();
    segments
        .iter()
        .filter(|segment| segment.medium == Medium::Switch && segment.rail == Rail(0))
        .collect()
}

pub fn checklist(topology: &Topology) -> Result<String> {
    let switches = on_first_rail(topology);
    if switches.is_empty() {
        let layout = if topology.layout == Layout::Mesh {
            "this mesh".into()
        } else {
            format!("a {}", topology.layout)
        };
        return Err(Error::bad_input(format!(
            "{layout} has no switch. `hopring export cabling` lists its cables."
        )));
    }
    let mut text = format!("Switch checklist for {}", title(topology));
    for switch in switches {
        text += &of_switch(topology, switch);
    }
    Ok(text)
}

fn of_switch(topology: &Topology, switch: &Segment) -> String {
    let Port { mtu, rdma, .. } = *topology.port(switch.ports[0]);
    let frame = mtu + FRAME_OVERHEAD;
    let mut items = vec![
        format!("MTU {mtu} or more ({frame} if the switch counts whole frames). With less, only large messages fail."),
        "Edge ports (portfast). Spanning tree would block a port for many seconds whenever its link bounces.".into(),
        "One untagged VLAN for each rail, and no link aggregation. The nodes expect one network to a rail.".into(),
    ];
    if let Some(mbps) = topology.expect.speed_mbps
        && !switch.tcp_only
    {
        items.push(format!(
            "Speed {} Gb/s, which the topology expects.",
            f64::from(mbps) / 1000.0
        ));
    }
    if rdma {
        items.extend(roce(&Profile::of(topology)));
    }
    let options = textwrap::Options::new(100)
        .initial_indent("[ ] ")
        .subsequent_indent("    ");
    let items: String = items
        .iter()
        .map(|item| textwrap::fill(item, &options) + "\n")
        .collect();
    let ports = if topology.layout == Layout::Mesh {
        let labels: Vec<String> = switch
            .ports
            .iter()
            .map(|port| topology.label(*port))
            .collect();
        printable(&labels.join(", "))
    } else {
        "a node".into()
    };
    format!(
        "\n{}\n\n{items}",
        textwrap::fill(&format!("On every port that leads to {ports}:"), 100)
    )
}

fn roce(profile: &Profile) -> Vec<String> {
    let priority = profile.priority;
    // RoCE v1 has no IP header, so neither DSCP nor ECN.
    let has_ip = profile.version == RoceVersion::V2;
    let mut items = Vec::new();
    if profile.trust == Trust::Dscp && has_ip {
        let dscp = profile.dscp.0;
        items.push(format!(
            "Trust DSCP, and map DSCP {dscp} to priority {priority}. That is RoCE."
        ));
    } else {
        items.push(format!(
            "Trust 802.1p. RoCE has priority {priority}, which only frames with a VLAN tag carry."
        ));
    }
    if profile.pfc {
        items.push(format!(
            "PFC on priority {priority} only, both ways, with a lossless buffer. Global pause off."
        ));
    } else if profile.pause {
        items
            .push("Global pause on, both ways, and PFC off. The cards do one or the other.".into());
    } else {
        items.push("PFC and global pause off. The cards send again what is lost.".into());
    }
    items.push("DCBX off, so that the switch does not change the cards' settings.".into());
    if profile.ecn && has_ip {
        let cnp_dscp = profile.cnp_dscp.0;
        let cnp_priority = profile.cnp_priority;
        items.extend([
            format!("ECN marking on the queue of priority {priority}, so that senders slow down before it fills."),
            format!("DSCP {cnp_dscp} to priority {cnp_priority}, served first. Congestion notices must not queue."),
        ]);
    } else {
        items.push("No ECN marking. The nodes do not act on it.".into());
    }
    items
}
