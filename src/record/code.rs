//! The codes of findings. Programs match on them, so a code is never renamed.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! codes {
    ($($code:ident,)*) => {
        /// Each is spelt in kebab case, and has a row in docs/troubleshooting.md.
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum Code {
            $($code,)*
            /// From a record that a newer hopring wrote.
            #[serde(untagged)]
            Unknown(String),
        }

        #[cfg(test)]
        const KNOWN: &[Code] = &[$(Code::$code),*];
    };
}

codes! {
    // Nodes
    NodeUnreachable, PortMissing, PortUnusable, OneCage, SubnetOverlap, MemlockLow, RdmaDeviceMissing,
    RdmaDeviceNodeMissing, GidMissing, RoceVersion, CardUnhealthy, CardHotplug, PackageMissing, LoopbackDown,
    // Outages
    NodeSetAside, FabricSplit, RouterDown, RouterSessionDown, RouterSlow, DaemonOverridden, NodeLeft, NodeRenamed,
    // Drift
    NotConfigured, ConfigLost, ChangeUnfinished, PortDown, MtuMismatch, AddressMissing, RouteMissing, ForwardingOff,
    FilterMissing, RpFilter, PfcMismatch, DscpMismatch, ChainingOff, RebootNeeded, ReloadNeeded, Drift,
    SettingConflict, StateDamaged,
    // Cables
    CableDown, CableSilent, CableLossy, LinkFlapping, Miscabled, HopsUnverified, EndsDiffer, SpeedLow, LatencyHigh,
    PacketsResent, BenchFailed, JobFailed, LatencyNotChecked, BandwidthLow, FabricBusy, BandwidthNotChecked,
    LossUnderLoad, LossNotChecked,
    CableUnderrated, CableSerialDiffers, PriorityWrong, PortNotChecked, PortUnread, FlowControlOff,
    // Paths
    ArpWrongPort, AddressTranslated, TransitLossy, FirewallBlocks, FirewallUnread, ForwardDropped, TransitFailed, RdmaBlocked, PathFailed, NodeAddressFailed, RdmaCmFailed, RdmaCmUnavailable,
    // Since the baseline
    Rebooted, KernelChanged, FirmwareChanged, GidMoved, CountersRose, SpeedChanged, PcieChanged, PathLost,
    BaselinePartial, BaselineUnusable, LatencyRegressed,
    // Upkeep and advice
    NotPersistent, SettingsRestored, RollbackIncomplete, PortClaimed, Healed, AddressOnLoopback, UcxRoutesMissing, RoutedRdma, TcOffloaded, TcSoftware, TcOnCard, NotApplied,
    RingDeadlock, NoCongestionControl, PriorityUntagged, TrustAgainstTransit,
    // Host chaining
    ChainingUnsupported, ChainingUnread, ChainingUnproven, ChainingSriov, ChainingLag, ChainingNoBuffer,
    // The relay
    RelayRefused, RelaySlow, RelayUntried,
    // The machine
    PcieDegraded, PcieBottleneck, AcsRedirect, IommuTranslating, CpuGovernor, CpuIdleStates,
    // What a job will meet
    JobRunning, UcxNoDevice, LibfabricNoDevice, RailsShareSubnet, NcclPlugs, NcclAddress, NcclOld, RayCopies,
    // The trial MPI job
    MpiRdma, MpiTcpFallback, MpiUnproven, MpiTcp, MpiFailed, MpiUcxMissing, MpiUcxDisabled, MpiNoMemoryHooks,
    MpiBuildUnread,
}

impl Code {
    /// Whether it says that a cable carries nothing, which leaves a fabric with another way degraded and not failed.
    pub fn is_dead_cable(&self) -> bool {
        matches!(self, Self::CableDown | Self::CableSilent)
    }

    /// Whether it says how the job of `validate --mpi` went.
    pub fn is_of_the_trial_job(&self) -> bool {
        matches!(
            self,
            Self::MpiRdma
                | Self::MpiTcpFallback
                | Self::MpiUnproven
                | Self::MpiTcp
                | Self::MpiFailed
                | Self::MpiUcxMissing
                | Self::MpiUcxDisabled
                | Self::MpiNoMemoryHooks
                | Self::MpiBuildUnread
        )
    }

    /// Whether it tells of a change since the last run, which the next run will not find again.
    pub fn is_a_change(&self) -> bool {
        matches!(
            self,
            Self::Rebooted
                | Self::KernelChanged
                | Self::FirmwareChanged
                | Self::GidMoved
                | Self::CountersRose
                | Self::SpeedChanged
                | Self::PcieChanged
        )
    }

    /// Whether it keeps a run from becoming the next baseline, unless it is only information.
    pub fn is_regression(&self) -> bool {
        matches!(
            self,
            Self::SpeedChanged
                | Self::PcieChanged
                | Self::PathLost
                | Self::LatencyRegressed
                | Self::BaselineUnusable
                | Self::BandwidthLow
                | Self::FabricBusy
        )
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_troubleshooting_page_has_a_row_for_each_code_and_no_other() {
        let rows = include_str!("../../docs/troubleshooting.md")
            .split_once("\n## ")
            .unwrap()
            .1
            .lines();
        let mut documented: Vec<&str> = rows
            .filter_map(|row| row.strip_prefix("| `")?.split('`').next())
            .collect();
        let mut known: Vec<String> = KNOWN.iter().map(Code::to_string).collect();
        documented.sort_unstable();
        known.sort_unstable();
        assert_eq!(known, documented);
    }

    #[test]
    fn a_code_from_a_newer_release_is_kept_as_it_is() {
        let codes: [Code; 2] = serde_json::from_str(r#"["cable-down", "cable-chewed"]"#).unwrap();
        assert_eq!(
            codes,
            [Code::CableDown, Code::Unknown("cable-chewed".into())]
        );
        assert_eq!(
            codes.map(|code| code.to_string()),
            ["cable-down", "cable-chewed"]
        );
    }
}
