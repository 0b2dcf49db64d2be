//! The settings of a card and its driver. A port may lack any of them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fabric::Fec;

pub const CHAINING: &str = "HOST_CHAINING_MODE";
pub const ENABLE_ROCE: &str = "enable_roce";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CardSetting {
    /// The Next Boot value. The setting's port is the card's PCI address, as a netdev's name
    /// changes with the link type.
    Firmware {
        name: String,
        value: u32,
    },
    Devlink {
        name: String,
        value: String,
    },
    /// The `hw-tc-offload` feature.
    Offload(bool),
    Fec(Vec<Fec>),
    /// The host, not the firmware's DCBX agent, decides PFC and ETS.
    HostDcbx(bool),
    /// One bit for each priority.
    Pfc(u8),
    Pause {
        rx: bool,
        tx: bool,
    },
    /// Each DSCP with its priority, sorted. With none, the port trusts PCP.
    Trust(Vec<(u8, u8)>),
    Ets(Ets),
    Knob(Knob, u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ets {
    /// The traffic class of each priority.
    pub classes: [u8; 8],
    /// The algorithm of each class, as IEEE 802.1Qaz numbers them.
    pub algorithms: [u8; 8],
    /// The share of each class, in percent; 0 unless the class's algorithm is [`Ets::SHARED`].
    pub shares: [u8; 8],
}

impl Ets {
    pub const STRICT: u8 = 0;
    pub const SHARED: u8 = 2;
}

/// A number kept in a file of sysfs, debugfs or configfs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Knob {
    /// At this priority, answer a congestion mark with a CNP.
    EcnNotify(u8),
    /// At this priority, slow down on a CNP.
    EcnReact(u8),
    CnpDscp,
    CnpPriority,
    /// 0 if CNPs take that priority; 1 if they take the marked packet's.
    CnpPriorityMode,
    /// The RoCE version of rdma_cm's connections, 1 or 2.
    CmVersion,
    CmTos,
}

/// Where a [`Knob`] is kept.
pub enum KnobFile {
    /// A path under the netdev's `ecn/`, which only NVIDIA's own driver has.
    Ecn(String),
    /// Such a path or else, under the kernel's driver, a name in debugfs's `cc_params/`.
    EcnOrDebugfs(&'static str, &'static str),
    /// A name in rdma_cm's configfs folder for the port's RDMA device.
    RdmaCm(&'static str),
}

impl Knob {
    /// The knob's name for the user, and its file. A new knob needs no other code on the node.
    pub fn describe(self) -> (String, KnobFile) {
        use KnobFile::{Ecn, EcnOrDebugfs, RdmaCm};
        match self {
            Self::EcnNotify(at) => (
                format!("ECN notification at priority {at}"),
                Ecn(format!("roce_np/enable/{at}")),
            ),
            Self::EcnReact(at) => (
                format!("ECN reaction at priority {at}"),
                Ecn(format!("roce_rp/enable/{at}")),
            ),
            Self::CnpDscp => (
                "CNP DSCP".into(),
                EcnOrDebugfs("roce_np/cnp_dscp", "np_cnp_dscp"),
            ),
            Self::CnpPriority => (
                "CNP priority".into(),
                EcnOrDebugfs("roce_np/cnp_802p_prio", "np_cnp_prio"),
            ),
            Self::CnpPriorityMode => (
                "CNP priority mode".into(),
                EcnOrDebugfs("roce_np/cnp_prio_mode", "np_cnp_prio_mode"),
            ),
            Self::CmVersion => ("rdma_cm RoCE version".into(), RdmaCm("default_roce_mode")),
            Self::CmTos => ("rdma_cm ToS".into(), RdmaCm("default_roce_tos")),
        }
    }
}

impl CardSetting {
    pub fn value(&self) -> String {
        match self {
            Self::Firmware { value, .. } | Self::Knob(_, value) => value.to_string(),
            Self::Devlink { value, .. } => value.clone(),
            Self::Offload(offload) => on_or_off(*offload).into(),
            Self::Fec(modes) => listed(modes),
            Self::HostDcbx(true) => "host".into(),
            Self::HostDcbx(false) => "firmware".into(),
            Self::Pfc(0) => "off".into(),
            Self::Pfc(mask) => format!(
                "priority {}",
                listed((0..8).filter(|priority| mask >> priority & 1 == 1))
            ),
            Self::Pause { rx, tx } if rx == tx => on_or_off(*rx).into(),
            Self::Pause { rx, tx } => format!("rx {} tx {}", on_or_off(*rx), on_or_off(*tx)),
            Self::Trust(map) if map.is_empty() => "pcp".into(),
            Self::Trust(map) => dscp_summary(map),
            Self::Ets(ets) => format!(
                "classes {} shares {}",
                listed(ets.classes),
                listed(ets.shares)
            ),
        }
    }
}

pub(super) fn on_or_off(is_on: bool) -> &'static str {
    if is_on { "on" } else { "off" }
}

/// The size of a DSCP map, and those of its entries that are not the usual DSCP over 8.
fn dscp_summary(map: &[(u8, u8)]) -> String {
    let mut unusual = String::new();
    for &(dscp, priority) in map {
        if dscp / 8 != priority {
            unusual += &format!(", {dscp}:{priority}");
        }
    }
    format!("dscp ({} entries{unusual})", map.len())
}

fn listed(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(",")
}
