//! Reads a map key by key. A key is known because it was asked for, so a new key takes one line.

use std::collections::HashMap;

use super::hints;
use super::tree::{Checked, Kind, Parsed, Spot, Value, quoted};

/// Other spellings of a key.
const SYNONYMS: [(&str, &str); 1] = [("neighbor_latency", "neighbour_latency")];

struct Entry<'a> {
    key: &'a str,
    key_at: Spot,
    value: &'a Value,
}

pub struct Section<'a> {
    /// A map's own entries come before merged ones, and the first of a key counts.
    entries: Vec<Entry<'a>>,
    known: Vec<&'static str>,
}

impl<'a> Section<'a> {
    /// Hands the map to `reader`, then refuses any key that it did not ask for. An absent map has no keys.
    ///
    /// Check for missing keys afterwards: a misspelt key is the likelier cause, and is reported first.
    pub fn read<T>(
        map: Option<&'a Value>,
        reader: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<T> {
        let mut section = Self {
            entries: Vec::new(),
            known: Vec::new(),
        };
        if let Some(map) = map {
            section.gather(map)?;
        }
        let result = reader(&mut section)?;
        let Some(unknown) = section
            .entries
            .iter()
            .find(|entry| !section.known.contains(&entry.key))
        else {
            return Ok(result);
        };
        let fix = hints::for_key(unknown.key, unknown.value, &section.known);
        Err(unknown
            .key_at
            .mistake(format!("unknown key {}. {fix}", quoted(unknown.key))))
    }

    pub fn value(&mut self, key: &'static str) -> Option<&'a Value> {
        self.known.push(key);
        self.entries
            .iter()
            .find(|entry| entry.key == key)
            .map(|entry| entry.value)
    }

    /// The single value under `key`, read by `parser`.
    pub fn get<T>(
        &mut self,
        key: &'static str,
        parser: impl FnOnce(&str) -> Parsed<T>,
    ) -> Checked<Option<T>> {
        Ok(self.located(key, parser)?.map(|(value, _)| value))
    }

    /// As [`Self::get`], for a value that a later check may have to point at.
    pub fn located<T>(
        &mut self,
        key: &'static str,
        parser: impl FnOnce(&str) -> Parsed<T>,
    ) -> Checked<Option<(T, Spot)>> {
        let Some(value) = self.value(key) else {
            return Ok(None);
        };
        Ok(Some((value.parse(parser)?, value.at)))
    }

    /// Every entry, for a map whose keys are the user's to choose. Where one is repeated, the first counts.
    pub fn take_all(&mut self) -> Vec<(&'a str, Spot, &'a Value)> {
        self.entries
            .drain(..)
            .map(|entry| (entry.key, entry.key_at, entry.value))
            .collect()
    }

    fn gather(&mut self, map: &'a Value) -> Checked<()> {
        let entries = match &map.kind {
            Kind::Map(entries) => entries,
            Kind::Empty => return Ok(()),
            Kind::List(_) => {
                return Err(map
                    .at
                    .mistake("expected keys, found a list. Write `key: value`, no dashes."));
            }
            Kind::Text(text) => {
                let found = quoted(text);
                return Err(map.at.mistake(format!(
                    "expected keys, found {found}. Write `key: value`, with the space."
                )));
            }
        };
        let mut seen = HashMap::new();
        let mut merged: &[Value] = &[];
        for (name, value) in entries {
            let Kind::Text(written) = &name.kind else {
                return Err(name.at.mistake("a key must be a word. Write `key: value`."));
            };
            let key = usual_spelling(written);
            if let Some(line) = seen.insert(key, name.at.position.line) {
                return Err(name.at.mistake(format!(
                    "the key {} appears twice, first on line {line}. Keep one.",
                    quoted(key)
                )));
            }
            match key {
                "<<" => merged = value.items(),
                _ => self.entries.push(Entry {
                    key,
                    key_at: name.at,
                    value,
                }),
            }
        }
        for map in merged {
            self.gather(map)?;
        }
        Ok(())
    }
}

fn usual_spelling(key: &str) -> &str {
    match SYNONYMS.iter().find(|(other, _)| *other == key) {
        Some((_, usual)) => usual,
        None => key,
    }
}
