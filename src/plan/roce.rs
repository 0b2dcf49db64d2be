//! What a RoCE mode means: its defaults, with the file's keys laid over them.

use crate::fabric::{Dscp, RoceMode, RoceVersion, Topology, Transit, Trust};

/// NVIDIA's customary marking, which UCX also falls back on.
const ROCE_DSCP: Dscp = Dscp(26);
const CNP_DSCP: Dscp = Dscp(48);
const CNP_PRIORITY: u8 = 6;
const ECN_CAPABLE: u8 = 0b10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Profile {
    pub version: RoceVersion,
    pub priority: u8,
    pub dscp: Dscp,
    pub trust: Trust,
    pub ecn: bool,
    pub pfc: bool,
    pub pause: bool,
    pub cnp_dscp: Dscp,
    pub cnp_priority: u8,
}

impl Profile {
    pub fn of(topology: &Topology) -> Self {
        let roce = &topology.roce;
        let found_version = if roce.found_v1 {
            RoceVersion::V1
        } else {
            RoceVersion::V2
        };
        let version = roce.version.unwrap_or(found_version);
        // mlx5's hairpin needs PCP trust, and host chaining is said not to work with DSCP.
        let bears_dscp =
            version == RoceVersion::V2 && matches!(topology.transit, None | Some(Transit::Routed));
        let default_trust = if bears_dscp { Trust::Dscp } else { Trust::Pcp };
        let trust = roce.trust.unwrap_or(default_trust);
        // Fabric ports have no VLAN, so under PCP trust every frame arrives at priority 0.
        let by_dscp = trust == Trust::Dscp;
        let default_dscp = if by_dscp { ROCE_DSCP } else { Dscp(0) };
        let dscp = roce.dscp.unwrap_or(default_dscp);
        let default_priority = if by_dscp { dscp.0 / 8 } else { 0 };
        let mode_pauses =
            roce.mode == RoceMode::Pause || (roce.default_mode && pauses_by_default(topology));
        Self {
            version,
            priority: roce.priority.unwrap_or(default_priority),
            dscp,
            trust,
            ecn: roce.ecn.unwrap_or(version == RoceVersion::V2),
            pfc: roce
                .pfc
                .unwrap_or(roce.mode == RoceMode::Lossless && roce.pause != Some(true)),
            pause: roce.pause.unwrap_or(mode_pauses && roce.pfc != Some(true)),
            cnp_dscp: roce.cnp_dscp.unwrap_or(CNP_DSCP),
            cnp_priority: roce.cnp_priority.unwrap_or(CNP_PRIORITY),
        }
    }

    /// The IP header's ToS byte.
    pub fn traffic_class(&self) -> u8 {
        let ecn = if self.ecn { ECN_CAPABLE } else { 0 };
        (self.dscp.0 << 2) | ecn
    }
}

/// Whether flow control could leave each node waiting for the next. That takes a loop of nodes whose cards pass
/// frames on. A router breaks it: the kernel drops what it cannot send, and so keeps emptying the card.
pub fn can_deadlock(topology: &Topology) -> bool {
    topology.is_bridged() && topology.fabric.has_loop() && topology.nodes.len() > 2
}

/// A switch can mark ECN, and would need setting up for pause. On cables alone, only pause slows a sender.
fn pauses_by_default(topology: &Topology) -> bool {
    let has_switch = topology
        .fabric
        .ports()
        .any(|port| topology.port(port).rdma && topology.fabric.is_switched(port));
    !has_switch && !can_deadlock(topology)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::testing::topology;

    fn marking(head: &str) -> (Trust, u8, u8) {
        let profile = Profile::of(&topology(3, head));
        (profile.trust, profile.priority, profile.traffic_class())
    }

    #[test]
    fn trust_defaults_to_what_the_transit_can_bear() {
        assert_eq!(marking("layout: switch"), (Trust::Dscp, 3, 106));
        assert_eq!(marking("transit: routed"), (Trust::Dscp, 3, 106));
        assert_eq!(marking("transit: tc"), (Trust::Pcp, 0, 2));
        assert_eq!(
            marking("transit: firmware\nroce: {version: v1}"),
            (Trust::Pcp, 0, 0)
        );
    }

    #[test]
    fn pause_is_the_default_on_cables_wherever_it_cannot_deadlock() {
        let pauses = |count, head| Profile::of(&topology(count, head)).pause;
        for head in [
            "transit: routed",
            "layout: chain\ntransit: firmware",
            "transit: routed\nroce: {soft: true}",
        ] {
            assert!(pauses(4, head), "{head}");
        }
        assert!(
            pauses(2, "transit: tc")
                && Profile::of(&crate::fabric::testing::with_workstations()).pause
        );
        for head in ["transit: firmware", "transit: tc", "layout: switch"] {
            assert!(!pauses(3, head), "{head}");
        }
        for roce in ["lossy", "{mode: lossy}", "{pause: false}", "{pfc: true}"] {
            assert!(
                !Profile::of(&topology(4, &format!("transit: routed\nroce: {roce}"))).pause,
                "{roce}"
            );
        }
    }

    #[test]
    fn a_single_key_overrides_its_mode() {
        let profile = Profile::of(&topology(
            3,
            "layout: switch\nroce: {mode: lossless, pause: true, dscp: 40}",
        ));
        assert_eq!(
            (profile.pfc, profile.pause, profile.priority),
            (false, true, 5)
        );
    }
}
