//! Times one path, and sums its samples up.

use super::Cluster;
use super::connection::{Connection, Kind, method};
use super::remote::Answer;
use super::survey::Options;
use crate::analysis::bench::Verb;
use crate::analysis::run::{Latency, Transport};
use crate::analysis::stats;
use crate::plan::geometry::Path;
use crate::plan::probe::spec::{LATENCY_BYTES, Measured, Work};

/// On a connection of its own.
pub async fn of(cluster: &Cluster, way: &Path, transport: Transport, options: &Options) -> Answer<Latency> {
    let kind = Kind::new(method(&cluster.topology, transport, options.completion));
    over(&Connection::open(cluster, way, kind).await?, transport, options.samples).await
}

pub async fn over(connection: &Connection<'_>, transport: Transport, trips: Option<usize>) -> Answer<Latency> {
    let (verb, name) = if transport == Transport::Rdma { (Verb::Send, "send") } else { (Verb::Tcp, "tcp") };
    let measured = connection.perform(Work::Time { verb, bytes: LATENCY_BYTES, trips }).await?;
    let halves = microseconds(&measured, 2.0)?;
    let [min, p50, p99, max] = [0.0, 0.5, 0.99, 1.0].map(|q| stats::quantile(&halves, q));
    let (samples, polled) = (halves.len(), measured.polled);
    Ok(Latency { min, p50, p99, max, verb: name.into(), bytes: LATENCY_BYTES, samples, polled })
}

/// The samples in µs, each divided into `parts`, sorted.
pub fn microseconds(measured: &Measured, parts: f64) -> Answer<Vec<f64>> {
    let mut samples: Vec<f64> = measured.nanoseconds.iter().map(|ns| *ns as f64 / 1000.0 / parts).collect();
    samples.sort_by(f64::total_cmp);
    if samples.is_empty() { Err("the probe took no samples".into()) } else { Ok(samples) }
}
