//! A model of firmware host chaining: what a card does with a frame that arrives on one port.

use serde::{Deserialize, Serialize};

use super::switch::is_link_local;
use crate::fabric::Mac;
use crate::lab::card::Card;
use crate::lab::hardware::{Hardware, Jack};

/// The two things that nobody has published about real cards.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Unknowns {
    /// A frame for the card's other port reaches that port.
    pub sibling_delivered: bool,
    /// A frame for LLDP's address is passed on as well as delivered.
    pub lldp_passed_on: bool,
}

impl Unknowns {
    /// The defaults. A model of a card does what is harder on hopring.
    pub fn of(card: Card) -> Self {
        let is_kind = card == Card::Plain;
        Self {
            sibling_delivered: is_kind,
            lldp_passed_on: !is_kind,
        }
    }
}

pub struct Handling {
    pub deliver_to: Option<Jack>,
    /// The port by which the frame leaves again.
    pub pass_on: Option<Jack>,
}

impl Handling {
    const DROPPED: Self = Self {
        deliver_to: None,
        pass_on: None,
    };

    /// The frame reaches this port and goes no further, as it does without chaining.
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
    let own = hardware.port(at).mac;
    let siblings = hardware.port(sibling).mac;
    let destination = frame.get(..6).and_then(Mac::from_bytes);
    let source = frame.get(6..12).and_then(Mac::from_bytes);
    if source == Some(own) || source == Some(siblings) {
        return Handling::DROPPED;
    }
    if destination == Some(own) {
        return Handling::plain(at);
    }
    if destination == Some(siblings) {
        if unknowns.sibling_delivered {
            return Handling::plain(sibling);
        }
        return Handling::DROPPED;
    }
    if destination.is_some_and(is_link_local) && !unknowns.lldp_passed_on {
        return Handling::plain(at);
    }
    // The guest's driver counts a frame for someone else, as a port's physical counter does, and drops it.
    Handling {
        deliver_to: Some(at),
        pass_on: Some(sibling),
    }
}
