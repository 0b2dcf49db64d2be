//! The monitor's beliefs in Prometheus's text format. What is unknown has no sample.

use super::monitor::{Belief, Monitor};
use crate::fabric::Port;

pub fn render(monitor: &Monitor) -> String {
    // A node's name holds nothing that a label would need escaped. A device's may.
    let nodes = monitor.topology.nodes.iter().zip(&monitor.nodes);
    let nodes =
        nodes.filter_map(|(node, up)| Some((format!("node=\"{}\"", node.name), f64::from((*up)?))));
    let cables = |value: &dyn Fn(usize, &Belief) -> Option<f64>| {
        let sample = |(number, cable): (usize, _)| {
            let end = monitor.topology.fabric.cables()[number].from;
            let Port { name, rail, .. } = monitor.topology.port(end);
            let side = name.replace('\\', r"\\").replace('"', "\\\"");
            let labels = format!(
                "node=\"{}\",side=\"{side}\",rail=\"{rail}\"",
                monitor.topology.node_name(end)
            );
            Some((labels, value(number, cable)?))
        };
        monitor
            .cables
            .iter()
            .enumerate()
            .filter_map(sample)
            .collect::<Vec<_>>()
    };
    let when_up = |cable: &Belief, value: Option<f64>| value.filter(|_| cable.up == Some(true));
    let families = [
        (
            "node_up",
            "gauge",
            "The node's agent answers.",
            nodes.collect(),
        ),
        (
            "cable_up",
            "gauge",
            "Frames cross the cable both ways.",
            cables(&|_, cable| cable.up.map(f64::from)),
        ),
        (
            "cable_changes_total",
            "counter",
            "Times the cable went up or down.",
            cables(&|_, cable| Some(cable.changes as f64)),
        ),
        (
            "cable_avoided",
            "gauge",
            "Node addresses are routed round the cable.",
            cables(&|number, _| Some(monitor.avoided.cables.contains(&number).into())),
        ),
        (
            "path_up",
            "gauge",
            "Probes across the cable pass: RDMA, or TCP with RoCE off.",
            cables(&|_, c| when_up(c, c.carries.map(f64::from))),
        ),
        (
            "path_latency_seconds",
            "gauge",
            "The last probe's median half round trip.",
            cables(&|_, c| when_up(c, c.latency_us.map(|us| us / 1e6))),
        ),
    ];
    let family = |(name, kind, help, samples): (&str, &str, &str, Vec<(String, f64)>)| {
        let samples: String = samples
            .iter()
            .map(|(labels, value)| format!("hopring_{name}{{{labels}}} {value}\n"))
            .collect();
        format!("# HELP hopring_{name} {help}\n# TYPE hopring_{name} {kind}\n{samples}")
    };
    families.map(family).concat()
}
