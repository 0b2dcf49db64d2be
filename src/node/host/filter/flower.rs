//! Encodes and decodes the options of a flower filter. The numbers and layouts are those of the
//! kernel's `pkt_cls.h` and `tc_act/`; netlink-packet-route has no `skbedit` action.

use std::io;

use super::pedit;
use crate::fabric::Mac;
use crate::node::host::link::Links;
use crate::node::host::netlink::{Attributes, Builder, word, words};
use crate::plan::setting::{Action, Filter, Frames};

const FLOWER_ACTIONS: u16 = 3;
const FLOWER_DESTINATION: u16 = 4;
const FLOWER_SOURCE: u16 = 6;
const FLOWER_ETHERTYPE: u16 = 8;
const FLOWER_FLAGS: u16 = 22;
const FLOWER_IN_HW_COUNT: u16 = 86;
const SKIP_HARDWARE: u32 = 1;
const SKIP_SOFTWARE: u32 = 2;
const IN_HARDWARE: u32 = 4;

const ACTION_KIND: u16 = 1;
const ACTION_OPTIONS: u16 = 2;
const ACTION_PARAMETERS: u16 = 2;
const SKBEDIT_PACKET_TYPE: u16 = 7;
const ACCEPT: u32 = 0;
const DROP: u32 = 2;
const PIPE: u32 = 3;
const STOLEN: u32 = 4;
const EGRESS_REDIRECT: u32 = 1;
const INGRESS_REDIRECT: u32 = 3;

const WHOLE: [u8; 6] = [0xff; 6];
const GROUP_BIT: [u8; 6] = [1, 0, 0, 0, 0, 0];

pub fn options(links: &Links, filter: &Filter) -> io::Result<Builder> {
    let keys = match filter.frames {
        Frames::From(mac) => key(FLOWER_SOURCE, &mac.0, &WHOLE),
        Frames::To(mac) => key(FLOWER_DESTINATION, &mac.0, &WHOLE),
        Frames::ToGroup => key(FLOWER_DESTINATION, &GROUP_BIT, &GROUP_BIT),
        Frames::All => Builder::default(),
        Frames::EtherType(ethertype) => {
            Builder::default().bytes(FLOWER_ETHERTYPE, &ethertype.to_be_bytes())
        }
        Frames::Other => return Err(io::Error::other("hopring cannot write this match")),
    };
    // Only passing on is offered to the card, and the kernel falls back to software by itself.
    // A card that took the final drop but not the accept before it would lose everything.
    let flags = if filter.is_for_card_alone() {
        SKIP_SOFTWARE
    } else if matches!(filter.action, Action::PassOn(_)) {
        0
    } else {
        SKIP_HARDWARE
    };
    let actions = actions(links, &filter.action)?;
    Ok(keys
        .u32(FLOWER_FLAGS, flags)
        .nested(FLOWER_ACTIONS, actions))
}

/// A key's mask has the number after its value's.
fn key(kind: u16, value: &[u8], mask: &[u8]) -> Builder {
    Builder::default().bytes(kind, value).bytes(kind + 1, mask)
}

fn actions(links: &Links, action: &Action) -> io::Result<Builder> {
    let steps = match action {
        Action::Drop => vec![("gact", parameters(DROP, &[]))],
        Action::Accept => vec![("gact", parameters(ACCEPT, &[]))],
        Action::PassOn(port) => vec![("mirred", out_of(links, port)?)],
        Action::Relay(port, mac, ethertype) => vec![
            ("pedit", pedit::options(PIPE, *mac, *ethertype)),
            ("mirred", out_of(links, port)?),
        ],
        Action::HandTo(port) => {
            // The frame was classed as another host's on arrival, and IP would drop it as such.
            let to_host = u16::from(libc::PACKET_HOST).to_ne_bytes();
            let ours = parameters(PIPE, &[]).bytes(SKBEDIT_PACKET_TYPE, &to_host);
            let redirect = parameters(STOLEN, &[INGRESS_REDIRECT, links.get(port)?.index]);
            vec![("skbedit", ours), ("mirred", redirect)]
        }
        Action::Other => return Err(io::Error::other("hopring cannot write this action")),
    };
    let mut list = Builder::default();
    for (order, (kind, options)) in (1..).zip(steps) {
        let step = Builder::default()
            .text(ACTION_KIND, kind)
            .nested(ACTION_OPTIONS, options);
        list = list.nested(order, step);
    }
    Ok(list)
}

fn out_of(links: &Links, port: &str) -> io::Result<Builder> {
    Ok(parameters(
        STOLEN,
        &[EGRESS_REDIRECT, links.get(port)?.index],
    ))
}

/// The five words that every action has (`tc_gen`), and then its `own`.
fn parameters(verdict: u32, own: &[u32]) -> Builder {
    let all = [&[0, 0, verdict, 0, 0], own].concat();
    Builder::default().bytes(ACTION_PARAMETERS, &words(&all))
}

pub fn skips_software(options: Attributes<'_>) -> bool {
    options.u32(FLOWER_FLAGS).unwrap_or(0) & SKIP_SOFTWARE != 0
}

pub fn is_in_hardware(options: Attributes<'_>) -> bool {
    options.u32(FLOWER_FLAGS).unwrap_or(0) & IN_HARDWARE != 0
}

/// `None` if hopring would not write such a match.
pub fn frames(options: Attributes<'_>) -> Option<Frames> {
    let keys: Vec<(u16, &[u8])> = options
        .iter()
        .filter(|(kind, _)| ![FLOWER_ACTIONS, FLOWER_FLAGS, FLOWER_IN_HW_COUNT].contains(kind))
        .collect();
    match keys[..] {
        [] => Some(Frames::All),
        [(FLOWER_ETHERTYPE, &[high, low])] => {
            Some(Frames::EtherType(u16::from_be_bytes([high, low])))
        }
        [(FLOWER_SOURCE, value), (_, mask)] if mask == WHOLE => {
            Mac::from_bytes(value).map(Frames::From)
        }
        [(FLOWER_DESTINATION, value), (_, mask)] if mask == WHOLE => {
            Mac::from_bytes(value).map(Frames::To)
        }
        [(FLOWER_DESTINATION, value), (_, mask)] if mask == GROUP_BIT && value == GROUP_BIT => {
            Some(Frames::ToGroup)
        }
        _ => None,
    }
}

/// `None` if hopring would not write such actions.
pub fn action(links: &Links, options: Attributes<'_>) -> Option<Action> {
    let actions = options.nested(FLOWER_ACTIONS);
    let kinds: Vec<String> = actions
        .members()
        .filter_map(|action| action.text(ACTION_KIND))
        .collect();
    let last = actions.members().last()?;
    let parameters = last.nested(ACTION_OPTIONS).bytes(ACTION_PARAMETERS)?;
    let verdict = word(parameters, 2)?;
    let direction = word(parameters, 5);
    let port = word(parameters, 6).and_then(|index| links.name(index));
    match (kinds.join(" ").as_str(), verdict, direction) {
        ("gact", DROP, _) => Some(Action::Drop),
        ("gact", ACCEPT, _) => Some(Action::Accept),
        ("mirred", STOLEN, Some(EGRESS_REDIRECT)) => Some(Action::PassOn(port?.to_owned())),
        ("pedit mirred", STOLEN, Some(EGRESS_REDIRECT)) => {
            let (mac, ethertype) = pedit::read(actions.members().next()?.nested(ACTION_OPTIONS))?;
            Some(Action::Relay(port?.to_owned(), mac, ethertype))
        }
        ("skbedit mirred", STOLEN, Some(INGRESS_REDIRECT)) => {
            Some(Action::HandTo(port?.to_owned()))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::host::link::Device;
    use crate::plan::setting::FILTER_PRIORITIES;

    #[test]
    fn each_match_and_action_reads_back_and_only_passing_on_is_offered_to_the_card() {
        let links = Links(vec![Device {
            index: 7,
            name: "east0".into(),
            ..Device::default()
        }]);
        let mac = Mac([2, 0, 0, 0, 0, 1]);
        for (wanted_frames, wanted_action, flags) in [
            (Frames::From(mac), Action::Drop, SKIP_HARDWARE),
            (
                Frames::To(mac),
                Action::HandTo("east0".into()),
                SKIP_HARDWARE,
            ),
            (Frames::ToGroup, Action::Accept, SKIP_HARDWARE),
            (Frames::All, Action::PassOn("east0".into()), 0),
            (
                Frames::EtherType(0x88b6),
                Action::Relay("east0".into(), mac, 0x88b5),
                SKIP_HARDWARE,
            ),
        ] {
            let filter = Filter {
                priority: FILTER_PRIORITIES.start,
                handle: 1,
                frames: wanted_frames,
                action: wanted_action,
            };
            let written = options(&links, &filter).unwrap();
            let read = Attributes::new(written.as_bytes());
            assert_eq!(frames(read), Some(filter.frames));
            assert_eq!(action(&links, read), Some(filter.action));
            assert_eq!(read.u32(FLOWER_FLAGS), Some(flags));
        }
    }
}
