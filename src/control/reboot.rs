//! Reboots nodes, so that their firmware takes its new settings.

use std::time::Duration;

use super::Cluster;
use crate::error::Result;
use crate::node::protocol::NodeRequest;

/// Servers take minutes over their memory test alone.
const REBOOT_PATIENCE: Duration = Duration::from_secs(900);

/// Whether the controller runs on this node.
pub fn is_own_machine(cluster: &Cluster, node: usize) -> bool {
    let own = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    cluster.member(node).is_ok_and(|member| member.facts.boot_id == own.trim())
}

/// Reboots `nodes`, and returns when they are back.
pub async fn reboot(cluster: &mut Cluster, nodes: &[usize]) -> Result<()> {
    let boot = |node| cluster.member(node).map(|member| member.facts.boot_id.clone()).unwrap_or_default();
    let before: Vec<String> = cluster.nodes().map(boot).collect();
    // The shutdown may cut the connection before the answer is out.
    let ask = async |node| {
        let refusal: Option<String> = cluster.ask(node, NodeRequest::Reboot).await.unwrap_or_default();
        refusal.map_or(Ok(()), Err)
    };
    cluster.each(nodes.iter().copied(), ask).await?;
    nodes.iter().for_each(|node| cluster.members[*node] = Err("it is rebooting".into()));
    cluster.reconnect(REBOOT_PATIENCE, |node, member| member.facts.boot_id != before[node]).await;
    cluster.refresh().await;
    cluster.require_all()
}
