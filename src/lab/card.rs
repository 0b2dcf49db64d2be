//! The cards that the lab can model, and which card goes with which transit.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fabric::topology::Transit;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Card {
    Connectx5,
    Connectx7,
    Connectx3,
    #[default]
    Plain,
}

impl Card {
    /// The card of a lab that names none: the strictest on which the transit carries RDMA as far as it ever does.
    pub fn default_under(transit: Option<Transit>) -> Self {
        match transit {
            Some(Transit::Tc) => Self::Plain,
            Some(Transit::Relay) => Self::Connectx7,
            _ => Self::Connectx5,
        }
    }

    /// The transit that the owner of a ring of these would take.
    pub fn usual_transit(self) -> Transit {
        match self {
            Self::Connectx5 => Transit::Firmware,
            Self::Connectx7 | Self::Connectx3 => Transit::Routed,
            Self::Plain => Transit::Tc,
        }
    }

    /// Whether it passes frames on while host chaining is set. A ConnectX-7 only lists the setting.
    pub fn chains(self) -> bool {
        matches!(self, Self::Connectx5 | Self::Plain)
    }

    /// Whether a running guest can exchange this card for `other`, since both have the same devices.
    pub fn can_become(self, other: Self) -> bool {
        matches!(
            (self, other),
            (Self::Connectx5, Self::Plain) | (Self::Plain, Self::Connectx5)
        )
    }
}

impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Connectx5 => "connectx5",
            Self::Connectx7 => "connectx7",
            Self::Connectx3 => "connectx3",
            Self::Plain => "plain",
        })
    }
}
