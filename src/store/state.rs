//! The text of a node's state file and of its journal.

use std::io;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::document::{Document, Format, JOURNAL, STATE};
use super::v1;
use crate::plan::state::{Journal, NodeState};

pub fn state_text(state: &NodeState) -> String {
    Document::new(STATE, &v1::State::from(state.clone())).to_json()
}

pub fn journal_text(journal: &Journal) -> String {
    Document::new(JOURNAL, &v1::Journal::from(journal.clone())).to_json()
}

pub fn parse_state(bytes: &[u8]) -> io::Result<NodeState> {
    parse::<v1::State>(STATE, bytes).map(Into::into)
}

pub fn parse_journal(bytes: &[u8]) -> io::Result<Journal> {
    parse::<v1::Journal>(JOURNAL, bytes).map(Into::into)
}

fn parse<T: DeserializeOwned>(format: Format, bytes: &[u8]) -> io::Result<T> {
    #[derive(Deserialize)]
    struct Head {
        version: u64,
    }
    if serde_json::from_slice::<Head>(bytes)?.version > format.version {
        return Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "this was written by a newer hopring. Use that one",
        ));
    }
    Ok(serde_json::from_slice(bytes)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::detour::Avoided;

    const STORED_STATE: &str = include_str!("../../tests/fixtures/state-v1.json");
    const STORED_JOURNAL: &str = include_str!("../../tests/fixtures/journal-v1.json");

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
        state.fabrics[0].detour.cables = [2, 5]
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
        let refusal =
            parse_state(br#"{"version": 2, "kind": "state", "fabrics": []}"#).unwrap_err();
        assert!(refusal.to_string().contains("newer hopring"));
    }
}
