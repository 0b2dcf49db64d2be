//! The settings that a switch needs to match the nodes, in no vendor's syntax.

use super::title::title;
use crate::error::{Error, Result};
use crate::fabric::{Layout, Medium, Port, Rail, RoceVersion, Segment, Topology, Trust};
use crate::plan::roce::Profile;
use crate::text::printable;

/// The Ethernet header, a VLAN tag and the checksum, which some switches count in their MTU.
const FRAME_OVERHEAD: u32 = 22;

pub fn checklist(topology: &Topology) -> Result<String> {
    let switches = topology
        .fabric
        .segments()
        .iter()
        .filter(|segment| segment.medium == Medium::Switch && segment.rail == Rail(0));
    let lists: String = switches.map(|switch| of_switch(topology, switch)).collect();
    if lists.is_empty() {
        let layout = if topology.layout == Layout::Mesh {
            "this mesh".into()
        } else {
            format!("a {}", topology.layout)
        };
        return Err(Error::bad_input(format!(
            "{layout} has no switch. `hopring export cabling` lists its cables."
        )));
    }
    Ok(format!("Switch checklist for {}{lists}", title(topology)))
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
    let ports = match topology.layout {
        Layout::Mesh => printable(
            &Vec::from_iter(switch.ports.iter().map(|port| topology.label(*port))).join(", "),
        ),
        _ => "a node".into(),
    };
    format!(
        "\n{}\n\n{items}",
        textwrap::fill(&format!("On every port that leads to {ports}:"), 100)
    )
}

fn roce(profile: &Profile) -> Vec<String> {
    let (priority, dscp) = (profile.priority, profile.dscp.0);
    // RoCE v1 has no IP header, so neither DSCP nor ECN.
    let has_ip = profile.version == RoceVersion::V2;
    let mut items = vec![
        match profile.trust {
            Trust::Dscp if has_ip => {
                format!("Trust DSCP, and map DSCP {dscp} to priority {priority}. That is RoCE.")
            }
            _ => format!(
                "Trust 802.1p. RoCE has priority {priority}, which only frames with a VLAN tag carry."
            ),
        },
        match (profile.pfc, profile.pause) {
            (true, _) => {
                format!(
                    "PFC on priority {priority} only, both ways, with a lossless buffer. Global pause off."
                )
            }
            (_, true) => {
                "Global pause on, both ways, and PFC off. The cards do one or the other.".into()
            }
            _ => "PFC and global pause off. The cards send again what is lost.".into(),
        },
        "DCBX off, so that the switch does not change the cards' settings.".into(),
    ];
    if profile.ecn && has_ip {
        let (cnp_dscp, cnp_priority) = (profile.cnp_dscp.0, profile.cnp_priority);
        items.extend([
            format!("ECN marking on the queue of priority {priority}, so that senders slow down before it fills."),
            format!("DSCP {cnp_dscp} to priority {cnp_priority}, served first. Congestion notices must not queue."),
        ]);
    } else {
        items.push("No ECN marking. The nodes do not act on it.".into());
    }
    items
}
