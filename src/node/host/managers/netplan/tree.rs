//! Reads a netplan file, and finds things in its tree.

use crate::fabric::yaml::{self, Kind, Value};

pub fn parse(text: &[u8]) -> Option<Value> {
    let text = str::from_utf8(text).ok()?;
    yaml::read(text.strip_prefix('\u{feff}').unwrap_or(text)).ok()
}

/// Whether the text is YAML in which no map has a key twice.
pub fn is_sound(text: &[u8]) -> bool {
    parse(text).is_some_and(|root| !has_repeated_key(&root))
}

fn has_repeated_key(map: &Value) -> bool {
    let mut seen = Vec::new();
    for (key, value) in entries(map) {
        let key = texts(key);
        if seen.contains(&key) || has_repeated_key(value) {
            return true;
        }
        seen.push(key);
    }
    false
}

pub fn entries(value: &Value) -> &[(Value, Value)] {
    if let Kind::Map(entries) = &value.kind {
        entries
    } else {
        &[]
    }
}

pub fn entry<'a>(map: &'a Value, name: &str) -> Option<&'a (Value, Value)> {
    entries(map).iter().find(|(key, _)| texts(key) == [name])
}

pub fn get<'a>(map: &'a Value, path: &[&str]) -> Option<&'a Value> {
    path.iter()
        .try_fold(map, |map, name| entry(map, name).map(|(_, value)| value))
}

/// A scalar, or those of a list.
pub fn texts(value: &Value) -> Vec<&str> {
    match &value.kind {
        Kind::Text(text) => vec![text],
        Kind::List(items) => items.iter().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}
