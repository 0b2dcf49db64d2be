//! Which nodes a job runs on.

use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::fabric::{NodeId, Topology};
use crate::record::outage;

/// Connects the `named` nodes as the ssh user, or else all that `heal` has not left out, and says which it has.
pub async fn connect(
    topology: Topology,
    named: Option<Vec<NodeId>>,
    say: impl Fn(&str),
) -> Result<(Cluster, Vec<NodeId>)> {
    let wants_all = named.is_none();
    let (cluster, nodes) = Cluster::for_job(topology, named).await;
    let avoided = cluster.avoided();
    for node in cluster.nodes() {
        if !wants_all || nodes.contains(&node) {
            continue;
        }
        let name = cluster.name(node);
        if avoided.drained.contains(&node) {
            let advice = outage::take_back(&cluster.topology.file, name);
            say(&format!(
                "warning: {name} is set aside, so it is left out. {advice}"
            ));
        } else {
            say(&format!(
                "warning: {name} was dead at the last heal, so it is left out. hopring heal takes it back."
            ));
        }
    }
    if nodes.is_empty() {
        return Err(Error::could_not_run(
            "every node is set aside or dead. Run hopring heal.",
        ));
    }
    Ok((cluster, nodes))
}
