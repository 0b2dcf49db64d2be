//! The RDMA device that an MPI job uses on each node, and the settings that point UCX at it.

use super::proof::Proof;
use super::script::Variable;
use crate::fabric::{Layout, PortRef, Rail, RoceMode, Transit, Transport, Trust};
use crate::plan::facts::RdmaPort;
use crate::plan::roce::Profile;

pub struct Device<'a> {
    pub at: PortRef,
    pub port: &'a RdmaPort,
    pub gid_index: u16,
}

impl<'a> Device<'a> {
    pub fn at(proof: &Proof<'a>, at: PortRef) -> Option<Self> {
        let port = proof.facts(at)?.rdma.as_ref()?;
        Some(Self { at, port, gid_index: port.gid_index? })
    }

    /// As UCX and NCCL spell it: `mlx5_0:1`.
    pub fn name(&self) -> String {
        format!("{}:{}", self.port.device, self.port.port)
    }
}

/// A device on each node, in cable order, through which all-to-all RDMA is proven on this rail.
pub fn on_rail<'a>(proof: &Proof<'a>, rail: Rail) -> Option<Vec<Device<'a>>> {
    proof.one_port(Transport::Rdma, rail)?.into_iter().map(|port| Device::at(proof, port)).collect()
}

/// The first such rail. UCX would pair devices across rails, and no routes join those.
pub fn all_to_all<'a>(proof: &Proof<'a>) -> Option<Vec<Device<'a>>> {
    proof.topology.rails().find_map(|rail| on_rail(proof, rail))
}

/// A sentence on why there is no such rail.
pub fn why_not(proof: &Proof) -> String {
    let topology = proof.topology;
    let cause = match (topology.layout, topology.transit) {
        _ if topology.roce.mode == RoceMode::Off => "the topology turns RoCE off",
        _ if proof.run.evidence.sampled => "only a sample of the paths was probed",
        _ if topology.nodes.len() == 2 => "RDMA did not pass between the two nodes",
        (Layout::Switch | Layout::Mesh, _) => "RDMA did not pass between every pair of nodes",
        (Layout::Chain, _) | (_, Some(Transit::Routed)) => "here each port reaches only the ports that face it",
        _ => "the same-port paths, east to east or west to west, did not all pass",
    };
    format!("All-to-all RDMA through one device on each node is not proven: {cause}.")
}

pub fn any_soft(devices: &[Device]) -> bool {
    devices.iter().any(|device| device.port.soft)
}

pub fn memlock_warning(proof: &Proof) -> Option<String> {
    let low = proof
        .run
        .evidence
        .environment
        .iter()
        .filter_map(|node| Some(format!("{} ({} KiB)", node.name, node.facts.low_memlock_kib()?)));
    let low = low.collect::<Vec<_>>().join(", ");
    let fix = "Set memlock to unlimited for the job's user, in /etc/security/limits.conf.";
    (!low.is_empty()).then(|| format!("WARNING: RDMA pins memory, and the limit is low on {low}. {fix}"))
}

pub fn quiet_ucx() -> Variable {
    Variable::new("UCX_WARN_UNUSED_ENV_VARS", "n", "An older UCX does not know, or need, every setting here.")
}

pub fn ucx(proof: &Proof, devices: &[Device]) -> Vec<Variable> {
    let profile = Profile::of(proof.topology);
    let (names, gids) = (devices.iter().map(Device::name), devices.iter().map(|device| device.gid_index));
    let mut settings = vec![
        Variable::per_node("UCX_NET_DEVICES", names, "The device through which every other node was reached."),
        Variable::per_node("UCX_IB_GID_INDEX", gids, "Its fabric address. Export again if addresses change."),
        Variable::new("UCX_IB_TRAFFIC_CLASS", profile.traffic_class(), "The fabric's DSCP and ECN bits."),
        Variable::new(
            "UCX_IB_ROCE_REACHABILITY_MODE",
            "all",
            "The paths are proven, so UCX need not guess from routes.",
        ),
        quiet_ucx(),
    ];
    if profile.trust == Trust::Pcp {
        settings.push(Variable::new("UCX_IB_SL", profile.priority, "The cards take the priority from this, not DSCP."));
    }
    if any_soft(devices) {
        settings.extend([
            Variable::new("UCX_TLS", "rc_verbs,ud_verbs,sm,self", "What Soft-RoCE has, and no TCP to fall back on."),
            Variable::new("UCX_UD_VERBS_ETH_DGID_CHECK", "n", "With this check, a job on Soft-RoCE hangs silently."),
        ]);
    } else {
        settings.push(Variable::new("UCX_TLS", "^tcp", "Fail rather than fall back on TCP."));
    }
    settings
}
