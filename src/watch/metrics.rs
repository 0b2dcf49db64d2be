//! Serves the monitor's beliefs in Prometheus's text format. What is unknown has no sample.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use super::monitor::Monitor;
use crate::error::{Context, Result};
use crate::fabric::{CableId, Topology};

/// An HTTP server, which answers every request with the metrics that were last published.
pub struct Exporter {
    /// Where it listens, with the port that it was given.
    pub address: String,
    page: Arc<Mutex<String>>,
}

impl Exporter {
    pub fn start(address: SocketAddr) -> Result<Self> {
        let server = tiny_http::Server::http(address).context(format!("--listen {address}"))?;
        let exporter = Self {
            address: server.server_addr().to_string(),
            page: Arc::default(),
        };
        let page = exporter.page.clone();
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let text = page.lock().expect("no holder panics").clone();
                // A scraper that stalls or hangs up is its own affair, and holds up no other.
                let _ = std::thread::Builder::new()
                    .spawn(move || request.respond(tiny_http::Response::from_string(text)));
            }
        });
        Ok(exporter)
    }

    pub fn publish(&self, monitor: &Monitor) {
        *self.page.lock().expect("no holder panics") = render(monitor);
    }
}

/// One metric, with its samples so far.
struct Family {
    name: &'static str,
    text: String,
}

impl Family {
    fn new(name: &'static str, kind: &str, help: &str) -> Self {
        let text = format!("# HELP hopring_{name} {help}\n# TYPE hopring_{name} {kind}\n");
        Self { name, text }
    }

    fn add(&mut self, labels: &str, value: Option<impl Into<f64>>) {
        if let Some(value) = value {
            self.text += &format!("hopring_{}{{{labels}}} {}\n", self.name, value.into());
        }
    }
}

fn render(monitor: &Monitor) -> String {
    let topology = &monitor.topology;
    let mut node_up = Family::new("node_up", "gauge", "The node's agent answers.");
    for (node, up) in topology.nodes.iter().zip(&monitor.nodes) {
        node_up.add(&format!("node=\"{}\"", node.name), *up);
    }

    let mut cable_up = Family::new("cable_up", "gauge", "Frames cross the cable both ways.");
    let mut changes = Family::new(
        "cable_changes_total",
        "counter",
        "Times the cable went up or down.",
    );
    let mut avoided = Family::new(
        "cable_avoided",
        "gauge",
        "Node addresses are routed round the cable.",
    );
    let mut path_up = Family::new(
        "path_up",
        "gauge",
        "Probes across the cable pass: RDMA, or TCP with RoCE off.",
    );
    let mut latency = Family::new(
        "path_latency_seconds",
        "gauge",
        "The last probe's median half round trip.",
    );
    for (cable, belief) in topology.cable_ids().zip(&monitor.cables) {
        let labels = cable_labels(topology, cable);
        cable_up.add(&labels, belief.up());
        changes.add(&labels, Some(belief.changes as f64));
        avoided.add(&labels, Some(monitor.avoided.cables.contains(&cable)));
        if belief.is_up() {
            path_up.add(&labels, belief.carries);
            latency.add(&labels, belief.latency_us.map(|us| us / 1e6));
        }
    }

    let families = [node_up, cable_up, changes, avoided, path_up, latency];
    families.into_iter().map(|family| family.text).collect()
}

/// A node's name holds nothing that a label would need escaped. A device's may.
fn cable_labels(topology: &Topology, cable: CableId) -> String {
    let end = topology.fabric.cables()[cable].from;
    let port = topology.port(end);
    let side = port.name.replace('\\', r"\\").replace('"', "\\\"");
    let node = topology.node_name(end);
    format!("node=\"{node}\",side=\"{side}\",rail=\"{}\"", port.rail)
}
