//! The loads of a run record.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::names::{Between, Checked, find_port, position};
use crate::fabric::{Rail, Topology};
use crate::record::load::{Flow, LoadRecord};

/// Rates and fairness follow from the flows' bytes and seconds, and are there for other readers.
#[derive(Serialize, Deserialize)]
pub struct Load {
    target: Option<String>,
    gbit_s: f64,
    fairness: Option<f64>,
    flows: Vec<Between<FlowWithRate>>,
    counters: Vec<Counters>,
}

#[derive(Serialize, Deserialize)]
struct FlowWithRate {
    gbit_s: f64,
    #[serde(flatten)]
    flow: Flow,
}

#[derive(Serialize, Deserialize)]
struct Counters {
    node: String,
    side: String,
    rail: Rail,
    risen: BTreeMap<String, u64>,
}

impl Load {
    pub fn of(topology: &Topology, load: &LoadRecord) -> Self {
        let mut flows = Vec::new();
        for flow in &load.flows {
            let with_rate = FlowWithRate {
                gbit_s: flow.gbit_s(),
                flow: flow.clone(),
            };
            flows.push(Between::new(topology, flow.from, flow.to, with_rate));
        }
        let mut counters = Vec::new();
        for (&at, risen) in &load.risen {
            let port = topology.port(at);
            counters.push(Counters {
                node: topology.node_name(at).into(),
                side: port.name.clone(),
                rail: port.rail,
                risen: risen.clone(),
            });
        }
        Self {
            target: load.target.map(|node| topology.nodes[node].name.clone()),
            gbit_s: load.gbit_s(),
            fairness: load.fairness(),
            flows,
            counters,
        }
    }

    pub fn into_model(self, topology: &Topology) -> Checked<LoadRecord> {
        let mut load = LoadRecord::default();
        if let Some(name) = &self.target {
            load.target = Some(position(topology, name)?);
        }
        for stored in self.flows {
            let (from, to) = stored.ends(topology)?;
            load.flows.push(Flow {
                from,
                to,
                ..stored.record.flow
            });
        }
        for port in self.counters {
            let node = position(topology, &port.node)?;
            let at = find_port(topology, node, &port.side, port.rail)?;
            load.risen.insert(at, port.risen);
        }
        Ok(load)
    }
}
