//! Why a probe failed: a kind for the diagnosis, and a reason for the user.

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

use crate::plan::probe::spec::ProbeFailure;

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}")]
pub struct ProbeError {
    pub failure: ProbeFailure,
    pub reason: String,
}

pub type Result<T> = std::result::Result<T, ProbeError>;

impl ProbeFailure {
    pub(super) fn because(self, reason: impl Display) -> ProbeError {
        ProbeError {
            failure: self,
            reason: reason.to_string(),
        }
    }
}

impl From<io::Error> for ProbeError {
    fn from(error: io::Error) -> Self {
        let failure = match error.kind() {
            io::ErrorKind::TimedOut | io::ErrorKind::HostUnreachable => ProbeFailure::NoAnswer,
            io::ErrorKind::ConnectionRefused | io::ErrorKind::ConnectionReset => {
                ProbeFailure::Rejected
            }
            _ => ProbeFailure::Other,
        };
        failure.because(error)
    }
}

pub fn unsuited() -> ProbeError {
    ProbeFailure::Other.because("this connection cannot do that work")
}

/// Says which step of a probe an error belongs to.
pub fn during<T>(step: &str, result: std::result::Result<T, impl Into<ProbeError>>) -> Result<T> {
    result.map_err(|error| {
        let error: ProbeError = error.into();
        error.failure.because(format_args!("{step}: {error}"))
    })
}

/// As [`during`], for a step whose failure means `failure` whatever its cause.
pub fn failing_as<T>(failure: ProbeFailure, step: &str, result: Result<T>) -> Result<T> {
    during(step, result).map_err(|error| ProbeError { failure, ..error })
}
