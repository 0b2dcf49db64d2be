//! netplan's files. They are merged by the IDs of their devices, so one may select a port and another configure it.

use std::ops::Range;

use super::claim::{self, Claim, File, Port};
use super::marks;
use crate::fabric::yaml::{self, Kind, Value};
use crate::plan::state::Manager;

/// These stay where a port is renamed, or it would have another name after the next boot.
const NAMING: [&str; 2] = ["match", "set-name"];

fn parse(text: &[u8]) -> Option<Value> {
    let text = str::from_utf8(text).ok()?;
    yaml::read(text.strip_prefix('\u{feff}').unwrap_or(text)).ok()
}

/// Whether it is YAML in which no map has a key twice.
pub fn is_sound(text: &[u8]) -> bool {
    fn has_repeated_key(map: &Value) -> bool {
        let entries = entries(map);
        let is_repeated = |at: usize| {
            entries[..at]
                .iter()
                .any(|(key, _)| texts(key) == texts(&entries[at].0))
        };
        (0..entries.len()).any(|at| is_repeated(at) || has_repeated_key(&entries[at].1))
    }
    parse(text).is_some_and(|root| !has_repeated_key(&root))
}

fn entries(value: &Value) -> &[(Value, Value)] {
    if let Kind::Map(entries) = &value.kind {
        entries
    } else {
        &[]
    }
}

fn entry<'a>(map: &'a Value, name: &str) -> Option<&'a (Value, Value)> {
    entries(map).iter().find(|(key, _)| texts(key) == [name])
}

fn get<'a>(map: &'a Value, path: &[&str]) -> Option<&'a Value> {
    path.iter()
        .try_fold(map, |map, name| entry(map, name).map(|(_, value)| value))
}

/// A scalar, or those of a list.
fn texts(value: &Value) -> Vec<&str> {
    match &value.kind {
        Kind::Text(text) => vec![text],
        Kind::List(items) => items.iter().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

/// All the files together, in which the last to set a key wins.
struct Merged(Vec<Value>);

impl Merged {
    fn of_device(&self, id: &str, path: &[&str]) -> Option<&Value> {
        self.0
            .iter()
            .rev()
            .find_map(|root| get(get(root, &["network", "ethernets", id])?, path))
    }

    fn selects(&self, id: &str, port: &Port) -> bool {
        if self.of_device(id, &["match"]).is_none() {
            return port.is_named(id);
        }
        let holds = |key, test: &dyn Fn(&str) -> bool| {
            self.of_device(id, &["match", key])
                .is_none_or(|value| texts(value).into_iter().any(test))
        };
        let is_renamed = self
            .of_device(id, &["set-name"])
            .is_some_and(|name| texts(name).iter().any(|name| port.is_named(name)));
        is_renamed
            || holds("name", &|pattern| port.fits(pattern))
                && holds("macaddress", &|mac| port.has_mac(mac))
                && holds("driver", &|pattern| {
                    port.driver
                        .as_ref()
                        .is_some_and(|driver| claim::fits(pattern, driver))
                })
    }

    /// A VLAN, bond or the like that names this device. netplan refuses all its files if the device is missing.
    fn user_of(&self, id: &str) -> Option<&str> {
        let kinds = self
            .0
            .iter()
            .filter_map(|root| get(root, &["network"]))
            .flat_map(entries);
        let names_it = |device: &Value| {
            ["link", "interfaces"]
                .iter()
                .any(|key| get(device, &[key]).is_some_and(|named| texts(named).contains(&id)))
        };
        let (name, _) = kinds
            .flat_map(|(_, devices)| entries(devices))
            .find(|(_, device)| names_it(device))?;
        texts(name).pop()
    }
}

pub fn claim(file: &File, files: &[File], ports: &[Port], others: &[Port]) -> Option<Claim> {
    let Some(root) = parse(&file.text) else {
        let text = String::from_utf8_lossy(&file.text);
        let is_named = ports
            .iter()
            .flat_map(|port| &port.names)
            .any(|name| text.contains(name.as_str()));
        return is_named.then(|| Claim::Entangled("it cannot be read as YAML".into()));
    };
    let mut all: Vec<&File> = files
        .iter()
        .filter(|file| file.manager == Manager::Netplan)
        .collect();
    all.sort_by_key(|file| file.path.file_name());
    let merged = Merged(all.iter().filter_map(|file| parse(&file.text)).collect());

    let (network_key, network) = entry(&root, "network")?;
    let (ethernets_key, ethernets) = entry(network, "ethernets")?;
    let mut keys: Vec<&Value> = Vec::new();
    let mut whole_devices = 0;
    let mut is_shared = false;
    for (key, device) in entries(ethernets) {
        let Some(id) = texts(key)
            .pop()
            .filter(|id| ports.iter().any(|port| merged.selects(id, port)))
        else {
            continue;
        };
        if others.iter().any(|other| merged.selects(id, other)) {
            is_shared = true;
        } else if let Some(user) = merged.user_of(id) {
            return Some(Claim::Entangled(format!(
                "netplan also makes {user} on the port"
            )));
        } else if merged.of_device(id, &["set-name"]).is_some()
            && NAMING.iter().any(|key| entry(device, key).is_some())
        {
            let settings = entries(device).iter().map(|(key, _)| key);
            keys.extend(
                settings.filter(|key| !NAMING.iter().any(|naming| texts(key) == [*naming])),
            );
        } else {
            keys.push(key);
            whole_devices += 1;
        }
    }
    if keys.is_empty() {
        return is_shared.then_some(Claim::Shared);
    }
    // A key with nothing under it is an error to some versions, and to others an order to forget earlier files.
    if whole_devices == entries(ethernets).len() {
        keys = vec![if entries(network).len() == 1 {
            network_key
        } else {
            ethernets_key
        }];
    }
    Some(cut(&file.text, &root, &keys).map_or_else(
        || {
            Claim::Entangled(
                "the port's part cannot be taken out and leave the rest as it is".into(),
            )
        },
        Claim::Parts,
    ))
}

/// The bytes of these keys and their values, provided that without them the file reads as before but for those.
fn cut(text: &[u8], root: &Value, keys: &[&Value]) -> Option<Vec<Range<usize>>> {
    let starts: Vec<usize> = keys
        .iter()
        .map(|key| offset(text, key))
        .collect::<Option<_>>()?;
    let expected = shape(root, keys);
    let mut attempts = [block_end, flow_end]
        .into_iter()
        .map(|end| Vec::from_iter(starts.iter().map(|at| *at..end(text, *at))));
    attempts.find(|parts| {
        parse(&marks::comment_out(text, parts))
            .is_some_and(|edited| shape(&edited, &[]) == expected)
    })
}

fn offset(text: &[u8], value: &Value) -> Option<usize> {
    let (start, line) = marks::lines(text).nth(value.at.position.line - 1)?;
    let mut characters = str::from_utf8(line)
        .ok()?
        .char_indices()
        .filter(|(_, c)| *c != '\u{feff}');
    Some(start + characters.nth(value.at.position.column - 1)?.0)
}

/// An entry of a block goes on while the lines are indented further. A list's dashes may stand under its key.
fn block_end(text: &[u8], key: usize) -> usize {
    let indent = |line: &[u8]| line.iter().take_while(|byte| **byte == b' ').count();
    let mut lines = marks::lines(text).skip_while(|(start, line)| start + line.len() <= key);
    let own = lines.next().map_or(0, |(_, line)| indent(line));
    let is_inside =
        |line: &[u8]| indent(line) > own || (indent(line) == own && line[own..].starts_with(b"- "));
    lines
        .find(|(_, line)| !marks::is_idle(line) && !is_inside(line))
        .map_or(text.len(), |(start, _)| start)
}

/// An entry between braces ends with its comma, or before the brace.
fn flow_end(text: &[u8], key: usize) -> usize {
    let mut depth = 0;
    for (at, byte) in text.iter().enumerate().skip(key) {
        match byte {
            b',' if depth == 0 => return at + 1,
            b'}' | b']' if depth == 0 => return at,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    text.len()
}

/// What a tree says without these keys, whatever its layout.
fn shape(value: &Value, without: &[&Value]) -> String {
    match &value.kind {
        Kind::Empty => String::new(),
        Kind::Text(text) => format!("{text:?}"),
        Kind::List(items) => format!(
            "{:?}",
            Vec::from_iter(items.iter().map(|item| shape(item, without)))
        ),
        Kind::Map(entries) => {
            let kept = entries
                .iter()
                .filter(|(key, _)| without.iter().all(|cut| cut.at != key.at));
            kept.map(|(key, value)| {
                format!("{{{}:{}}}", shape(key, without), shape(value, without))
            })
            .collect()
        }
    }
}
