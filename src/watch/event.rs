//! A change of state, as `watch` reports it.

use std::fmt;

/// The state of routes that should have moved.
pub const NOT_MOVED: &str = "not-moved";

#[derive(Debug, PartialEq)]
pub struct Event {
    /// `node`, `cable`, `path` or `routes`.
    pub subject: &'static str,
    pub name: String,
    pub state: &'static str,
    pub detail: Option<String>,
}

impl Event {
    /// Something has become up, down or, with `None`, unknown.
    pub fn became(
        subject: &'static str,
        name: String,
        up: Option<bool>,
        detail: Option<String>,
    ) -> Self {
        let state = match up {
            Some(true) => "up",
            Some(false) => "down",
            None => "unknown",
        };
        Self {
            subject,
            name,
            state,
            detail,
        }
    }

    pub fn routes(name: String, state: &'static str, detail: Option<String>) -> Self {
        Self {
            subject: "routes",
            name,
            state,
            detail,
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.subject, self.name, self.state)?;
        if let Some(detail) = &self.detail {
            write!(f, " ({detail})")?;
        }
        Ok(())
    }
}
