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
