//! The outcome of one query, so that a failure cannot be taken for an empty answer.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fact<T> {
    Seen(T),
    /// The query was made, and failed for this reason.
    Failed(String),
    #[default]
    NotAsked,
}

impl<T> Fact<T> {
    pub fn seen(&self) -> Option<&T> {
        match self {
            Self::Seen(value) => Some(value),
            Self::Failed(_) | Self::NotAsked => None,
        }
    }

    pub fn failure(&self) -> Option<&str> {
        match self {
            Self::Failed(why) => Some(why),
            Self::Seen(_) | Self::NotAsked => None,
        }
    }
}

impl<T, E: Display> From<Result<T, E>> for Fact<T> {
    fn from(result: Result<T, E>) -> Self {
        match result {
            Ok(value) => Self::Seen(value),
            Err(error) => Self::Failed(error.to_string()),
        }
    }
}
