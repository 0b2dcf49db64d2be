//! A stream through a node, or between node addresses.

use serde::{Deserialize, Serialize};

use super::names::{Checked, position, require};
use crate::fabric::{CableId, NodeId, PortRef, Topology};
use crate::record::run::{StreamPath, StreamRecord};

#[derive(Serialize, Deserialize)]
pub struct PathStream {
    from: String,
    through: Option<String>,
    to: String,
    node_addresses: bool,
    cables: Vec<CableId>,
    #[serde(flatten)]
    record: StreamRecord,
}

impl PathStream {
    pub fn of(topology: &Topology, stream: &StreamRecord, path: &StreamPath) -> Self {
        Self {
            from: topology.node_name(stream.from).into(),
            through: path.through.map(|node| topology.nodes[node].name.clone()),
            to: topology.node_name(stream.to).into(),
            node_addresses: path.node_addresses,
            cables: path.cables.clone(),
            record: stream.clone(),
        }
    }

    pub fn into_model(self, topology: &Topology) -> Checked<StreamRecord> {
        let are_known = self
            .cables
            .iter()
            .all(|cable| cable.0 < topology.fabric.cables().len());
        require(
            are_known,
            "a stream crosses a cable that is not in its topology",
        )?;
        let through = self
            .through
            .map(|name| position(topology, &name))
            .transpose()?;
        Ok(StreamRecord {
            from: end(
                topology,
                self.cables.first(),
                position(topology, &self.from)?,
            )?,
            to: end(topology, self.cables.last(), position(topology, &self.to)?)?,
            path: Some(StreamPath {
                cables: self.cables,
                through,
                node_addresses: self.node_addresses,
            }),
            ..self.record
        })
    }
}

fn end(topology: &Topology, cable: Option<&CableId>, node: NodeId) -> Checked<PortRef> {
    let mut ends = cable
        .into_iter()
        .flat_map(|cable| topology.fabric.cables()[*cable].ends());
    ends.find(|end| end.node == node)
        .ok_or_else(|| "a stream's cables do not lead to its nodes".into())
}
