//! The ingress qdisc and hopring's flower filters on it.

mod flower;
mod pedit;

use std::collections::BTreeSet;
use std::io;

use super::link::{Device, Links};
use super::netlink::rtnl::socket;
use super::netlink::{Attributes, Builder, CREATE, EXCLUSIVE, Socket, word, words};
use crate::plan::change::Found;
use crate::plan::setting::{Action, FILTER_PRIORITIES, Filter, Frames, Item, Setting};

const TCMSG_BYTES: usize = 20;
const CLSACT: u32 = 0xffff_fff1;
const CLSACT_HANDLE: u32 = 0xffff_0000;
const INGRESS: u32 = 0xffff_fff2;
const EGRESS: u32 = 0xffff_fff3;

fn tcmsg(index: u32, handle: u32, parent: u32, info: u32) -> Builder {
    Builder::after(&words(&[0, index, handle, parent, info]))
}

fn filter_head(index: u32, filter: &Filter) -> Builder {
    let protocol = match filter.frames {
        Frames::EtherType(ethertype) => ethertype,
        _ => libc::ETH_P_ALL as u16,
    };
    let info = u32::from(filter.priority) << 16 | u32::from(protocol.to_be());
    tcmsg(index, filter.handle, INGRESS, info).text(libc::TCA_KIND, "flower")
}

fn qdiscs(socket: &Socket) -> io::Result<Vec<Vec<u8>>> {
    socket.dump(libc::RTM_GETQDISC, &tcmsg(0, 0, 0, 0))
}

/// `parent` is `INGRESS` or `EGRESS`.
fn filters(socket: &Socket, index: u32, parent: u32) -> io::Result<Vec<Vec<u8>>> {
    socket.dump(libc::RTM_GETTFILTER, &tcmsg(index, 0, parent, 0))
}

pub fn add_qdisc(index: u32) -> io::Result<()> {
    let request = tcmsg(index, CLSACT_HANDLE, CLSACT, 0).text(libc::TCA_KIND, "clsact");
    socket()?.request(libc::RTM_NEWQDISC, CREATE | EXCLUSIVE, &request)?;
    Ok(())
}

/// Leaves the qdisc if someone else has since hung a filter on it.
pub fn remove_qdisc(index: u32) -> io::Result<()> {
    let socket = socket()?;
    for parent in [INGRESS, EGRESS] {
        if !filters(&socket, index, parent)?.is_empty() {
            return Ok(());
        }
    }
    let request = tcmsg(index, CLSACT_HANDLE, CLSACT, 0);
    socket.request(libc::RTM_DELQDISC, 0, &request)?;
    Ok(())
}

pub fn add(links: &Links, index: u32, filter: &Filter) -> io::Result<()> {
    let options = flower::options(links, filter)?;
    let request = filter_head(index, filter).nested(libc::TCA_OPTIONS, options);
    socket()?.request(libc::RTM_NEWTFILTER, CREATE | EXCLUSIVE, &request)?;
    Ok(())
}

pub fn remove(index: u32, filter: &Filter) -> io::Result<()> {
    socket()?.request(libc::RTM_DELTFILTER, 0, &filter_head(index, filter))?;
    Ok(())
}

/// The ingress qdiscs of `ports`, hopring's filters, and any others that come before those.
pub fn list(links: &Links, ports: &BTreeSet<&str>) -> io::Result<Vec<Found>> {
    let socket = socket()?;
    let mut found = Vec::new();
    for qdisc in qdiscs(&socket)? {
        let (Some(index), Some(CLSACT)) = (word(&qdisc, 1), word(&qdisc, 3)) else {
            continue;
        };
        let Some(port) = links.name(index).filter(|port| ports.contains(port)) else {
            continue;
        };
        found.push(Found::new(Setting::new(port, Item::Ingress), false));
        for message in filters(&socket, index, INGRESS)? {
            if let Some(own) = read_own(links, &message) {
                found.push(Found::new(Setting::new(port, Item::Filter(own)), true));
            } else if let Some(other) = read_place(&message)
                && other.priority < FILTER_PRIORITIES.start
            {
                found.push(Found::new(Setting::new(port, Item::Filter(other)), false));
            }
        }
    }
    Ok(found)
}

/// Names the qdiscs and filters on the port that are neither the kernel's defaults nor hopring's.
pub fn foreign(links: &Links, port: &Device) -> io::Result<Vec<String>> {
    let socket = socket()?;
    let mut foreign = Vec::new();
    for qdisc in qdiscs(&socket)? {
        if word(&qdisc, 1) != Some(port.index) {
            continue;
        }
        if word(&qdisc, 3) == Some(CLSACT) {
            let mut others = filters(&socket, port.index, INGRESS)?;
            others.retain(|message| read_own(links, message).is_none());
            others.extend(filters(&socket, port.index, EGRESS)?);
            for Filter { priority, .. } in others.iter().filter_map(|message| read_place(message)) {
                foreign.push(format!(
                    "the tc filter of priority {priority} on {}",
                    port.name
                ));
            }
        } else if word(&qdisc, 2) != Some(0) {
            let kind = kind(&qdisc).unwrap_or_default();
            foreign.push(format!("the {kind} qdisc on {}", port.name));
        }
    }
    Ok(foreign)
}

/// Whether the card passes on all that hopring's filters on this port do; `None` if there are none.
pub fn is_offloaded(links: &Links, index: u32) -> io::Result<Option<bool>> {
    let mut passed_on = Vec::new();
    let mut in_hardware = Vec::new();
    for message in filters(&socket()?, index, INGRESS)? {
        if let Some(filter) = read_own(links, &message)
            && matches!(filter.action, Action::PassOn(_))
        {
            passed_on.push(filter.frames);
            if flower::is_in_hardware(options(&message)) {
                in_hardware.push(filter.frames);
            }
        }
    }
    if passed_on.is_empty() {
        return Ok(None);
    }
    Ok(Some(
        passed_on.iter().all(|frames| in_hardware.contains(frames)),
    ))
}

fn kind(message: &[u8]) -> Option<String> {
    Attributes::after(TCMSG_BYTES, message).text(libc::TCA_KIND)
}

fn options(message: &[u8]) -> Attributes<'_> {
    Attributes::after(TCMSG_BYTES, message).nested(libc::TCA_OPTIONS)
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

/// `None` unless the filter is hopring's.
fn read_own(links: &Links, message: &[u8]) -> Option<Filter> {
    let place = read_place(message)?;
    let options = options(message);
    let is_in_card = place.is_for_card_alone() && flower::skips_software(options);
    let is_in_our_place = is_in_card || FILTER_PRIORITIES.contains(&place.priority);
    if !is_in_our_place || kind(message)? != "flower" {
        return None;
    }
    Some(Filter {
        frames: flower::frames(options).unwrap_or(Frames::Other),
        action: flower::action(links, options).unwrap_or(Action::Other),
        ..place
    })
}
