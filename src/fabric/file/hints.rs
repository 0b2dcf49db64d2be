//! What was most likely meant by a key that is not known.

use super::scalars::nearest;
use super::schema;
use super::tree::{Kind, Value};

const IN_SSH_CONFIG: &str =
    "Put that in an ssh config file, and name the file in `ssh: {config: ...}`.";
/// Keys from other programs' files, where the nearest spelling would mislead.
const BORROWED: [(&[&str], &str); 2] = [
    (
        &["ip", "addr", "ip_address"],
        "Write `host` for the address that ssh uses, or `address` for one on the fabric.",
    ),
    (
        &["key", "identity", "identity_file", "password", "jump"],
        IN_SSH_CONFIG,
    ),
];

/// The advice for an unknown key. `known` lists the keys of the map that it is in.
pub fn for_key(key: &str, value: &Value, known: &[&str]) -> String {
    let in_ssh = known.contains(&"config");
    let in_node = known.contains(&"host");
    let in_cable = known.contains(&"ends");
    if key.contains(':') {
        "Put a space after the colon.".into()
    } else if key.contains(is_odd_space) {
        "It has a non-breaking or wide space. Use a plain one.".into()
    } else if let Some((outer, inner)) = key.split_once('.')
        && known.contains(&outer)
    {
        format!(
            "Nest it, as in `{outer}: {{{}: ...}}`.",
            inner.escape_debug()
        )
    } else if let Some((_, hint)) = BORROWED.iter().find(|(keys, _)| keys.contains(&key)) {
        (*hint).into()
    } else if key == "port" && (in_ssh || in_node) {
        IN_SSH_CONFIG.into()
    } else if in_cable && ["from", "to", "a", "b"].contains(&key) {
        "Write a cable as `[n1:PORT, n2:PORT]`, or as `{ends: [...]}` with `switch`, `mtu` or `roce`.".into()
    } else if let Some(home) = home(key) {
        format!("It belongs {home}; check its indentation.")
    } else if let Some(near) = nearest(key, known) {
        format!("Did you mean `{near}`?")
    } else if in_node && matches!(value.kind, Kind::Map(_) | Kind::Empty) {
        "If that is the node's name, write it after `name: `, level with the node's other keys."
            .into()
    } else {
        format!(
            "Check its indentation; the keys here are {}.",
            known.join(", ")
        )
    }
}

/// Whether a file that was refused has words, but none of the keys that make a topology.
pub fn is_list_of_hosts(text: &str) -> bool {
    let has_key = ["nodes", "ports", "transit", "layout", "cables"]
        .iter()
        .any(|key| text.contains(&format!("{key}:")) || text.contains(&format!("\"{key}\"")));
    let mut lines = text.lines().map(str::trim);
    !has_key && lines.any(|line| !line.is_empty() && !line.starts_with('#'))
}

/// A space that YAML takes for a letter.
pub fn is_odd_space(c: char) -> bool {
    c.is_whitespace() && !c.is_ascii()
}

/// Where the file may have this key.
fn home(key: &str) -> Option<&'static str> {
    let homes = [
        ("/properties", "at the top level"),
        ("/properties/ssh/properties", "under `ssh`"),
        (
            "/properties/ports/properties",
            "under `ports`, or on a node",
        ),
        ("/properties/expect/properties", "under `expect`"),
        ("/properties/roce/anyOf/1/properties", "under `roce`"),
        ("/properties/nodes/items/anyOf/1/properties", "on a node"),
        ("/properties/cables/items/anyOf/1/properties", "on a cable"),
    ];
    let schema = schema::schema();
    for (pointer, home) in homes {
        if let Some(keys) = schema.pointer(pointer)
            && keys.get(key).is_some()
        {
            return Some(home);
        }
    }
    None
}
