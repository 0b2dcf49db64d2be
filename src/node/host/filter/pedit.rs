//! The options of a `pedit` action that sets a frame's destination and EtherType, by the kernel's `tc_pedit.h`.

use crate::fabric::Mac;
use crate::node::host::netlink::{Attributes, Builder, words};

const PARAMETERS: u16 = 4;
const EXTENDED_KEYS: u16 = 5;
const EXTENDED_KEY: u16 = 6;
const HEADER_TYPE: u16 = 1;
const COMMAND: u16 = 2;
const ETHERNET: u16 = 1;
const SET: u16 = 0;

/// `struct tc_pedit_sel`: the five words of every action, and the number of keys.
const SELECTOR_BYTES: usize = 24;
/// `struct tc_pedit_key`: the bits to keep, those to set, the word's offset in the header, and three words more.
const KEY_BYTES: usize = 24;
const KEYS: u8 = 3;
const KEEP_NONE: [u8; 4] = [0; 4];
const KEEP_LAST_TWO: [u8; 4] = [0, 0, 0xff, 0xff];

pub fn options(verdict: u32, destination: Mac, ethertype: u16) -> Builder {
    let mut parameters = words(&[0, 0, verdict, 0, 0]);
    parameters.extend([KEYS, 0, 0, 0]);
    parameters.extend(keys(destination, ethertype));
    let kind = Builder::default()
        .bytes(HEADER_TYPE, &ETHERNET.to_ne_bytes())
        .bytes(COMMAND, &SET.to_ne_bytes());
    let mut kinds = Builder::default();
    for _ in 0..KEYS {
        kinds = kinds.nested(EXTENDED_KEY, kind.clone());
    }
    Builder::default()
        .bytes(PARAMETERS, &parameters)
        .nested(EXTENDED_KEYS, kinds)
}

fn keys(Mac([a, b, c, d, e, f]): Mac, ethertype: u16) -> Vec<u8> {
    let [high, low] = ethertype.to_be_bytes();
    let mut keys = Vec::new();
    for (offset, keep, set) in [
        (0, KEEP_NONE, [a, b, c, d]),
        (4, KEEP_LAST_TWO, [e, f, 0, 0]),
        (12, KEEP_LAST_TWO, [high, low, 0, 0]),
    ] {
        keys.extend(keep);
        keys.extend(set);
        keys.extend(words(&[offset, 0, 0, 0]));
    }
    keys
}

/// The destination and the EtherType. `None` if hopring would not write such an action.
pub fn read(options: Attributes<'_>) -> Option<(Mac, u16)> {
    let found = options.bytes(PARAMETERS)?.get(SELECTOR_BYTES..)?;
    let [a, b, c, d] = set_by(found, 0)?;
    let [e, f, _, _] = set_by(found, 1)?;
    let [high, low, _, _] = set_by(found, 2)?;
    let destination = Mac([a, b, c, d, e, f]);
    let ethertype = u16::from_be_bytes([high, low]);
    if found != keys(destination, ethertype) {
        return None;
    }
    Some((destination, ethertype))
}

fn set_by(keys: &[u8], number: usize) -> Option<[u8; 4]> {
    keys.get(number * KEY_BYTES + 4..)?.first_chunk().copied()
}
