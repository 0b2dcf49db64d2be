//! The text of a node's state file and of its journal.
//!
//! A node rewrites these files, and they hold the only record of what `down` must restore. So, unlike a run, one
//! is read whole or not at all, and whatever adds to their contents must raise their version. Each is written in the
//! lowest version that holds it, since the service that an earlier release installed may have to read it.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::document::{Document, Format, JOURNAL, STATE};
use super::v1;
use crate::plan::change::Goal;
use crate::plan::setting::Setting;
use crate::plan::state::{AppliedFabric, Journal, NodeState};
use crate::units::shortened;

/// The fields that version 1 leaves out while they are empty.
const OPTIONAL_FIELDS: [&str; 11] = [
    "avoid_also",
    "avoid_at",
    "cables",
    "changes",
    "detour",
    "open_firewall",
    "originals_lost",
    "ports",
    "prepared",
    "roster",
    "taken",
];

/// Why a state file or a journal cannot be used.
#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// No hopring wrote it so. The text completes "the file is ...".
    Damaged(String),
    /// It is sound, but holds more than this build knows. The text completes "the file has ...".
    Newer(String),
}

pub fn state_text(state: &NodeState) -> String {
    let version = version_of(state);
    Document::new(Format { version, ..STATE }, &v1::State::from(state.clone())).to_json()
}

pub fn journal_text(journal: &Journal) -> String {
    let undone = journal.undo.iter().map(Goal::setting);
    let version = version_of(&journal.previous).max(version_for(undone));
    let stored = v1::Journal::from(journal.clone());
    Document::new(Format { version, ..JOURNAL }, &stored).to_json()
}

pub fn version_of(state: &NodeState) -> u64 {
    version_for(state.fabrics.iter().flat_map(AppliedFabric::settings))
}

/// Version 2 is version 1 with the settings of `transit: relay`.
fn version_for<'a>(mut settings: impl Iterator<Item = &'a Setting>) -> u64 {
    if settings.any(Setting::is_of_relay) {
        2
    } else {
        1
    }
}

pub fn parse_state(bytes: &[u8]) -> Result<NodeState, Unreadable> {
    parse::<v1::State>(STATE, bytes).map(Into::into)
}

pub fn parse_journal(bytes: &[u8]) -> Result<Journal, Unreadable> {
    parse::<v1::Journal>(JOURNAL, bytes).map(Into::into)
}

fn parse<T: DeserializeOwned + Serialize>(format: Format, bytes: &[u8]) -> Result<T, Unreadable> {
    if bytes.is_empty() {
        return Err(Unreadable::Damaged("empty".into()));
    }
    let stored: Value = serde_json::from_slice(bytes).map_err(|error| damage(&error))?;
    let Some(version) = stored["version"].as_u64() else {
        return Err(Unreadable::Damaged("damaged (it has no version)".into()));
    };
    if version > format.version {
        return Err(Unreadable::Newer(format!("version {version}")));
    }
    let contents: T = match serde_json::from_slice(bytes) {
        Ok(contents) => contents,
        Err(error) => {
            return Err(match unknown_variant(&error) {
                Some(kind) => newer("kind", &kind),
                None => damage(&error),
            });
        }
    };
    let rewritten = serde_json::to_value(Document::new(format, &contents))
        .expect("documents are maps with text keys");
    match dropped_field(&stored, &rewritten) {
        Some(field) => Err(newer("field", field)),
        None => Ok(contents),
    }
}

fn damage(error: &serde_json::Error) -> Unreadable {
    if error.is_eof() {
        return Unreadable::Damaged("cut short".into());
    }
    Unreadable::Damaged(format!("damaged ({})", shortened(&error.to_string(), 100)))
}

fn newer(what: &str, name: &str) -> Unreadable {
    Unreadable::Newer(format!("the unknown {what} `{}`", shortened(name, 40)))
}

/// The name that an enumeration lacks, if that is the error. serde tells this by its message alone.
fn unknown_variant(error: &serde_json::Error) -> Option<String> {
    let message = error.to_string();
    let (name, _) = message.strip_prefix("unknown variant `")?.split_once('`')?;
    Some(name.to_owned())
}

/// A field of the stored file that writing it again would lose.
fn dropped_field<'a>(stored: &'a Value, rewritten: &Value) -> Option<&'a str> {
    match (stored, rewritten) {
        (Value::Object(stored), Value::Object(rewritten)) => {
            for (name, value) in stored {
                let dropped = match rewritten.get(name) {
                    Some(kept) => dropped_field(value, kept),
                    None if OPTIONAL_FIELDS.contains(&name.as_str()) && is_empty(value) => None,
                    None => Some(name.as_str()),
                };
                if dropped.is_some() {
                    return dropped;
                }
            }
            None
        }
        (Value::Array(stored), Value::Array(rewritten)) => stored
            .iter()
            .zip(rewritten)
            .find_map(|(stored, kept)| dropped_field(stored, kept)),
        _ => None,
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(on) => !on,
        Value::Number(number) => number.as_u64() == Some(0),
        Value::String(_) => false,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_empty),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fabric::CableId;
    use crate::plan::detour::Avoided;

    const STORED_STATE: &str = include_str!("../../tests/fixtures/state-v1.json");
    const STORED_JOURNAL: &str = include_str!("../../tests/fixtures/journal-v1.json");
    const EVERYTHING: &str = include_str!("../../tests/fixtures/journal-v1-everything.json");

    fn value(text: &str) -> serde_json::Value {
        serde_json::from_str(text).unwrap()
    }

    #[test]
    fn a_version_1_state_and_journal_open_whole() {
        assert_eq!(
            value(&state_text(&parse_state(STORED_STATE.as_bytes()).unwrap())),
            value(STORED_STATE)
        );
        assert_eq!(
            value(&journal_text(
                &parse_journal(STORED_JOURNAL.as_bytes()).unwrap()
            )),
            value(STORED_JOURNAL)
        );
    }

    #[test]
    fn the_first_avoided_cable_is_stored_as_version_1_has_it_and_the_others_beside_it() {
        let mut state = parse_state(STORED_STATE.as_bytes()).unwrap();
        state.fabrics[0].detour.generation = 3;
        state.fabrics[0].detour.cables = [CableId(2), CableId(5)]
            .map(|cable| Avoided {
                cable,
                at: Some(crate::fabric::Mac([2; 6])),
            })
            .into();
        assert_eq!(value(&state_text(&state))["fabrics"][0]["avoid"], 2);
        assert_eq!(parse_state(state_text(&state).as_bytes()).unwrap(), state);
    }

    #[test]
    fn a_newer_state_is_refused_and_not_misread() {
        assert_eq!(
            parse_state(br#"{"version": 3, "kind": "state", "fabrics": []}"#),
            Err(Unreadable::Newer("version 3".into()))
        );
    }

    #[test]
    fn only_what_has_a_relays_setting_is_of_version_2() {
        let stored = include_str!("../../tests/fixtures/journal-v2.json");
        let mut journal = parse_journal(stored.as_bytes()).unwrap();
        assert_eq!(value(&journal_text(&journal)), value(stored));
        assert_eq!(value(&state_text(&journal.previous))["version"], 2);
        journal.previous = NodeState::default();
        assert_eq!(value(&state_text(&journal.previous))["version"], 1);
        assert_eq!(value(&journal_text(&journal))["version"], 2);
        journal.undo.clear();
        assert_eq!(value(&journal_text(&journal))["version"], 1);
    }

    /// Parses the journal that has everything, with one field of the object at `pointer` set.
    fn with_field(pointer: &str, name: &str, field: Value) -> Result<Journal, Unreadable> {
        let mut journal = value(EVERYTHING);
        journal.pointer_mut(pointer).unwrap()[name] = field;
        parse_journal(journal.to_string().as_bytes())
    }

    #[test]
    fn an_unknown_kind_at_any_depth_is_a_newer_hoprings() {
        for (pointer, name, field) in [
            ("/undo/0/present", "item", json!({"relay": {"tag": 7}})),
            ("/undo/0/present", "item", json!("relay")),
            ("/undo/0/present", "item", json!({"sysctl": ["relay", 1]})),
            ("/previous/fabrics/0/taken/0", "manager", json!("relay")),
            (
                "/previous/fabrics/0/entries/0/setting",
                "item",
                json!({"card": {"knob": ["relay", 1]}}),
            ),
        ] {
            assert_eq!(
                with_field(pointer, name, field),
                Err(Unreadable::Newer("the unknown kind `relay`".into())),
                "{pointer}"
            );
        }
    }

    #[test]
    fn an_unknown_field_at_any_depth_is_a_newer_hoprings_even_if_it_is_empty() {
        for pointer in [
            "",
            "/prepared",
            "/previous",
            "/previous/fabrics/0",
            "/previous/fabrics/0/detour",
            "/previous/fabrics/0/ports/0",
            "/previous/fabrics/0/entries/1",
            "/previous/fabrics/0/entries/1/setting/item/card/devlink",
        ] {
            for field in [json!(7), json!(false)] {
                assert_eq!(
                    with_field(pointer, "relay", field),
                    Err(Unreadable::Newer("the unknown field `relay`".into())),
                    "{pointer}"
                );
            }
        }
        assert!(with_field("/previous", "ports", json!(["east0"])).is_err());
    }

    #[test]
    fn a_known_field_may_be_there_and_empty() {
        assert!(with_field("", "prepared", Value::Null).is_ok());
        assert!(with_field("/previous/fabrics/0", "taken", json!([])).is_ok());
        assert!(with_field("/previous/fabrics/0", "detour", json!({"dead": []})).is_ok());
    }

    #[test]
    fn what_no_hopring_would_write_is_damage() {
        for (text, expected) in [
            ("", "empty"),
            (&STORED_STATE[..500], "cut short"),
            ("\0\0\0", "damaged (expected value"),
            ("[]", "damaged (it has no version"),
            (r#"{"version": 1}"#, "damaged (missing field"),
            (r#"{"version": 1, "fabrics": 3}"#, "damaged (invalid type"),
        ] {
            match parse_state(text.as_bytes()) {
                Err(Unreadable::Damaged(what)) => assert!(what.starts_with(expected), "{what}"),
                other => panic!("{text}: {other:?}"),
            }
        }
    }

    #[test]
    fn every_kind_and_field_of_version_1_is_written_as_it_was_read() {
        let journal = parse_journal(EVERYTHING.as_bytes()).unwrap();
        assert_eq!(value(&journal_text(&journal)), value(EVERYTHING));
    }
}
