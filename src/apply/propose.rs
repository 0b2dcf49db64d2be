//! From a topology file to the proposal that applies it.

use super::options::Options;
use super::proposal::{Proposal, refuse};
use super::{checks, firmware, former};
use crate::cluster::{Cluster, Snapshot};
use crate::error::Result;
use crate::fabric::{NodeId, Outage};
use crate::plan::forwarding::Forwarders;
use crate::plan::request::{Configure, Wanted};
use crate::plan::setting::Stage;
use crate::plan::wanted;
use crate::record::finding::Code;

/// As [`configuration`], and the nodes that have left the file are cleaned too.
pub async fn with_former_nodes(cluster: &Cluster, options: &Options) -> Result<Proposal> {
    let mut proposal = configuration(cluster, options).await?;
    let (former, findings) = former::of(cluster).await;
    proposal.former = former;
    proposal.findings.extend(findings);
    Ok(proposal)
}

/// Checks everything that can be checked before a change, and proposes the file's configuration.
pub async fn configuration(cluster: &Cluster, options: &Options) -> Result<Proposal> {
    cluster.require_all()?;
    checks::require_ports(cluster)?;
    let avoided = still_avoided(cluster);
    let wanted = wanted_of_nodes(cluster, options, &avoided);
    let (findings, proposal) = tokio::join!(
        checks::nodes(cluster, options, &avoided),
        Proposal::new(cluster, wanted)
    );
    let mut findings = findings?;
    let mut proposal = proposal?;

    if options.take_over {
        findings.retain(|finding| finding.code != Code::PortClaimed);
    }
    let forwarders = Forwarders::of(&cluster.topology, &avoided);
    let mut objections = Vec::new();
    for node in &proposal.nodes {
        findings.extend(checks::warnings(cluster, &forwarders, node));
        // The ports that the file no longer names are given back, and have not been checked.
        objections.extend(node.objection(cluster));
    }
    refuse(objections)?;
    proposal.findings = findings;
    Ok(proposal)
}

/// What the routes keep going round. Only `heal` knows whether a cable works again.
fn still_avoided(snapshot: &Snapshot) -> Outage {
    // Without a second way there is no detour, and no `heal` to end one.
    if !snapshot.topology.fabric.has_second_way() {
        return Outage::default();
    }
    let mut avoided = snapshot.avoided();
    avoided.unreliable.clear();
    avoided
}

fn wanted_of_nodes(
    snapshot: &Snapshot,
    options: &Options,
    avoided: &Outage,
) -> Vec<(NodeId, Wanted)> {
    let topology = &snapshot.topology;
    let binding = &snapshot.binding;
    let detour = snapshot.detour().followed_by(topology, binding, avoided);
    // A port in InfiniBand mode has no MAC address to plan with. Its firmware goes first, alone.
    let infiniband = firmware::infiniband_nodes(snapshot);
    let mut all = Vec::new();
    for node in snapshot.nodes() {
        let wanted = Configure {
            persist: options.persist,
            take_over: options.take_over,
            detour: detour.clone(),
            ..wanted::wanted(topology, binding, node, avoided)
        };
        if infiniband.is_empty() {
            all.push((node, Wanted::Configure(wanted)));
        } else if infiniband.contains(&node) {
            all.push((node, Wanted::Configure(firmware_only(wanted))));
        }
    }
    all
}

fn firmware_only(mut wanted: Configure) -> Configure {
    wanted
        .settings
        .retain(|setting| setting.stage() == Stage::Firmware);
    wanted.defaults.clear();
    wanted.persist = false;
    wanted
}
