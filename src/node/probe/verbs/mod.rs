//! Safe wrappers over the few verbs that the probes use. Each object keeps its parent alive, so
//! they cannot be destroyed in the wrong order.
#![allow(unsafe_code)]

pub mod cm;
mod completion;
pub mod device;
mod memory;
mod queue_pair;

use std::io;

use super::error::{Result, during};
pub use completion::Done;
pub use queue_pair::{AddressVector, Operation, QueuePair};

/// The result of a call that returns null and sets `errno`.
fn made<T>(what: &str, pointer: *mut T) -> Result<*mut T> {
    if pointer.is_null() {
        during(what, Err(io::Error::last_os_error()))
    } else {
        Ok(pointer)
    }
}

/// The result of a call that returns an errno, or -1 with `errno` set.
#[inline]
fn done(what: &str, code: i32) -> Result<()> {
    if code == 0 {
        Ok(())
    } else {
        failed(what, code)
    }
}

#[cold]
fn failed(what: &str, code: i32) -> Result<()> {
    let error = if code < 0 {
        io::Error::last_os_error()
    } else {
        io::Error::from_raw_os_error(code)
    };
    during(what, Err(error))
}

/// A verbs structure with nothing set, as C code makes with `= {0}`.
///
/// # Safety
/// `T` must be a C structure of integers and pointers.
unsafe fn blank<T>() -> T {
    // SAFETY: all-zero bytes are valid integers and null pointers.
    unsafe { std::mem::zeroed() }
}
