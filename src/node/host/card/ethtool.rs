//! Pause, FEC, tc offload, the physical layer and the standard counters, through ethtool netlink (`ethtool_netlink.h`).

use std::io;

use super::lacking::lacking;
use super::module;
use crate::fabric::Fec;
use crate::facts::counters::{PAUSE_FRAMES, SYMBOL_ERRORS, UNCORRECTABLE_BLOCKS};
use crate::facts::phy::{DownReason, Phy};
use crate::node::host::netlink::{Attributes, Builder, Family};
use crate::plan::card::CardSetting;

const LINKMODES_GET: u8 = 4;
const LINKSTATE_GET: u8 = 6;
const FEATURES_GET: u8 = 11;
const FEATURES_SET: u8 = 12;
const PAUSE_GET: u8 = 21;
const PAUSE_SET: u8 = 22;
const FEC_GET: u8 = 29;
const FEC_SET: u8 = 30;
const MODULE_EEPROM_GET: u8 = 31;
const STATS_GET: u8 = 32;

const HEADER: u16 = 1;
const HEADER_NAME: u16 = 2;
const HEADER_FLAGS: u16 = 3;
const WITH_STATS: u32 = 1 << 2;
const OWN_MODES: u16 = 3;
const PAUSE_RX: u16 = 3;
const PAUSE_TX: u16 = 4;
const PAUSE_STATS: u16 = 5;
const PAUSES_SENT: u16 = 2;
const PAUSES_RECEIVED: u16 = 3;
const FEC_MODES: u16 = 2;
const FEC_AUTO: u16 = 3;
const FEC_ACTIVE: u16 = 4;
const FEC_STATS: u16 = 5;
const FEC_UNCORRECTABLE: u16 = 3;
const FEATURES_CHANGEABLE: u16 = 2;
const FEATURES_WANTED: u16 = 3;
const FEATURES_ACTIVE: u16 = 4;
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
/// Their numbers.
const FEC_BITS: [(Fec, u64); 4] = [
    (Fec::Off, 49),
    (Fec::Rs, 50),
    (Fec::Baser, 51),
    (Fec::Llrs, 74),
];
/// Where every kind of module answers on its I2C bus.
const MODULE_ADDRESS: u8 = 0x50;

fn about(header: u16, port: &str) -> Builder {
    Builder::default().nested(header, Builder::default().text(HEADER_NAME, port))
}

fn ask(command: u8, request: &Builder) -> io::Result<Vec<u8>> {
    Family::open("ethtool")?.request(command, request)
}

/// The names of a bit set's members. A plain list has no others; otherwise each bit says.
fn members(set: Attributes<'_>) -> Vec<String> {
    let is_set = |bit: &Attributes<'_>| set.bytes(BITSET_LIST).or(bit.bytes(BIT_SET)).is_some();
    set.nested(BITSET_BITS)
        .members()
        .filter(is_set)
        .filter_map(|bit| bit.text(BIT_NAME))
        .collect()
}

/// A bit set of exactly these members.
fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> Builder {
    let bit = |bits: Builder, name| bits.nested(BIT, Builder::default().text(BIT_NAME, name));
    Builder::default()
        .bytes(BITSET_LIST, &[])
        .nested(BITSET_BITS, names.into_iter().fold(Builder::default(), bit))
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
    let flag = |kind| {
        Attributes::new(&reply)
            .number(kind)
            .map(|on| on != 0)
            .ok_or_else(lacking)
    };
    Ok(CardSetting::Pause {
        rx: flag(PAUSE_RX)?,
        tx: flag(PAUSE_TX)?,
    })
}

pub fn set_pause(port: &str, rx: bool, tx: bool) -> io::Result<()> {
    ask(
        PAUSE_SET,
        &about(HEADER, port)
            .bytes(PAUSE_RX, &[rx.into()])
            .bytes(PAUSE_TX, &[tx.into()]),
    )
    .map(drop)
}

/// The modes that the port is allowed, which need not be the one that it has negotiated.
pub fn fec(port: &str) -> io::Result<Vec<Fec>> {
    let reply = ask(FEC_GET, &about(HEADER, port))?;
    let reply = Attributes::new(&reply);
    let names = members(reply.nested(FEC_MODES));
    let modes = FECS
        .iter()
        .filter(|(_, name)| names.iter().any(|found| found == name))
        .map(|(mode, _)| *mode);
    Ok((reply.number(FEC_AUTO) == Some(1))
        .then_some(Fec::Auto)
        .into_iter()
        .chain(modes)
        .collect())
}

pub fn set_fec(port: &str, modes: &[Fec]) -> io::Result<()> {
    let names = FECS
        .iter()
        .filter(|(mode, _)| modes.contains(mode))
        .map(|(_, name)| *name);
    let request = about(HEADER, port).nested(FEC_MODES, list(names));
    ask(
        FEC_SET,
        &request.bytes(FEC_AUTO, &[modes.contains(&Fec::Auto).into()]),
    )
    .map(drop)
}

pub fn offload(port: &str) -> io::Result<bool> {
    let reply = ask(FEATURES_GET, &about(HEADER, port))?;
    let has = |set| {
        members(Attributes::new(&reply).nested(set))
            .iter()
            .any(|name| name == OFFLOAD)
    };
    let active = has(FEATURES_ACTIVE);
    if active || has(FEATURES_CHANGEABLE) {
        Ok(active)
    } else {
        Err(lacking())
    }
}

pub fn set_offload(port: &str, on: bool) -> io::Result<()> {
    set_feature(port, OFFLOAD, on)
}

/// False, too, where the kernel is too old to be asked.
pub fn has_lro(port: &str) -> bool {
    let reply = ask(FEATURES_GET, &about(HEADER, port)).unwrap_or_default();
    members(Attributes::new(&reply).nested(FEATURES_ACTIVE))
        .iter()
        .any(|name| name == LRO)
}

pub fn set_lro(port: &str, on: bool) -> io::Result<()> {
    set_feature(port, LRO, on)
}

fn set_feature(port: &str, name: &str, on: bool) -> io::Result<()> {
    let bit = Builder::default().text(BIT_NAME, name);
    let bits = Builder::default().nested(BIT, if on { bit.bytes(BIT_SET, &[]) } else { bit });
    let wanted = Builder::default().nested(BITSET_BITS, bits);
    ask(
        FEATURES_SET,
        &about(HEADER, port).nested(FEATURES_WANTED, wanted),
    )
    .map(drop)
}

/// Every frame that came in off the wire, including those that the host never saw.
pub fn frames_received(port: &str) -> Option<u64> {
    standard(
        &Family::open("ethtool").ok()?,
        port,
        "eth-mac",
        FRAMES_RECEIVED,
    )
}

/// One of IEEE 802.3's counters.
fn standard(ethtool: &Family, port: &str, group: &str, counter: u16) -> Option<u64> {
    let reply = ethtool
        .request(
            STATS_GET,
            &about(STATS_HEADER, port).nested(STATS_GROUPS, list([group])),
        )
        .ok()?;
    let stats = Attributes::new(&reply)
        .nested(STATS_GROUP)
        .iter()
        .filter(|(kind, _)| *kind == STATS_STAT);
    stats
        .filter_map(|(_, stat)| Attributes::new(stat).number(counter))
        .next()
}

/// The counters of pause frames and of damaged symbols, as far as the driver has them.
pub fn counters(port: &str) -> Vec<(&'static str, u64)> {
    let Ok(ethtool) = Family::open("ethtool") else {
        return Vec::new();
    };
    let header = Builder::default()
        .text(HEADER_NAME, port)
        .u32(HEADER_FLAGS, WITH_STATS);
    let request = Builder::default().nested(HEADER, header);
    let [pause, fec] =
        [PAUSE_GET, FEC_GET].map(|command| ethtool.request(command, &request).unwrap_or_default());
    let pauses = Attributes::new(&pause).nested(PAUSE_STATS);
    // The total comes first, and then a count for each lane.
    let blocks = Attributes::new(&fec)
        .nested(FEC_STATS)
        .bytes(FEC_UNCORRECTABLE)
        .and_then(<[u8]>::first_chunk);
    let counters = [
        (PAUSE_FRAMES[0], pauses.number(PAUSES_RECEIVED)),
        (PAUSE_FRAMES[1], pauses.number(PAUSES_SENT)),
        (
            UNCORRECTABLE_BLOCKS,
            blocks.copied().map(u64::from_ne_bytes),
        ),
        (
            SYMBOL_ERRORS,
            standard(&ethtool, port, "eth-phy", SYMBOL_ERRORS_DURING_CARRIER),
        ),
    ];
    counters
        .into_iter()
        .filter_map(|(name, count)| Some((name, count?)))
        .collect()
}

pub fn phy(port: &str) -> Phy {
    let Ok(ethtool) = Family::open("ethtool") else {
        return Phy::default();
    };
    let [link, fec] = [LINKSTATE_GET, FEC_GET].map(|command| {
        ethtool
            .request(command, &about(HEADER, port))
            .unwrap_or_default()
    });
    let link = Attributes::new(&link);
    let active = Attributes::new(&fec).number(FEC_ACTIVE);
    let eeprom = |range: std::ops::Range<usize>| {
        let request = about(HEADER, port)
            .u32(EEPROM_OFFSET, range.start as u32)
            .u32(EEPROM_LENGTH, range.len() as u32);
        let request = request
            .bytes(EEPROM_PAGE, &[0])
            .bytes(EEPROM_ADDRESS, &[MODULE_ADDRESS]);
        Attributes::new(&ethtool.request(MODULE_EEPROM_GET, &request).ok()?)
            .bytes(EEPROM_DATA)
            .map(<[u8]>::to_vec)
    };
    Phy {
        down_reason: link
            .number(EXTENDED_STATE)
            .map(|state| down_reason(state, link.number(EXTENDED_SUBSTATE))),
        active_fec: FEC_BITS
            .iter()
            .find(|(_, bit)| Some(*bit) == active)
            .map(|(mode, _)| *mode),
        module: module::decode(eeprom),
    }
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
