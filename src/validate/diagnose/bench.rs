//! Faults that show only under a bench's load.

use crate::record::bench::Counters;
use crate::record::finding::{Code, Finding};

pub fn diagnose(failures: &[String], counters: &[Counters]) -> Vec<Finding> {
    let damaged = |port: &Counters| {
        let count = |counters: &std::collections::BTreeMap<String, u64>| {
            counters.get("rx_crc_errors").copied()
        };
        let frames = count(&port.after)?
            .checked_sub(count(&port.before)?)
            .filter(|frames| *frames > 0)?;
        let finding = Finding::error(
            Code::CableLossy,
            format!("Under load, {frames} frames arrived with CRC errors."),
            "Reseat the cable, then try another.",
        );
        Some(Finding {
            side: Some(port.side.clone()),
            rail: Some(port.rail),
            ..finding.on(&port.node)
        })
    };
    let failed = failures.first().map(|first| {
        let cause = format!("Measurements that failed: {}, such as {first}.", failures.len());
        Finding::error(
            Code::BenchFailed,
            cause,
            "A path that passes its proof and fails under load points to a cable, or to flow control.",
        )
    });
    counters.iter().filter_map(damaged).chain(failed).collect()
}
