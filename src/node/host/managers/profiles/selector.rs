//! Which ports a profile is for.

use std::path::Path;

use super::keys::Keys;
use crate::node::host::managers::claim::{self, File, Port};
use crate::plan::state::Manager;

pub const KEYFILE_ETHERNET: [&str; 2] = ["[ethernet]", "[802-3-ethernet]"];
/// The types of NetworkManager's whose MAC address is that of the port beneath them.
pub const STACKED_TYPES: [&str; 4] = ["vlan", "macvlan", "ipvlan", "macsec"];

/// The patterns of names and drivers, and the MAC addresses, by which a profile selects its ports.
#[derive(Default)]
struct Selector<'a> {
    names: Vec<&'a str>,
    drivers: Vec<&'a str>,
    macs: Vec<&'a str>,
}

pub fn selects(file: &File, keys: &Keys, port: &Port) -> bool {
    let selector = match file.manager {
        Manager::Networkd => of_networkd(&file.path, keys),
        Manager::Ifcfg => of_ifcfg(&file.path, keys),
        _ => of_keyfile(keys),
    };
    let Selector {
        names,
        drivers,
        macs,
    } = selector;
    if names.is_empty() && drivers.is_empty() && macs.is_empty() {
        return false;
    }
    // networkd's `!` turns its whole list round, and NetworkManager's only the one pattern.
    let inverts_all = file.manager == Manager::Networkd;
    allows(&names, inverts_all, |pattern| port.fits(pattern))
        && allows(&drivers, inverts_all, |pattern| port.has_driver(pattern))
        && (macs.is_empty() || macs.iter().any(|mac| port.has_mac(mac)))
}

/// Whether none of the patterns that exclude fits, and one of the others does if there are any.
fn allows(patterns: &[&str], inverts_all: bool, fits: impl Fn(&str) -> bool) -> bool {
    let mut wanted = Vec::new();
    let mut excludes = false;
    for pattern in patterns {
        let pattern = pattern.trim_start_matches(['|', '&']);
        excludes = pattern.starts_with('!') || (excludes && inverts_all);
        if !excludes {
            wanted.push(pattern);
        } else if fits(pattern.trim_start_matches('!')) {
            return false;
        }
    }
    wanted.is_empty() || wanted.into_iter().any(fits)
}

fn of_networkd<'a>(path: &Path, keys: &'a Keys) -> Selector<'a> {
    let is_drop_in = path.extension().is_some_and(|ending| ending == "conf");
    let is_unmanaged = matches!(
        keys.last("[Link]", &["Unmanaged"]),
        Some("yes" | "true" | "on" | "1")
    );
    let types = keys.values(&["[Match]"], &["Type"]);
    if is_drop_in || is_unmanaged || !allows(&types, true, |pattern| claim::fits(pattern, "ether"))
    {
        return Selector::default();
    }
    let mut names = keys.values(&["[Match]"], &["Name"]);
    let is_for_any_ethernet = keys
        .in_section("[Match]")
        .iter()
        .all(|entry| entry.key == "Type");
    if is_for_any_ethernet && !keys.in_section("[Network]").is_empty() {
        names.push("*");
    }
    Selector {
        names,
        drivers: keys.values(&["[Match]"], &["Driver"]),
        macs: keys.values(&["[Match]"], &["MACAddress", "PermanentMACAddress"]),
    }
}

fn of_ifcfg<'a>(path: &'a Path, keys: &'a Keys) -> Selector<'a> {
    let mut selector = Selector {
        macs: keys.values(&[""], &["HWADDR"]),
        ..Selector::default()
    };
    if selector.macs.is_empty() || keys.last("", &["DEVICE"]).is_some() {
        selector.names.push(ifcfg_device(path, keys));
    }
    selector
}

/// The interface that an `ifcfg` file is about.
pub fn ifcfg_device<'a>(path: &'a Path, keys: &'a Keys) -> &'a str {
    let by_name = claim::file_name(path).trim_start_matches("ifcfg-");
    claim::without_label(keys.last("", &["DEVICE"]).unwrap_or(by_name))
}

fn of_keyfile(keys: &Keys) -> Selector<'_> {
    let kind = keys.last("[connection]", &["type"]).unwrap_or_default();
    if STACKED_TYPES.contains(&kind) {
        return Selector::default();
    }
    Selector {
        names: keys.values(&["[connection]", "[match]"], &["interface-name"]),
        drivers: keys.values(&["[match]"], &["driver"]),
        macs: keys.values(&KEYFILE_ETHERNET, &["mac-address"]),
    }
}
