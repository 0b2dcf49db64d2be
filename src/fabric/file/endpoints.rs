//! Names of nodes, ssh hosts, users and devices. None can pass for an ssh option or mean anything to a shell,
//! except a device name, which is nearly as free as the kernel allows, and which exports therefore quote.

use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::Ipv4Net;

use super::tree::{Parsed, quoted};
use crate::fabric::{Mac, Selector};

/// `ALTIFNAMSIZ` in linux/if.h, less the terminator.
const MAX_DEVICE_BYTES: usize = 127;
const MAX_NAME_BYTES: usize = 253;
const PLAIN: &str = "Use letters, digits, `.`, `_` and `-`, starting with a letter or digit.";

pub fn name(text: &str) -> Parsed<String> {
    if !is_plain(text) && !is_ipv6(text) {
        return Err(format!("{} cannot name a node. {PLAIN}", quoted(text)));
    }
    Ok(text.into())
}

/// A login name, which a directory service may qualify as `user@realm`.
pub fn user(text: &str) -> Parsed<String> {
    if !text.splitn(2, '@').all(is_plain) {
        return Err(format!("{} is not a user name. {PLAIN}", quoted(text)));
    }
    Ok(text.into())
}

/// An ssh destination: `[user@]machine`.
pub fn host(text: &str) -> Parsed<String> {
    let login = match text.rsplit_once('@') {
        Some((login, _)) => user(login)? + "@",
        None => String::new(),
    };
    let written = machine(text);
    let bare = written
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .unwrap_or(written);
    if is_plain(written) || is_ipv6(bare) {
        return Ok(login + bare);
    }
    let fix = match written.rsplit_once(':') {
        Some((_, port)) if port.parse::<u16>().is_ok() => {
            "Set the port in an ssh config file, named by ssh.config."
        }
        _ if text.contains(' ') => "If these are several nodes, put commas between them.",
        _ => PLAIN,
    };
    Err(format!(
        "{} is not a host name or address. {fix}",
        quoted(text)
    ))
}

/// An ssh destination without its user.
pub fn machine(host: &str) -> &str {
    host.rsplit_once('@').map_or(host, |(_, machine)| machine)
}

pub fn device(text: &str) -> Parsed<Selector> {
    if let Ok(mac) = text.parse::<Mac>() {
        if mac.0[0] & 1 == 1 || mac.0 == [0; 6] {
            return Err(format!(
                "{mac} is a multicast or zero MAC, which no port has. Copy it from `ip link`."
            ));
        }
        return Ok(Selector::Mac(mac));
    }
    if let Some(address) = pci(text) {
        return Ok(Selector::Pci(address));
    }
    if text.parse::<Ipv4Addr>().is_ok() || text.parse::<Ipv4Net>().is_ok() {
        return Err(format!(
            "{text} is an address, not a device. Write `{{device: NAME, address: ADDRESS/LENGTH}}`."
        ));
    }
    // The kernel would take these, but they come from typing, from a word processor, or from `ip link`'s eth0@if3.
    if let Some(slip) = text
        .chars()
        .find(|&c| ",;@".contains(c) || !(c.is_ascii() || c.is_alphanumeric()))
    {
        return Err(format!(
            "{} has {slip:?} in it. Write one name or MAC, or a list in brackets.",
            quoted(text)
        ));
    }
    if !is_interface_name(text) {
        return Err(format!(
            "{} is not an interface name, a MAC or a PCI address. Write one like enp1s0f0np0, b8:ce:f6:00:00:02 \
             or 0000:3b:00.1, or a list in brackets for rails.",
            quoted(text)
        ));
    }
    Ok(Selector::Name(text.into()))
}

/// The rules of `dev_valid_name()` in net/core/dev.c.
fn is_interface_name(text: &str) -> bool {
    text.len() <= MAX_DEVICE_BYTES
        && !matches!(text, "." | "..")
        && !text.contains(|c: char| c == '/' || c == ':' || c.is_whitespace() || c.is_control())
}

/// The sysfs spelling of a PCI address from lspci, nvidia-smi, devlink or lshw.
fn pci(text: &str) -> Option<String> {
    let text = text.to_ascii_lowercase();
    let text = text
        .strip_prefix("pci/")
        .or(text.strip_prefix("pci@"))
        .unwrap_or(&text);
    let (rest, function) = text.rsplit_once('.')?;
    let (rest, slot) = rest.rsplit_once(':')?;
    let (domain, bus) = rest.split_once(':').unwrap_or(("0", rest));
    let domain = hex(domain, u32::MAX)?;
    let bus = hex(bus, 0xff)?;
    let slot = hex(slot, 0x1f)?;
    let function = hex(function, 7)?;
    Some(format!("{domain:04x}:{bus:02x}:{slot:02x}.{function}"))
}

fn hex(digits: &str, highest: u32) -> Option<u32> {
    u32::from_str_radix(digits, 16)
        .ok()
        .filter(|&value| value <= highest)
}

fn is_plain(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES
        && text.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || matches!(c, '.' | '_' | '-'))
}

fn is_ipv6(text: &str) -> bool {
    match text.split_once('%') {
        Some((address, zone)) => address.parse::<Ipv6Addr>().is_ok() && is_plain(zone),
        None => text.parse::<Ipv6Addr>().is_ok(),
    }
}
