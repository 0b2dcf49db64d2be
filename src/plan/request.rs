//! What a controller can ask of a node.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::detour::Detour;
use super::flows::{self, Flow};
use super::port_id::PortId;
use super::roster::Peer;
use super::setting::Setting;
use super::slot::Slot;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wanted {
    Configure(Configure),
    Release(Release),
    Reroute(Reroute),
    /// Make these settings and record nothing, as `discover` does to the ports that it raises for a moment.
    Adjust(Vec<Setting>),
}

/// Replace whatever hopring holds on the ports. This is `apply`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Configure {
    pub ports: Vec<PortId>,
    pub settings: Vec<Setting>,
    /// The slots of those settings that the file did not ask for, and that a node may lack.
    pub defaults: BTreeSet<Slot>,
    /// Restore the fabric at boot.
    pub persist: bool,
    pub detour: Detour,
    pub roster: Vec<Peer>,
    /// The node adds the settings that open its firewalls, since it alone knows which it runs.
    pub open_firewall: bool,
    /// Take the ports out of other managers' files.
    pub take_over: bool,
}

/// Give the ports back. This is `down`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    pub ports: Vec<PortId>,
    /// What the file would have set, by which to know hopring's work with no record.
    pub recognised: Vec<Setting>,
}

/// Change these settings only, and leave whatever else hopring holds on the ports. This is `heal`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reroute {
    pub ports: Vec<PortId>,
    pub settings: Vec<Setting>,
    /// Routes through a port that is down, which the kernel does not take. They are recorded, and their slots emptied.
    pub dormant: Vec<Setting>,
    /// All that the file asks of the node. Unless that is what was applied, nothing is changed.
    pub file: Option<Box<Configure>>,
    pub detour: Detour,
    /// Also put back whatever has gone of the addresses, routes and filters that hopring holds there.
    pub restore: bool,
}

impl Wanted {
    /// The ports by which the node knows which of its fabrics is meant.
    pub fn ports(&self) -> &[PortId] {
        match self {
            Self::Configure(request) => &request.ports,
            Self::Release(request) => &request.ports,
            Self::Reroute(request) => &request.ports,
            Self::Adjust(_) => &[],
        }
    }

    pub fn settings(&self) -> &[Setting] {
        match self {
            Self::Configure(request) => &request.settings,
            Self::Release(_) => &[],
            Self::Reroute(request) => &request.settings,
            Self::Adjust(settings) => settings,
        }
    }

    pub fn settings_mut(&mut self) -> &mut [Setting] {
        match self {
            Self::Configure(request) => &mut request.settings,
            Self::Release(_) => &mut [],
            Self::Reroute(request) => &mut request.settings,
            Self::Adjust(settings) => settings,
        }
    }

    /// Whether the node may go without this setting, should its card lack it.
    pub fn is_default(&self, setting: &Setting) -> bool {
        matches!(self, Self::Configure(request) if request.is_default(setting))
    }

    /// Whether it brings a node that has been away into line.
    pub fn is_return(&self) -> bool {
        matches!(self, Self::Reroute(request) if request.restore)
    }

    pub fn flows(&self) -> Vec<Flow> {
        flows::flows(self.ports(), self.settings())
    }
}

impl Configure {
    /// Whether the file did not ask for this setting.
    pub fn is_default(&self, setting: &Setting) -> bool {
        self.defaults.contains(&setting.slot())
    }
}
