//! Opens ufw with its own command. It stores each rule, so these outlast a boot.

use std::{fs, io};

use super::ruleset::MARK;
use crate::node::host::program;
use crate::plan::change::Found;
use crate::plan::firewall::{Firewall, Traffic};
use crate::plan::setting::{Item, Setting};

/// Read directly, since `ufw status` starts Python, and shows nothing while ufw is off.
const RULES: &str = "/etc/ufw/user.rules";
/// With this for a source, ufw makes no second rule for IPv6.
const ANY: &str = "0.0.0.0/0";

pub fn list() -> io::Result<Vec<Found>> {
    // A rule that ufw left behind when it was uninstalled does nothing, and cannot be deleted.
    if program::find("ufw").is_none() {
        return Ok(Vec::new());
    }
    let bytes = match fs::read(RULES) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        bytes => bytes?,
    };
    let text = String::from_utf8_lossy(&bytes);
    let openings = text.lines().filter_map(opening);
    Ok(openings.map(|own| Found::new(own, true)).collect())
}

/// ufw notes each rule as: action, protocol, port and address to, port and address from, devices, comment in hex.
fn opening(line: &str) -> Option<Setting> {
    let fields: Vec<&str> = line.strip_prefix("### tuple ### ")?.split(' ').collect();
    let [
        "allow" | "route:allow",
        "any",
        "any",
        ANY,
        "any",
        ANY,
        devices,
        comment,
    ] = fields[..]
    else {
        return None;
    };
    let (port, traffic) = match devices.split_once("!out_") {
        Some((arrives, onward)) => (
            arrives.strip_prefix("in_")?,
            Traffic::Forward(onward.into()),
        ),
        None => match devices.split_once('_')? {
            ("in", port) => (port, Traffic::Input),
            (_, port) => (port, Traffic::Output),
        },
    };
    if comment.strip_prefix("comment=")? != hex::encode(MARK) {
        return None;
    }
    Some(Setting::new(port, Item::Opening(Firewall::Ufw, traffic)))
}

/// `verb` is `prepend` or `delete`.
pub fn change(verb: &str, port: &str, traffic: &Traffic) -> io::Result<()> {
    let rule: &[&str] = match traffic {
        Traffic::Input => &[verb, "allow", "in", "on", port],
        Traffic::Output => &[verb, "allow", "out", "on", port],
        Traffic::Forward(onward) => &[
            "route", verb, "allow", "in", "on", port, "out", "on", onward,
        ],
    };
    let ufw = program::find("ufw").ok_or_else(|| io::Error::other("ufw is not installed"))?;
    program::run(&ufw, &[rule, &["from", ANY, "comment", MARK]].concat()).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_is_hoprings_only_with_its_comment() {
        let read = |action: &str, rest: &str| {
            opening(&format!(
                "### tuple ### {action} any any {ANY} any {ANY} {rest}"
            ))
            .map(|setting| setting.slot().to_string())
        };
        assert_eq!(
            read("allow", "in_ib_0 comment=686f7072696e67").unwrap(),
            "ib_0 ufw input"
        );
        assert_eq!(
            read("route:allow", "in_w!out_e comment=686f7072696e67").unwrap(),
            "w ufw forwarding to e"
        );
        assert_eq!(
            [
                read("allow", "in_w"),
                read("allow", "in_w comment=6d79"),
                read("deny", "in_w comment=686f7072696e67")
            ],
            [None, None, None]
        );
    }
}
