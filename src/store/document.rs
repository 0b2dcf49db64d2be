//! The envelope round every JSON document that hopring prints or stores.

use serde::Serialize;

/// A kind of document, and the newest version of it that this build reads and writes.
#[derive(Clone, Copy, Serialize)]
pub struct Format {
    pub version: u64,
    pub kind: &'static str,
}

pub const RUN: Format = Format {
    version: 1,
    kind: "run",
};
pub const STATE: Format = Format {
    version: 2,
    kind: "state",
};
pub const JOURNAL: Format = Format {
    version: 2,
    kind: "journal",
};
pub const JOB: Format = Format {
    version: 1,
    kind: "job-record",
};

/// A document that is only printed. Nothing reads one back, so fields may be added but its version stays.
impl From<&'static str> for Format {
    fn from(kind: &'static str) -> Self {
        Self { version: 1, kind }
    }
}

#[derive(Serialize)]
pub struct Document<'a, T> {
    #[serde(flatten)]
    format: Format,
    #[serde(flatten)]
    body: &'a T,
}

impl<'a, T: Serialize> Document<'a, T> {
    /// `body` must serialise as a map.
    pub fn new(format: impl Into<Format>, body: &'a T) -> Self {
        Self {
            format: format.into(),
            body,
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("documents are maps with text keys")
    }
}
