//! A port's physical layer and its standard counters, through ethtool netlink (`ethtool_netlink.h`).

use std::io;
use std::ops::Range;

use super::ethtool::{FEC_GET, HEADER, HEADER_NAME, PAUSE_GET, about, ask, list};
use super::module;
use crate::fabric::Fec;
use crate::facts::counters::{PAUSE_FRAMES, SYMBOL_ERRORS, UNCORRECTABLE_BLOCKS};
use crate::facts::phy::{DownReason, Phy};
use crate::node::host::netlink::{Attributes, Builder};
use crate::node::host::unread::lacking;

const LINKSTATE_GET: u8 = 6;
const MODULE_EEPROM_GET: u8 = 31;
const STATS_GET: u8 = 32;
const HEADER_FLAGS: u16 = 3;
const WITH_STATS: u32 = 1 << 2;
const PAUSE_STATS: u16 = 5;
const PAUSES_SENT: u16 = 2;
const PAUSES_RECEIVED: u16 = 3;
const FEC_ACTIVE: u16 = 4;
const FEC_STATS: u16 = 5;
const FEC_UNCORRECTABLE: u16 = 3;
const EXTENDED_STATE: u16 = 5;
const EXTENDED_SUBSTATE: u16 = 6;
const EEPROM_OFFSET: u16 = 2;
const EEPROM_LENGTH: u16 = 3;
const EEPROM_PAGE: u16 = 4;
const EEPROM_ADDRESS: u16 = 6;
const EEPROM_DATA: u16 = 7;
const STATS_HEADER: u16 = 2;
const STATS_GROUPS: u16 = 3;
const STATS_GROUP: u16 = 4;
const STATS_STAT: u16 = 4;
const FRAMES_RECEIVED: u16 = 3;
const SYMBOL_ERRORS_DURING_CARRIER: u16 = 0;
/// The kernel's numbers for these link modes.
const FEC_BITS: [(Fec, u64); 4] = [
    (Fec::Off, 49),
    (Fec::Rs, 50),
    (Fec::Baser, 51),
    (Fec::Llrs, 74),
];
/// Where every kind of module answers on its I2C bus.
const MODULE_ADDRESS: u8 = 0x50;

/// Every frame that came in off the wire, including those that the host never saw.
pub fn frames_received(port: &str) -> Option<u64> {
    standard(port, "eth-mac", FRAMES_RECEIVED).ok()
}

pub fn symbol_errors(port: &str) -> io::Result<(String, u64)> {
    let count = standard(port, "eth-phy", SYMBOL_ERRORS_DURING_CARRIER)?;
    Ok((SYMBOL_ERRORS.into(), count))
}

/// One of IEEE 802.3's counters.
fn standard(port: &str, group: &str, counter: u16) -> io::Result<u64> {
    let request = about(STATS_HEADER, port).nested(STATS_GROUPS, list([group]));
    let reply = ask(STATS_GET, &request)?;
    for (kind, stat) in Attributes::new(&reply).nested(STATS_GROUP).iter() {
        if kind == STATS_STAT
            && let Some(count) = Attributes::new(stat).number(counter)
        {
            return Ok(count);
        }
    }
    Err(lacking())
}

fn ask_with_statistics(command: u8, port: &str) -> io::Result<Vec<u8>> {
    let header = Builder::default()
        .text(HEADER_NAME, port)
        .u32(HEADER_FLAGS, WITH_STATS);
    ask(command, &Builder::default().nested(HEADER, header))
}

/// The pause frames received and sent, as far as the driver counts them.
pub fn pause_frames(port: &str) -> io::Result<Vec<(String, u64)>> {
    let reply = ask_with_statistics(PAUSE_GET, port)?;
    let statistics = Attributes::new(&reply).nested(PAUSE_STATS);
    let mut counters = Vec::new();
    for (name, kind) in PAUSE_FRAMES.into_iter().zip([PAUSES_RECEIVED, PAUSES_SENT]) {
        if let Some(count) = statistics.number(kind) {
            counters.push((name.to_owned(), count));
        }
    }
    Ok(counters)
}

pub fn uncorrectable_blocks(port: &str) -> io::Result<(String, u64)> {
    let reply = ask_with_statistics(FEC_GET, port)?;
    let counts = Attributes::new(&reply)
        .nested(FEC_STATS)
        .bytes(FEC_UNCORRECTABLE);
    // The total comes first, and then a count for each lane.
    let total = counts.and_then(<[u8]>::first_chunk).ok_or_else(lacking)?;
    Ok((UNCORRECTABLE_BLOCKS.into(), u64::from_ne_bytes(*total)))
}

/// Drivers refuse these queries with all kinds of errors, as for an empty socket. So a part that fails is `None`, which
/// the report lists as not checked.
pub fn read(port: &str) -> Phy {
    Phy {
        down_reason: why_down(port),
        active_fec: active_fec(port),
        module: module::decode(|range| eeprom(port, range)),
    }
}

fn why_down(port: &str) -> Option<DownReason> {
    let reply = ask(LINKSTATE_GET, &about(HEADER, port)).ok()?;
    let reply = Attributes::new(&reply);
    Some(down_reason(
        reply.number(EXTENDED_STATE)?,
        reply.number(EXTENDED_SUBSTATE),
    ))
}

fn active_fec(port: &str) -> Option<Fec> {
    let reply = ask(FEC_GET, &about(HEADER, port)).ok()?;
    let active = Attributes::new(&reply).number(FEC_ACTIVE)?;
    let (mode, _) = FEC_BITS.into_iter().find(|(_, bit)| *bit == active)?;
    Some(mode)
}

/// These bytes of page 0 of the module's EEPROM.
fn eeprom(port: &str, range: Range<usize>) -> Option<Vec<u8>> {
    let request = about(HEADER, port)
        .u32(EEPROM_OFFSET, range.start as u32)
        .u32(EEPROM_LENGTH, range.len() as u32)
        .bytes(EEPROM_PAGE, &[0])
        .bytes(EEPROM_ADDRESS, &[MODULE_ADDRESS]);
    let reply = ask(MODULE_EEPROM_GET, &request).ok()?;
    Some(Attributes::new(&reply).bytes(EEPROM_DATA)?.to_vec())
}

/// The numbers are those of `enum ethtool_link_ext_state` and its substates, in `ethtool.h`.
fn down_reason(state: u64, substate: Option<u64>) -> DownReason {
    match (state, substate) {
        (0, Some(1 | 4)) => DownReason::NoPartner,
        (0, Some(5)) => DownReason::FecMismatch,
        (0, _) => DownReason::NegotiationFailed,
        (1, _) => DownReason::TrainingFailed,
        (2, _) => DownReason::NoLock,
        (3, _) => DownReason::BadSignal,
        (4, _) => DownReason::NoCable,
        (5, _) => DownReason::CableRefused,
        (6, _) => DownReason::EepromUnreadable,
        (7, _) => DownReason::CalibrationFailed,
        (8, _) => DownReason::PowerBudget,
        (9, _) => DownReason::Overheated,
        (10, _) => DownReason::ModuleNotReady,
        _ => DownReason::Other,
    }
}
