//! The firewalls that hopring knows, and the kinds of traffic that they tell apart.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Firewall {
    Firewalld,
    Ufw,
    /// The rules that `iptables-nft` shows, Docker's among them.
    Iptables,
    IptablesLegacy,
    /// A chain that drops by policy, as `table chain`, in rules that only their author can change.
    Nftables(String),
    /// Why a firewall that is there could not be read.
    Unread(String),
}

/// Traffic at one port, by the hook of netfilter that sees it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Traffic {
    Input,
    Output,
    /// Forwarded out of this other port.
    Forward(String),
}

impl Firewall {
    /// Whether it has an interface through which hopring can open it.
    pub fn can_be_opened(&self) -> bool {
        !matches!(self, Self::Nftables(_) | Self::Unread(_))
    }
}

impl fmt::Display for Firewall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Firewalld => f.write_str("firewalld"),
            Self::Ufw => f.write_str("ufw"),
            Self::Iptables => f.write_str("iptables"),
            Self::IptablesLegacy => f.write_str("iptables-legacy"),
            Self::Nftables(chain) => write!(f, "the nftables chain `{chain}`"),
            Self::Unread(_) => f.write_str("a firewall"),
        }
    }
}

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input => f.write_str("input"),
            Self::Output => f.write_str("output"),
            Self::Forward(port) => write!(f, "forwarding to {port}"),
        }
    }
}
