//! A model of firmware host chaining: what a card does with a frame that arrives on one port.

use serde::{Deserialize, Serialize};

use super::switch::is_link_local;
use crate::fabric::Mac;
use crate::lab::hardware::{Hardware, Jack};

/// The two things that nobody has published about real cards.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Unknowns {
    /// A frame for the card's other port reaches that port.
    pub sibling_delivered: bool,
    /// A frame for LLDP's address is passed on as well as delivered.
    pub lldp_passed_on: bool,
}

impl Default for Unknowns {
    fn default() -> Self {
        Self {
            sibling_delivered: true,
            lldp_passed_on: false,
        }
    }
}

pub struct Handling {
    pub deliver_to: Option<Jack>,
    /// The port by which the frame leaves again.
    pub pass_on: Option<Jack>,
}

impl Handling {
    /// Without chaining.
    pub fn plain(at: Jack) -> Self {
        Self {
            deliver_to: Some(at),
            pass_on: None,
        }
    }
}

pub fn handle(hardware: &Hardware, at: Jack, frame: &[u8], unknowns: Unknowns) -> Handling {
    let Some(sibling) = hardware.sibling(at) else {
        return Handling::plain(at);
    };
    let mac = |start: usize| Mac::from_bytes(frame.get(start..start + 6)?);
    let is_own = |mac| mac == hardware.port(at).mac || mac == hardware.port(sibling).mac;
    let (deliver_to, pass_on) = match (mac(0), mac(6)) {
        (Some(_), Some(source)) if is_own(source) => (None, false),
        (Some(to), _) if to == hardware.port(at).mac => (Some(at), false),
        (Some(to), _) if is_own(to) => (unknowns.sibling_delivered.then_some(sibling), false),
        (Some(to), _) if is_link_local(to) => (Some(at), unknowns.lldp_passed_on),
        // The guest's driver counts a frame for someone else, as a port's physical counter does, and drops it.
        _ => (Some(at), true),
    };
    Handling {
        deliver_to,
        pass_on: pass_on.then_some(sibling),
    }
}
