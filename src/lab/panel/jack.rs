//! The names of guests and of their ports.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::fabric::{Mac, Side};

/// A node of the lab: `n1`, `n2` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Guest(usize);

/// Where a cable plugs into a guest: `n2:east`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Jack {
    pub guest: Guest,
    /// West or east.
    pub side: Side,
}

impl Guest {
    pub fn all(nodes: usize) -> impl Iterator<Item = Self> + Clone {
        (0..nodes).map(Self)
    }

    pub fn index(self) -> usize {
        self.0
    }

    pub fn number(self) -> usize {
        self.0 + 1
    }

    pub fn jack(self, side: Side) -> Jack {
        Jack { guest: self, side }
    }

    pub fn jacks(self) -> [Jack; 2] {
        [self.jack(Side::West), self.jack(Side::East)]
    }

    /// The address of the card's first port (1), its second (2), or the management port (0xff).
    pub fn mac(self, port: u8) -> Mac {
        Mac([0x52, 0x54, 0, 0x77, self.number() as u8, port])
    }

    /// Refuses a guest that a lab of this size lacks.
    pub fn within(self, nodes: usize) -> Result<Self> {
        match self.0 < nodes {
            true => Ok(self),
            false => Err(Error::bad_input(format!("this lab has no {self}. Its nodes are n1 to n{nodes}."))),
        }
    }
}

impl Jack {
    pub fn mac(self) -> Mac {
        self.guest.mac(if self.side == Side::West { 1 } else { 2 })
    }

    pub fn sibling(self) -> Self {
        self.guest.jack(self.side.facing())
    }

    /// The file name of the socket that this port's frames pass through.
    pub fn socket(self) -> String {
        format!("{}.{}", self.guest, self.side)
    }
}

impl FromStr for Guest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let index = text.strip_prefix('n').and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
        index.map(Self).ok_or("the lab's nodes are named n1, n2 and so on")
    }
}

impl FromStr for Jack {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':') {
            Some((guest, "west")) => Ok(guest.parse::<Guest>()?.jack(Side::West)),
            Some((guest, "east" | "uplink")) => Ok(guest.parse::<Guest>()?.jack(Side::East)),
            _ => Err("name a port as in n1:west, n1:east or n1:uplink"),
        }
    }
}

impl fmt::Display for Guest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "n{}", self.number())
    }
}

impl fmt::Display for Jack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.guest, self.side)
    }
}
