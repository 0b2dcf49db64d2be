//! The routing daemon of `heal: nodes`: what one node's is told, and what it reports.

use std::fmt;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

/// Unassigned, and below the ports that the kernel hands out. BGP's own may belong to another daemon.
pub const BGP_PORT: u16 = 17_977;
/// The port of the second session over each cable, which is never held down.
pub const STANDBY_PORT: u16 = 17_978;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Router {
    /// The node address, which is all that it announces.
    pub address: Ipv4Addr,
    pub id: u8,
    /// The other node addresses, which are all that it accepts.
    pub others: Vec<Ipv4Addr>,
    pub sessions: Vec<Session>,
    /// Other nodes are to route through this one only if they must.
    pub bypassed: bool,
    pub bfd: bool,
}

/// A BGP session with a port that shares a cable or a switch with one of the node's own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    pub from: Ipv4Addr,
    pub to: Ipv4Addr,
    /// The id of the node at the far end.
    pub id: u8,
    /// The node addresses whose planned routes go this way. That breaks ties.
    pub planned: Vec<Ipv4Addr>,
    /// It is on an ordinary LAN, or on another rail than the first.
    #[serde(rename = "tcp_only")]
    pub is_second_choice: bool,
    /// `heal` has found the cable unfit, or that this node does not forward.
    pub avoided: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RouterReport {
    /// Why BFD cannot be used on this node.
    pub without_bfd: Option<String>,
    /// Each session's state, by the far port's address. Empty unless the daemon runs.
    pub sessions: Vec<(Ipv4Addr, SessionState)>,
    /// The node addresses to which it has put a route in the kernel.
    pub routes: Vec<Ipv4Addr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SessionState {
    Up,
    /// It is up, but BFD does not watch it.
    Unwatched,
    /// It is up, but its standby is not.
    WithoutStandby,
    /// It has failed, and is left alone for a while so that a flapping cable does not move routes.
    /// Its standby carries what has no other way.
    HeldDown,
    Down,
}

/// The daemon's own routing table, which keeps it apart from any other daemon on the node.
pub fn table_of(node_address: Ipv4Addr) -> u32 {
    node_address.to_bits() & i32::MAX as u32
}

impl Router {
    pub fn own_addresses(&self) -> Vec<Ipv4Addr> {
        self.sessions.iter().map(|session| session.from).collect()
    }
}

impl fmt::Display for Router {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bfd = if self.bfd { "with" } else { "without" };
        let bypassed = if self.bypassed { ", bypassed" } else { "" };
        let sessions: Vec<String> = self.sessions.iter().map(Session::to_string).collect();
        write!(f, "BIRD {bfd} BFD{bypassed} ({})", sessions.join("; "))
    }
}

impl fmt::Display for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let avoided = if self.avoided { ", avoided" } else { "" };
        write!(f, "{} for {}{avoided}", self.to, self.planned.len())
    }
}
