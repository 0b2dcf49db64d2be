//! What a port says of its physical layer. `None` means that the driver does not say.

use serde::{Deserialize, Serialize};

use crate::fabric::Fec;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Phy {
    /// Why there is no carrier, while the port is up and has none.
    pub down_reason: Option<DownReason>,
    pub active_fec: Option<Fec>,
    pub module: Option<Module>,
}

/// Ethtool's extended link state, with the two substates that call for another remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DownReason {
    // What a port knows of itself comes before what it infers from a silent peer.
    NoCable,
    CableRefused,
    EepromUnreadable,
    PowerBudget,
    Overheated,
    ModuleNotReady,
    FecMismatch,
    BadSignal,
    CalibrationFailed,
    TrainingFailed,
    NoLock,
    NegotiationFailed,
    NoPartner,
    #[serde(other)]
    Other,
}

/// What is plugged into the port, by its EEPROM: one end of a cable, or a transceiver.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Module {
    pub vendor: Option<String>,
    pub part: Option<String>,
    pub serial: Option<String>,
    /// The fastest Ethernet that it is made for.
    pub rating_mbps: Option<u32>,
    /// The cable is fixed to it, so that the far end has the same serial number.
    pub attached: bool,
}

impl Module {
    /// The serial number that both ends of its cable have. Some makers add a mark for the end, as `-1` or `B`.
    pub fn cable_serial(&self) -> Option<&str> {
        if !self.attached {
            return None;
        }
        let serial = self.serial.as_deref()?;
        for mark in ["-1", "-2", "-A", "-B", "A", "B"] {
            if let Some(common) = serial.strip_suffix(mark) {
                return Some(common);
            }
        }
        Some(serial)
    }
}
