//! Keeps the processors out of deep idle states, whose waking would be timed with the path.

use std::fs::{File, OpenOptions};
use std::io::Write;

/// Allows the lightest sleep. At 0 idle cores would spin, and take from a polling thread that shares their core.
const LONGEST_WAKING_US: i32 = 2;

/// The kernel honours the request until the file is closed. Only root may make it, and a probe does without.
pub fn keep_shallow() -> Option<File> {
    let mut request = OpenOptions::new()
        .write(true)
        .open("/dev/cpu_dma_latency")
        .ok()?;
    request.write_all(&LONGEST_WAKING_US.to_ne_bytes()).ok()?;
    Some(request)
}
