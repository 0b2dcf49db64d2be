//! Nodes and ports as the file gives them, before the addresses that it leaves out are derived.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::tree::Spot;
use crate::fabric::{Rail, Selector};

pub struct Draft {
    pub at: Spot,
    pub name: String,
    pub id: u8,
    pub host: String,
    pub address: Option<(Ipv4Addr, Spot)>,
    pub ports: Vec<DraftPort>,
}

pub struct DraftPort {
    pub name: String,
    pub rail: Rail,
    pub device: Selector,
    pub device_at: Spot,
    pub address: Option<(Ipv4Net, Spot)>,
    /// The MTU of its cable, if that has one of its own.
    pub mtu: Option<u32>,
}
