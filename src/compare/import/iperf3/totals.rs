//! What iperf3's text and its JSON share: the totals of a test, and the figure that is made of them.

use crate::compare::import::trial::Trials;
use crate::plan::probe::subject::{Metric, Verb};

pub const DEFAULT_BLOCK: usize = 128 << 10;
const KIB: f64 = 1024.0;

/// Both iperfs count bits in thousands and bytes in units of 1024.
pub const RATES: [(&str, f64); 10] = [
    ("bits/sec", 1e-9),
    ("Kbits/sec", 1e-6),
    ("Mbits/sec", 1e-3),
    ("Gbits/sec", 1.0),
    ("Tbits/sec", 1e3),
    ("Bytes/sec", 8e-9),
    ("KBytes/sec", 8e-9 * KIB),
    ("MBytes/sec", 8e-9 * KIB * KIB),
    ("GBytes/sec", 8e-9 * KIB * KIB * KIB),
    ("TBytes/sec", 8e-9 * KIB * KIB * KIB * KIB),
];
pub const TYPED_SIZES: [(&str, f64); 5] = [
    ("", 1.0),
    ("k", KIB),
    ("K", KIB),
    ("m", KIB * KIB),
    ("M", KIB * KIB),
];

pub const PACED: &str = "was held to a rate with -b, so it may not show what the path can carry";

/// The Gb/s of one direction. iperf3 prints zero for an end that it has no report from.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub sent: f64,
    pub received: f64,
}

/// Adds a test in one direction, or with `--bidir` in two.
pub fn add(trials: &mut Trials, bytes: usize, directions: &[Totals]) {
    let mut gbps = 0.0;
    for totals in directions {
        if totals.received > 0.0 {
            gbps += totals.received;
        } else if totals.sent > 0.0 {
            trials.caveat(
                "has only the sender's total, which counts data that was still in its buffers",
            );
            gbps += totals.sent;
        } else {
            return;
        }
    }
    let metric = if directions.len() == 2 {
        Metric::TwoWayBandwidth
    } else {
        Metric::Bandwidth
    };
    trials.add((metric, Some(Verb::Tcp), bytes), gbps);
}

pub fn set_addresses(trials: &mut Trials, a: &str, b: &str) {
    trials.set("addresses", format!("{} and {}", a.min(b), a.max(b)));
}

pub fn set_direction(trials: &mut Trials, is_reverse: bool) {
    let direction = if is_reverse {
        "server to client"
    } else {
        "client to server"
    };
    trials.set("direction", direction);
}
