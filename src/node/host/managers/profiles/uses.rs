//! The profiles that put a port into another device, or make another device on it.

use super::keys::Keys;
use super::selector::{self, KEYFILE_ETHERNET, STACKED_TYPES, selects};
use crate::facts::obstacle::Obstacle;
use crate::node::host::managers::claim::{self, File, Port, Use};
use crate::plan::state::Manager;

const NETWORKD_MASTERS: [&str; 4] = ["Bridge", "Bond", "VRF", "BatmanAdvanced"];
const NETWORKD_STACKED: [&str; 9] = [
    "VLAN", "MACVLAN", "MACVTAP", "IPVLAN", "IPVTAP", "VXLAN", "Tunnel", "MACsec", "Xfrm",
];
/// The sections of a keyfile that have a `parent`.
const KEYFILE_STACKED: [&str; 7] = [
    "[vlan]",
    "[macvlan]",
    "[ipvlan]",
    "[macsec]",
    "[vxlan]",
    "[ip-tunnel]",
    "[pppoe]",
];
const IFCFG_MASTERS: [&str; 5] = ["BRIDGE", "MASTER", "TEAM_MASTER", "OVS_BRIDGE", "VRF"];
/// How the keys begin that list members. SUSE's have a number after them.
const IFCFG_MEMBERS: [&str; 5] = [
    "BOND_IFACES",
    "BRIDGE_PORTS",
    "BONDING_SLAVE",
    "TEAM_PORT_DEVICE",
    "OVS_BRIDGE_PORT_DEVICE",
];
const IFCFG_LOWERS: [&str; 5] = [
    "PHYSDEV",
    "ETHERDEVICE",
    "MACVLAN_DEVICE",
    "MACVTAP_DEVICE",
    "TUNNEL_DEVICE",
];

pub fn obstacles(file: &File, files: &[File], port: &Port) -> Vec<Obstacle> {
    let keys = Keys::of(&file.text);
    let used = match file.manager {
        Manager::Networkd => by_networkd(file, &keys, files, port),
        Manager::Ifcfg => by_ifcfg(file, &keys, files, port),
        _ => by_keyfile(file, &keys, files, port),
    };
    let Some(used) = used else {
        return Vec::new();
    };
    let mut obstacle = Obstacle::new(&file.path, &used.said_of(port));
    if matches!(used, Use::Member(_)) && is_started(&keys) {
        obstacle.is_held_off = claim::is_overridden(file);
        obstacle.takes_the_port = !obstacle.is_held_off;
    }
    vec![obstacle]
}

fn is_started(keys: &Keys) -> bool {
    let mode = keys.last("", &["ONBOOT", "STARTMODE"]).unwrap_or_default();
    !["no", "false", "off", "manual"].contains(&mode.to_lowercase().as_str())
}

/// `file` is a `.network` file, or one of the drop-ins that add to it.
fn by_networkd(file: &File, keys: &Keys, files: &[File], port: &Port) -> Option<Use> {
    // networkd takes the first file that selects the port, and no other.
    let first = files.iter().find(|main| {
        main.manager == Manager::Networkd && selects(main, &Keys::of(&main.text), port)
    })?;
    if claim::file_name(&first.path) != claim::network_name(&file.path) {
        return None;
    }
    if let Some(master) = keys.last("[Network]", &NETWORKD_MASTERS) {
        return Some(Use::Member(master.into()));
    }
    let upper = keys.last("[Network]", &NETWORKD_STACKED)?;
    Some(Use::Beneath(upper.into()))
}

fn by_keyfile(file: &File, keys: &Keys, files: &[File], port: &Port) -> Option<Use> {
    if selects(file, keys, port) {
        let master = keys.last("[connection]", &["master", "controller"])?;
        return Some(Use::Member(device_name(master, files)));
    }
    let kind = keys.last("[connection]", &["type"]).unwrap_or_default();
    let is_on_the_port = match keys.values(&KEYFILE_STACKED, &["parent"]).pop() {
        Some(parent) => is_reference_to(parent, files, port),
        None => {
            let macs = keys.values(&KEYFILE_ETHERNET, &["mac-address"]);
            STACKED_TYPES.contains(&kind) && macs.iter().any(|mac| port.has_mac(mac))
        }
    };
    if !is_on_the_port {
        return None;
    }
    Some(Use::Beneath(name_in(keys).unwrap_or(kind).into()))
}

fn by_ifcfg(file: &File, keys: &Keys, files: &[File], port: &Port) -> Option<Use> {
    if selects(file, keys, port) {
        let master = keys.last("", &IFCFG_MASTERS)?;
        return Some(Use::Member(device_name(master, files)));
    }
    let device = selector::ifcfg_device(&file.path, keys);
    for entry in keys.in_section("") {
        let lists_members = IFCFG_MEMBERS.iter().any(|key| entry.key.starts_with(key));
        if lists_members && entry.words.iter().any(|word| port.is_named(word)) {
            return Some(Use::Member(device.into()));
        }
    }
    let lower = match keys.last("", &IFCFG_LOWERS) {
        Some(lower) => lower,
        None => device.split_once('.')?.0,
    };
    if !is_reference_to(lower, files, port) {
        return None;
    }
    Some(Use::Beneath(device.into()))
}

/// NetworkManager refers to a device by its name, or by the UUID of its profile.
fn is_reference_to(reference: &str, files: &[File], port: &Port) -> bool {
    if port.is_named(reference) {
        return true;
    }
    with_uuid(reference, files).is_some_and(|(file, keys)| selects(file, &keys, port))
}

fn device_name(reference: &str, files: &[File]) -> String {
    match with_uuid(reference, files) {
        Some((_, keys)) => name_in(&keys).unwrap_or(reference).into(),
        None => reference.into(),
    }
}

fn name_in(keys: &Keys) -> Option<&str> {
    keys.last("[connection]", &["interface-name"])
        .or(keys.last("[connection]", &["id"]))
        .or(keys.last("", &["DEVICE"]))
}

fn with_uuid<'a>(uuid: &str, files: &'a [File]) -> Option<(&'a File, Keys)> {
    for file in files {
        if matches!(file.manager, Manager::NetworkManager | Manager::Ifcfg) {
            let keys = Keys::of(&file.text);
            if keys.values(&["[connection]", ""], &["uuid", "UUID"]) == [uuid] {
                return Some((file, keys));
            }
        }
    }
    None
}
