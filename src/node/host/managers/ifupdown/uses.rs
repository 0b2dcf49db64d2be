//! The stanzas that put a port into another device, or make another device on it.

use super::names::{self, Mention};
use super::syntax::{Line, Stanza};
use crate::node::host::managers::claim::{Port, Use};

/// The options that list a device's members.
const MEMBERS: [&str; 8] = [
    "bridge-ports",
    "mstpctl-ports",
    "bond-slaves",
    "bond-ports",
    "slaves",
    "ovs-ports",
    "ovs-bonds",
    "batman-ifaces",
];
/// The options by which a member names its master.
const MASTERS: [&str; 3] = ["bond-master", "ovs-bridge", "vrf"];
/// The options that name the device beneath a VLAN or a tunnel.
const LOWERS: [&str; 6] = [
    "vlan-raw-device",
    "vxlan-physdev",
    "tunnel-dev",
    "tunnel-physdev",
    "ppp-physdev",
    "xfrm-physdev",
];
/// The options that make a macvlan on their stanza's interface.
const MACVLANS: [&str; 2] = ["address-virtual", "vrrp"];
const COMMANDS: [&str; 3] = ["pre-up", "up", "post-up"];
/// The words of `ip`, `brctl`, `ovs-vsctl` and `ifenslave` that give a port a master.
const ENSLAVING: [&str; 5] = ["master", "addif", "add-port", "add-bond", "ifenslave"];

/// How an `iface` stanza uses the port, and the line that says so.
pub fn of<'a>(stanza: &'a Stanza, port: &Port) -> Option<(Use, &'a Line)> {
    let interface = stanza.interface()?;
    for line in &stanza.options {
        if let Some(used) = by_option(interface, line, port) {
            return Some((used, line));
        }
    }
    let has_other_lower = stanza
        .options
        .iter()
        .any(|line| line.key == "vlan-raw-device");
    match names::mention(interface, port)? {
        Mention::Vlan(name) if !has_other_lower => Some((Use::Beneath(name), &stanza.head)),
        Mention::Unclear(word) => Some((Use::Unclear(word), &stanza.head)),
        Mention::Vlan(_) | Mention::Port => None,
    }
}

fn by_option(interface: &str, line: &Line, port: &Port) -> Option<Use> {
    let key = line.key.as_str();
    let values = line.texts();
    if COMMANDS.contains(&key) {
        return by_command(interface, &values, port);
    }
    if MEMBERS.contains(&key) || LOWERS.contains(&key) {
        return Some(match names::mention_in_list(&values, port)? {
            Mention::Port if MEMBERS.contains(&key) => Use::Member(interface.into()),
            Mention::Port => Use::Beneath(interface.into()),
            Mention::Vlan(name) => Use::Beneath(format!("{name}, for {interface},")),
            Mention::Unclear(word) => Use::Unclear(word),
        });
    }
    if names::mention(interface, port) != Some(Mention::Port) {
        return None;
    }
    if MASTERS.contains(&key) {
        return Some(Use::Member(values.first()?.to_string()));
    }
    if MACVLANS.contains(&key) {
        return Some(Use::Beneath("a macvlan".into()));
    }
    None
}

/// Only the usual commands are known. What a script does cannot be.
fn by_command(interface: &str, values: &[&str], port: &Port) -> Option<Use> {
    let script = values
        .join(" ")
        .replace("${IFACE}", interface)
        .replace("$IFACE", interface);
    for command in script.split([';', '&', '|']) {
        let words: Vec<&str> = command.split_whitespace().map(bare).collect();
        if !words.iter().any(|word| port.is_named(word)) {
            continue;
        }
        if let Some(verb) = words.iter().position(|word| ENSLAVING.contains(word)) {
            let master = words[verb + 1..].iter().find(|word| !word.starts_with('-'));
            return Some(Use::Member(master.unwrap_or(&interface).to_string()));
        }
        let adds_a_device = words
            .windows(2)
            .any(|pair| matches!(pair, ["link" | "tunnel" | "vconfig", "add"]));
        if adds_a_device {
            return Some(Use::Beneath(format!("a device, for {interface},")));
        }
    }
    None
}

/// A word of a command without its quotes, and a program without its folder.
fn bare(word: &str) -> &str {
    let word = word.trim_matches(['"', '\'']);
    word.rsplit('/').next().unwrap_or(word)
}
