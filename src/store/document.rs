//! The envelope round every JSON document that hopring prints or stores.

use serde::Serialize;

#[derive(Serialize)]
pub struct Document<'a, T> {
    version: u32,
    kind: &'a str,
    #[serde(flatten)]
    body: &'a T,
}

impl<'a, T: Serialize> Document<'a, T> {
    /// `body` must serialise as a map.
    pub fn new(kind: &'a str, body: &'a T) -> Self {
        Self { version: 1, kind, body }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("documents are maps with text keys")
    }
}
