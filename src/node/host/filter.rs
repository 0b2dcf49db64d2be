//! The ingress qdisc and hopring's flower filters on it. The numbers and layouts are those of the
//! kernel's `pkt_cls.h` and `tc_act/`; netlink-packet-route has no `skbedit` action.

use std::collections::BTreeSet;
use std::io;

use super::link::{Device, Links};
use super::netlink::rtnl::socket;
use super::netlink::{Attributes, Builder, CREATE, EXCLUSIVE, word};
use crate::fabric::Mac;
use crate::plan::change::Found;
use crate::plan::setting::{Action, FILTER_PRIORITIES, Filter, Frames, Item, Setting};

const TCMSG_BYTES: usize = 20;
const CLSACT: u32 = 0xffff_fff1;
const CLSACT_HANDLE: u32 = 0xffff_0000;
const INGRESS: u32 = 0xffff_fff2;
const EGRESS: u32 = 0xffff_fff3;

const FLOWER_ACTIONS: u16 = 3;
const FLOWER_DESTINATION: u16 = 4;
const FLOWER_SOURCE: u16 = 6;
const FLOWER_FLAGS: u16 = 22;
const FLOWER_IN_HW_COUNT: u16 = 86;
const SKIP_HARDWARE: u32 = 1;
const SKIP_SOFTWARE: u32 = 2;
const IN_HARDWARE: u64 = 4;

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

fn words(values: &[u32]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_ne_bytes())
        .collect()
}

fn tcmsg(index: u32, handle: u32, parent: u32, info: u32) -> Builder {
    Builder::after(&words(&[0, index, handle, parent, info]))
}

fn filter_head(index: u32, filter: &Filter) -> Builder {
    let info = u32::from(filter.priority) << 16 | u32::from((libc::ETH_P_ALL as u16).to_be());
    tcmsg(index, filter.handle, INGRESS, info).text(libc::TCA_KIND, "flower")
}

pub fn add_qdisc(index: u32) -> io::Result<()> {
    let request = tcmsg(index, CLSACT_HANDLE, CLSACT, 0).text(libc::TCA_KIND, "clsact");
    socket()?
        .request(libc::RTM_NEWQDISC, CREATE | EXCLUSIVE, &request)
        .map(drop)
}

/// Leaves the qdisc if someone else has since hung a filter on it.
pub fn remove_qdisc(index: u32) -> io::Result<()> {
    let socket = socket()?;
    for parent in [INGRESS, EGRESS] {
        if !socket
            .dump(libc::RTM_GETTFILTER, &tcmsg(index, 0, parent, 0))?
            .is_empty()
        {
            return Ok(());
        }
    }
    socket
        .request(
            libc::RTM_DELQDISC,
            0,
            &tcmsg(index, CLSACT_HANDLE, CLSACT, 0),
        )
        .map(drop)
}

pub fn add(links: &Links, index: u32, filter: &Filter) -> io::Result<()> {
    let key = |kind, value: &[u8], mask: &[u8]| {
        Builder::default().bytes(kind, value).bytes(kind + 1, mask)
    };
    let options = match filter.frames {
        Frames::From(mac) => key(FLOWER_SOURCE, &mac.0, &WHOLE),
        Frames::To(mac) => key(FLOWER_DESTINATION, &mac.0, &WHOLE),
        Frames::ToGroup => key(FLOWER_DESTINATION, &GROUP_BIT, &GROUP_BIT),
        Frames::All => Builder::default(),
        Frames::Other => return Err(io::Error::other("hopring cannot write this match")),
    };
    // Only passing on is offered to the card, and the kernel falls back to software by itself.
    // A card that took the final drop but not the accept before it would lose everything.
    let flags = match filter.action {
        _ if filter.is_offload_copy() => SKIP_SOFTWARE,
        Action::PassOn(_) => 0,
        _ => SKIP_HARDWARE,
    };
    let options = options
        .u32(FLOWER_FLAGS, flags)
        .nested(FLOWER_ACTIONS, actions(links, &filter.action)?);
    let request = filter_head(index, filter).nested(libc::TCA_OPTIONS, options);
    socket()?
        .request(libc::RTM_NEWTFILTER, CREATE | EXCLUSIVE, &request)
        .map(drop)
}

fn actions(links: &Links, action: &Action) -> io::Result<Builder> {
    let parameters = |verdict, rest: &[u32]| {
        Builder::default().bytes(
            ACTION_PARAMETERS,
            &words(&[&[0, 0, verdict, 0, 0], rest].concat()),
        )
    };
    let redirect =
        |how, port| io::Result::Ok(("mirred", parameters(STOLEN, &[how, links.get(port)?.index])));
    let steps = match action {
        Action::Drop => vec![("gact", parameters(DROP, &[]))],
        Action::Accept => vec![("gact", parameters(ACCEPT, &[]))],
        Action::PassOn(port) => vec![redirect(EGRESS_REDIRECT, port)?],
        Action::HandTo(port) => {
            // The frame was classed as another host's on arrival, and IP would drop it as such.
            let ours = parameters(PIPE, &[]).bytes(
                SKBEDIT_PACKET_TYPE,
                &u16::from(libc::PACKET_HOST).to_ne_bytes(),
            );
            vec![("skbedit", ours), redirect(INGRESS_REDIRECT, port)?]
        }
        Action::Other => return Err(io::Error::other("hopring cannot write this action")),
    };
    Ok((1..)
        .zip(steps)
        .fold(Builder::default(), |list, (order, (kind, options))| {
            list.nested(
                order,
                Builder::default()
                    .text(ACTION_KIND, kind)
                    .nested(ACTION_OPTIONS, options),
            )
        }))
}

pub fn remove(index: u32, filter: &Filter) -> io::Result<()> {
    socket()?
        .request(libc::RTM_DELTFILTER, 0, &filter_head(index, filter))
        .map(drop)
}

/// The ingress qdiscs of `ports`, hopring's filters, and any others that come before those.
pub fn list(links: &Links, ports: &BTreeSet<&str>) -> io::Result<Vec<Found>> {
    let socket = socket()?;
    let mut found = Vec::new();
    for qdisc in socket.dump(libc::RTM_GETQDISC, &tcmsg(0, 0, 0, 0))? {
        let (Some(index), Some(CLSACT)) = (word(&qdisc, 1), word(&qdisc, 3)) else {
            continue;
        };
        let Some(port) = links.name(index).filter(|port| ports.contains(port)) else {
            continue;
        };
        found.push(Found::new(Setting::new(port, Item::Ingress), false));
        let filters = socket.dump(libc::RTM_GETTFILTER, &tcmsg(index, 0, INGRESS, 0))?;
        for message in &filters {
            let own = read(links, message).map(|filter| (filter, true));
            let filter = own.or_else(|| Some((read_earlier(message)?, false)));
            found.extend(filter.map(|(filter, marked)| {
                Found::new(Setting::new(port, Item::Filter(filter)), marked)
            }));
        }
    }
    Ok(found)
}

/// Names the qdiscs and filters on the port that are neither the kernel's defaults nor hopring's.
pub fn foreign(links: &Links, port: &Device) -> io::Result<Vec<String>> {
    let socket = socket()?;
    let mut foreign = Vec::new();
    let qdiscs = socket.dump(libc::RTM_GETQDISC, &tcmsg(0, 0, 0, 0))?;
    for qdisc in qdiscs
        .iter()
        .filter(|qdisc| word(qdisc, 1) == Some(port.index))
    {
        if word(qdisc, 3) == Some(CLSACT) {
            let ingress = socket.dump(libc::RTM_GETTFILTER, &tcmsg(port.index, 0, INGRESS, 0))?;
            let egress = socket.dump(libc::RTM_GETTFILTER, &tcmsg(port.index, 0, EGRESS, 0))?;
            let others = ingress
                .iter()
                .filter(|message| read(links, message).is_none())
                .chain(&egress);
            let places = others.filter_map(|message| read_place(message));
            foreign.extend(places.map(|place| {
                format!(
                    "the tc filter of priority {} on {}",
                    place.priority, port.name
                )
            }));
        } else if word(qdisc, 2) != Some(0) {
            let kind = Attributes::after(TCMSG_BYTES, qdisc)
                .text(libc::TCA_KIND)
                .unwrap_or_default();
            foreign.push(format!("the {kind} qdisc on {}", port.name));
        }
    }
    Ok(foreign)
}

/// Whether the card passes on all that hopring's filters on this port do; `None` if there are none.
pub fn is_offloaded(links: &Links, index: u32) -> Option<bool> {
    let messages = socket()
        .ok()?
        .dump(libc::RTM_GETTFILTER, &tcmsg(index, 0, INGRESS, 0))
        .ok()?;
    let passing_on = |message: &Vec<u8>| {
        let filter =
            read(links, message).filter(|filter| matches!(filter.action, Action::PassOn(_)))?;
        let flags = Attributes::after(TCMSG_BYTES, message)
            .nested(libc::TCA_OPTIONS)
            .number(FLOWER_FLAGS);
        Some((filter.frames, flags.unwrap_or(0) & IN_HARDWARE != 0))
    };
    let filters: Vec<(Frames, bool)> = messages.iter().filter_map(passing_on).collect();
    filters
        .iter()
        .map(|(frames, _)| filters.contains(&(*frames, true)))
        .min()
}

/// A filter's place, with nothing of what it does. Handle 0 is the classifier itself.
fn read_place(message: &[u8]) -> Option<Filter> {
    let handle = word(message, 2).filter(|handle| *handle != 0)?;
    Some(Filter {
        priority: (word(message, 4)? >> 16) as u16,
        handle,
        frames: Frames::Other,
        action: Action::Other,
    })
}

fn read_earlier(message: &[u8]) -> Option<Filter> {
    read_place(message).filter(|filter| filter.priority < FILTER_PRIORITIES.start)
}

/// `None` unless the filter is hopring's.
fn read(links: &Links, message: &[u8]) -> Option<Filter> {
    let place = read_place(message)?;
    let attributes = Attributes::after(TCMSG_BYTES, message);
    let options = attributes.nested(libc::TCA_OPTIONS);
    let is_copy =
        place.is_offload_copy() && options.number(FLOWER_FLAGS)? & u64::from(SKIP_SOFTWARE) != 0;
    if !(is_copy || FILTER_PRIORITIES.contains(&place.priority))
        || attributes.text(libc::TCA_KIND)? != "flower"
    {
        return None;
    }
    let action = read_action(links, options.nested(FLOWER_ACTIONS)).unwrap_or(Action::Other);
    Some(Filter {
        frames: read_frames(options),
        action,
        ..place
    })
}

fn read_frames(options: Attributes<'_>) -> Frames {
    let is_key = |(kind, _): &(u16, &[u8])| {
        ![FLOWER_ACTIONS, FLOWER_FLAGS, FLOWER_IN_HW_COUNT].contains(kind)
    };
    let mac =
        |bytes, frames: fn(Mac) -> Frames| Mac::from_bytes(bytes).map_or(Frames::Other, frames);
    match options.iter().filter(is_key).collect::<Vec<_>>()[..] {
        [] => Frames::All,
        [(FLOWER_SOURCE, value), (_, mask)] if mask == WHOLE => mac(value, Frames::From),
        [(FLOWER_DESTINATION, value), (_, mask)] if mask == WHOLE => mac(value, Frames::To),
        [(FLOWER_DESTINATION, value), (_, mask)] if mask == GROUP_BIT && value == GROUP_BIT => {
            Frames::ToGroup
        }
        _ => Frames::Other,
    }
}

fn read_action(links: &Links, actions: Attributes<'_>) -> Option<Action> {
    let kinds: Vec<String> = actions
        .members()
        .filter_map(|action| action.text(ACTION_KIND))
        .collect();
    let parameters = actions
        .members()
        .last()?
        .nested(ACTION_OPTIONS)
        .bytes(ACTION_PARAMETERS)?;
    let port = || links.name(word(parameters, 6)?).map(str::to_owned);
    match (
        kinds.join(" ").as_str(),
        word(parameters, 2)?,
        word(parameters, 5),
    ) {
        ("gact", DROP, _) => Some(Action::Drop),
        ("gact", ACCEPT, _) => Some(Action::Accept),
        ("mirred", STOLEN, Some(EGRESS_REDIRECT)) => port().map(Action::PassOn),
        ("skbedit mirred", STOLEN, Some(INGRESS_REDIRECT)) => port().map(Action::HandTo),
        _ => None,
    }
}
