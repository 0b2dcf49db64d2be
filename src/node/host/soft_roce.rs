//! Soft-RoCE devices, and who uses any RDMA device, through RDMA netlink (`rdma_netlink.h`).

use std::io;
use std::time::Duration;

use super::netlink::{Attributes, Builder, Socket};
use super::rdma;
use crate::node::poll::{Timeout, poll_until};
use crate::plan::change::Found;
use crate::plan::setting::{Item, Setting};

const NLDEV: u16 = 5 << 10;
const NEW_LINK: u16 = NLDEV | 3;
const DELETE_LINK: u16 = NLDEV | 4;
const GET_RESOURCES: u16 = NLDEV | 9;
const GET_QUEUE_PAIRS: u16 = NLDEV | 10;
const GET_DOMAINS: u16 = NLDEV | 14;

const DEVICE_INDEX: u16 = 1;
const DEVICE_NAME: u16 = 2;
const SUMMARY: u16 = 15;
const SUMMARY_NAME: u16 = 17;
const SUMMARY_COUNT: u16 = 18;
const QUEUE_PAIRS: u16 = 19;
const PAIR_NUMBER: u16 = 21;
const PAIR_STATE: u16 = 27;
const PID: u16 = 28;
const DOMAINS: u16 = 46;
const ERROR_STATE: u64 = 6;
const NETDEV_NAME: u16 = 51;
const LINK_TYPE: u16 = 65;

const PREFIX: &str = "rxe_";
const LONGEST_NAME: usize = 15;

/// A program closes its devices some time after it was told to end. So does the agent of a command that has just returned.
pub const TIME_TO_CLOSE: Duration = Duration::from_secs(5);

/// The Soft-RoCE devices. One of hopring's own that has to be made anew counts as pending.
pub fn list() -> io::Result<Vec<Found>> {
    let mut found = Vec::new();
    for port in rdma::ports().into_iter().filter(|port| port.soft) {
        let stuck = if port
            .device
            .strip_prefix(PREFIX)
            .is_some_and(|end| port.netdev.ends_with(end))
        {
            is_stuck(&port.device)
        } else {
            Ok(false)
        };
        let pending = match stuck {
            // It went while it was being asked about.
            Err(_) if rdma::port_of(&port.netdev).is_none() => continue,
            stuck => stuck?,
        };
        found.push(Found {
            pending,
            ..Found::new(Setting::new(&port.netdev, Item::SoftRoce), false)
        });
    }
    Ok(found)
}

/// UCX cannot open a device whose name is over 15 bytes. Ports' names differ most at their ends.
fn name_on(port: &str) -> String {
    let mut end = port.chars();
    while PREFIX.len() + end.as_str().len() > LONGEST_NAME {
        end.next();
    }
    let short = format!("{PREFIX}{}", end.as_str());
    if rdma::ports().iter().any(|other| other.device == short) {
        return format!("{PREFIX}{port}");
    }
    short
}

/// Setting the port down leaves queue pair 1 in its error state for good (seen on Linux 6.12).
/// Plain verbs still work then, but rdma_cm does not.
fn is_stuck(name: &str) -> io::Result<bool> {
    let request = Builder::default().u32(DEVICE_INDEX, resources(name)?.index);
    let replies = Socket::open(libc::NETLINK_RDMA)?.dump(GET_QUEUE_PAIRS, &request)?;
    let mut pairs = replies
        .iter()
        .flat_map(|reply| Attributes::new(reply).nested(QUEUE_PAIRS).members());
    Ok(pairs.any(|pair| {
        pair.number(PAIR_NUMBER) == Some(1) && pair.number(PAIR_STATE) == Some(ERROR_STATE)
    }))
}

pub fn add(port: &str) -> io::Result<()> {
    let request = Builder::default()
        .text(DEVICE_NAME, &name_on(port))
        .text(LINK_TYPE, "rxe")
        .text(NETDEV_NAME, port);
    change(NEW_LINK, &request).map_err(|error| {
        io::Error::other(format!(
            "{error}. Soft-RoCE needs the kernel module rdma_rxe"
        ))
    })
}

pub fn remove(port: &str) -> io::Result<()> {
    let Some(rdma) = rdma::port_of(port).filter(|rdma| rdma.soft) else {
        return Ok(());
    };
    let request = Builder::default().u32(DEVICE_INDEX, check_idle(&rdma.device, 0)?);
    change(DELETE_LINK, &request)
}

fn change(kind: u16, request: &Builder) -> io::Result<()> {
    Socket::open(libc::NETLINK_RDMA)?.request(kind, 0, request)?;
    Ok(())
}

/// Returns an RDMA device's index if no program has it open, apart from so many of hopring's own. Taking away one in
/// use would break that program or, on Soft-RoCE, block until it exits.
pub fn check_idle(name: &str, own_contexts: u64) -> io::Result<u32> {
    let resources = resources(name)?;
    if resources.uses > own_contexts {
        return Err(io::Error::other(format!(
            "{name} is in use. Stop what `rdma resource show ctx` and `cm_id` list"
        )));
    }
    Ok(resources.index)
}

/// As [`check_idle`], with until `timeout` for programs to close the device.
pub fn await_idle(name: &str, own_contexts: u64, timeout: &mut Timeout) -> io::Result<u32> {
    let look = || check_idle(name, own_contexts);
    poll_until(timeout, Duration::from_millis(50), || look().ok()).map_or_else(look, Ok)
}

struct Resources {
    /// The device's index.
    index: u32,
    uses: u64,
}

fn resources(name: &str) -> io::Result<Resources> {
    let devices = Socket::open(libc::NETLINK_RDMA)?.dump(GET_RESOURCES, &Builder::default())?;
    let mut devices = devices.iter().map(|device| Attributes::new(device));
    let device = devices
        .find(|device| device.text(DEVICE_NAME).as_deref() == Some(name))
        .unwrap_or_default();
    let index = device
        .u32(DEVICE_INDEX)
        .ok_or_else(|| io::Error::other(format!("RDMA netlink does not list {name}")))?;
    let uses = device.nested(SUMMARY).members().map(uses_in).sum();
    Ok(Resources { index, uses })
}

/// Programs have contexts. Storage in the kernel, such as NVMe-oF or NFS, has only connections.
fn uses_in(summary: Attributes<'_>) -> u64 {
    match summary.text(SUMMARY_NAME).as_deref() {
        Some("ctx" | "cm_id") => summary.number(SUMMARY_COUNT).unwrap_or(0),
        _ => 0,
    }
}

/// The processes that have a protection domain on any device, as each has that sends by RDMA.
pub fn users() -> io::Result<Vec<u32>> {
    let socket = Socket::open(libc::NETLINK_RDMA)?;
    let mut pids = Vec::new();
    for device in socket.dump(GET_RESOURCES, &Builder::default())? {
        let Some(index) = Attributes::new(&device).u32(DEVICE_INDEX) else {
            continue;
        };
        for reply in socket.dump(GET_DOMAINS, &Builder::default().u32(DEVICE_INDEX, index))? {
            let domains = Attributes::new(&reply).nested(DOMAINS).members();
            pids.extend(domains.filter_map(|domain| domain.u32(PID)));
        }
    }
    Ok(pids)
}
