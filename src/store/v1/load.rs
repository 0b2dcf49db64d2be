//! The loads of a run record.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::topology::{Checked, Place, position};
use crate::fabric::{PortRef, Rail, Topology, Transport};
use crate::record::load as model;
use crate::record::load::LoadRecord;
use crate::record::run::Latency;

/// Rates and fairness follow from the flows' bytes and seconds, and are there for other readers.
#[derive(Serialize, Deserialize)]
pub struct Load {
    target: Option<String>,
    gbit_s: f64,
    fairness: Option<f64>,
    flows: Vec<Flow>,
    counters: Vec<Counters>,
}

#[derive(Serialize, Deserialize)]
struct Flow {
    from: String,
    from_side: String,
    to: String,
    to_side: String,
    rail: Rail,
    transport: Transport,
    gbit_s: f64,
    bytes: u64,
    seconds: f64,
    resent: Option<u64>,
    latency_us: Option<Latency>,
    failure: Option<String>,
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
        let names = |port: PortRef| {
            (
                topology.node_name(port).to_owned(),
                topology.port(port).name.clone(),
            )
        };
        let flow = |flow: &model::Flow| {
            let model::Flow {
                transport,
                bytes,
                seconds,
                resent,
                latency_us,
                failure,
                ..
            } = flow.clone();
            let [(from, from_side), (to, to_side)] = [flow.from, flow.to].map(names);
            let (rail, gbit_s) = (topology.port(flow.from).rail, flow.gbit_s());
            Flow {
                from,
                from_side,
                to,
                to_side,
                rail,
                transport,
                gbit_s,
                bytes,
                seconds,
                resent,
                latency_us,
                failure,
            }
        };
        let counters = |(port, risen): (&PortRef, &BTreeMap<String, u64>)| {
            let (node, side) = names(*port);
            Counters {
                node,
                side,
                rail: topology.port(*port).rail,
                risen: risen.clone(),
            }
        };
        Self {
            target: load.target.map(|node| topology.nodes[node].name.clone()),
            gbit_s: load.gbit_s(),
            fairness: load.fairness(),
            flows: load.flows.iter().map(flow).collect(),
            counters: load.risen.iter().map(counters).collect(),
        }
    }

    pub fn into_model(self, topology: &Topology) -> Checked<LoadRecord> {
        let find = |name: &str, side, rail| {
            Place {
                node: position(topology, name)?,
                side,
                rail,
            }
            .find(topology)
        };
        let flow = |flow: Flow| {
            let Flow {
                rail,
                transport,
                bytes,
                seconds,
                resent,
                latency_us,
                failure,
                ..
            } = flow;
            let [from, to] = [
                find(&flow.from, flow.from_side, rail)?,
                find(&flow.to, flow.to_side, rail)?,
            ];
            Ok(model::Flow {
                from,
                to,
                transport,
                bytes,
                seconds,
                resent,
                latency_us,
                failure,
            })
        };
        let counters = |port: Counters| Ok((find(&port.node, port.side, port.rail)?, port.risen));
        Ok(LoadRecord {
            target: self
                .target
                .map(|name| position(topology, &name))
                .transpose()?,
            flows: self.flows.into_iter().map(flow).collect::<Checked<_>>()?,
            risen: self
                .counters
                .into_iter()
                .map(counters)
                .collect::<Checked<_>>()?,
        })
    }
}
