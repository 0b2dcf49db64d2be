//! Tells a port that lacks a setting from a query that failed.

use std::io;

pub fn lacking() -> io::Error {
    io::Error::from_raw_os_error(libc::EOPNOTSUPP)
}

/// `None` if the port lacks what was asked for. Any other failure stays one.
pub fn unless_lacking<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::Unsupported | io::ErrorKind::NotFound
            ) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// The readings of a port that failed, each as `what (why)`. They go into its facts, so that none passes for an answer.
#[derive(Default)]
pub struct Unread(pub Vec<String>);

impl Unread {
    /// The reading, unless the port lacks it or it failed. A failure is noted.
    pub fn note<T>(&mut self, what: &str, reading: io::Result<T>) -> Option<T> {
        match unless_lacking(reading) {
            Ok(value) => value,
            Err(error) => {
                self.0.push(format!("{what} ({error})"));
                None
            }
        }
    }
}
