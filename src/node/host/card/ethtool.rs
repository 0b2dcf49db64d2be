//! Pause, FEC, tc offload and LRO, through ethtool netlink (`ethtool_netlink.h`).

use std::io;

use super::ioctl;
use crate::fabric::Fec;
use crate::node::host::netlink::{Attributes, Builder, Family};
use crate::node::host::unread::{lacking, unless_lacking};
use crate::plan::card::CardSetting;

const LINKMODES_GET: u8 = 4;
const FEATURES_GET: u8 = 11;
const FEATURES_SET: u8 = 12;
pub(super) const PAUSE_GET: u8 = 21;
const PAUSE_SET: u8 = 22;
pub(super) const FEC_GET: u8 = 29;
const FEC_SET: u8 = 30;

pub(super) const HEADER: u16 = 1;
pub(super) const HEADER_NAME: u16 = 2;
const OWN_MODES: u16 = 3;
const PAUSE_RX: u16 = 3;
const PAUSE_TX: u16 = 4;
const FEC_MODES: u16 = 2;
const FEC_AUTO: u16 = 3;
const FEATURES_CHANGEABLE: u16 = 2;
const FEATURES_WANTED: u16 = 3;
const FEATURES_ACTIVE: u16 = 4;

const BITSET_LIST: u16 = 1;
const BITSET_BITS: u16 = 3;
const BIT: u16 = 1;
const BIT_NAME: u16 = 2;
const BIT_SET: u16 = 3;

const OFFLOAD: &str = "hw-tc-offload";
const LRO: &str = "rx-lro";
/// The kernel's names for these link modes.
const FECS: [(Fec, &str); 4] = [
    (Fec::Off, "None"),
    (Fec::Rs, "RS"),
    (Fec::Baser, "BASER"),
    (Fec::Llrs, "LLRS"),
];

pub(super) fn about(header: u16, port: &str) -> Builder {
    Builder::default().nested(header, Builder::default().text(HEADER_NAME, port))
}

pub(super) fn ask(command: u8, request: &Builder) -> io::Result<Vec<u8>> {
    Family::open("ethtool")?.request(command, request)
}

/// The names of a bit set's members. A plain list has no others; otherwise each bit says.
fn members(set: Attributes<'_>) -> Vec<String> {
    let is_list = set.bytes(BITSET_LIST).is_some();
    set.nested(BITSET_BITS)
        .members()
        .filter(|bit| is_list || bit.bytes(BIT_SET).is_some())
        .filter_map(|bit| bit.text(BIT_NAME))
        .collect()
}

fn has_member(set: Attributes<'_>, name: &str) -> bool {
    members(set).iter().any(|member| member == name)
}

/// A bit set of exactly these members.
pub(super) fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> Builder {
    let mut bits = Builder::default();
    for name in names {
        bits = bits.nested(BIT, Builder::default().text(BIT_NAME, name));
    }
    Builder::default()
        .bytes(BITSET_LIST, &[])
        .nested(BITSET_BITS, bits)
}

/// The names of the link modes that the port has, whether it advertises them or not.
pub fn supported_modes(port: &str) -> io::Result<Vec<String>> {
    let reply = ask(LINKMODES_GET, &about(HEADER, port))?;
    let bits = Attributes::new(&reply)
        .nested(OWN_MODES)
        .nested(BITSET_BITS);
    Ok(bits
        .members()
        .filter_map(|bit| bit.text(BIT_NAME))
        .collect())
}

pub fn pause(port: &str) -> io::Result<CardSetting> {
    let reply = ask(PAUSE_GET, &about(HEADER, port))?;
    let reply = Attributes::new(&reply);
    Ok(CardSetting::Pause {
        rx: reply.number(PAUSE_RX).ok_or_else(lacking)? != 0,
        tx: reply.number(PAUSE_TX).ok_or_else(lacking)? != 0,
    })
}

pub fn set_pause(port: &str, rx: bool, tx: bool) -> io::Result<()> {
    let request = about(HEADER, port)
        .bytes(PAUSE_RX, &[rx.into()])
        .bytes(PAUSE_TX, &[tx.into()]);
    ask(PAUSE_SET, &request)?;
    Ok(())
}

/// The modes that the port is allowed, which need not be the one that it has negotiated.
pub fn fec(port: &str) -> io::Result<Vec<Fec>> {
    let reply = ask(FEC_GET, &about(HEADER, port))?;
    let reply = Attributes::new(&reply);
    let mut modes = Vec::new();
    if reply.number(FEC_AUTO) == Some(1) {
        modes.push(Fec::Auto);
    }
    for (mode, name) in FECS {
        if has_member(reply.nested(FEC_MODES), name) {
            modes.push(mode);
        }
    }
    Ok(modes)
}

pub fn set_fec(port: &str, modes: &[Fec]) -> io::Result<()> {
    let names = FECS
        .iter()
        .filter(|(mode, _)| modes.contains(mode))
        .map(|(_, name)| *name);
    let request = about(HEADER, port)
        .nested(FEC_MODES, list(names))
        .bytes(FEC_AUTO, &[modes.contains(&Fec::Auto).into()]);
    ask(FEC_SET, &request)?;
    Ok(())
}

pub fn offload(port: &str) -> io::Result<bool> {
    let reply = ask(FEATURES_GET, &about(HEADER, port))?;
    let reply = Attributes::new(&reply);
    let active = has_member(reply.nested(FEATURES_ACTIVE), OFFLOAD);
    if !active && !has_member(reply.nested(FEATURES_CHANGEABLE), OFFLOAD) {
        return Err(lacking());
    }
    Ok(active)
}

pub fn set_offload(port: &str, on: bool) -> io::Result<()> {
    set_feature(port, OFFLOAD, on)
}

pub fn has_lro(port: &str) -> io::Result<bool> {
    match unless_lacking(ask(FEATURES_GET, &about(HEADER, port)))? {
        Some(reply) => Ok(has_member(
            Attributes::new(&reply).nested(FEATURES_ACTIVE),
            LRO,
        )),
        None => ioctl::has_lro(port),
    }
}

pub fn set_lro(port: &str, on: bool) -> io::Result<()> {
    match unless_lacking(set_feature(port, LRO, on))? {
        Some(()) => Ok(()),
        None => ioctl::set_lro(port, on),
    }
}

fn set_feature(port: &str, name: &str, on: bool) -> io::Result<()> {
    let mut bit = Builder::default().text(BIT_NAME, name);
    if on {
        bit = bit.bytes(BIT_SET, &[]);
    }
    let wanted = Builder::default().nested(BITSET_BITS, Builder::default().nested(BIT, bit));
    ask(
        FEATURES_SET,
        &about(HEADER, port).nested(FEATURES_WANTED, wanted),
    )?;
    Ok(())
}
