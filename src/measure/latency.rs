//! Times one path, and sums its samples up.

use super::connection::{Connection, Kind, method};
use crate::cluster::Cluster;
use crate::fabric::{Path, Transport};
use crate::plan::probe::spec::{Completion, LATENCY_BYTES, Length, Measured, Work};
use crate::plan::probe::subject::Verb;
use crate::record::run::Latency;
use crate::record::stats;
use crate::ssh::remote::{Answer, NodeError};

/// Times a path on a connection of its own.
pub async fn of(
    cluster: &Cluster,
    path: &Path,
    transport: Transport,
    completion: Completion,
    trips: Option<usize>,
) -> Answer<Latency> {
    let kind = Kind::new(method(&cluster.topology, transport, completion));
    let connection = Connection::open(cluster, path, kind).await?;
    let length = trips.map_or(Length::Full, Length::Trips);
    let is_warm = false;
    over(&connection, transport, length, is_warm).await
}

/// Times small messages over a connection that is open.
pub async fn over(
    connection: &Connection<'_>,
    transport: Transport,
    length: Length,
    is_warm: bool,
) -> Answer<Latency> {
    let (verb, name) = match transport {
        Transport::Rdma => (Verb::Send, "send"),
        Transport::Tcp => (Verb::Tcp, "tcp"),
    };
    let measured = connection
        .perform(Work::Time {
            verb,
            bytes: LATENCY_BYTES,
            length,
            is_warm,
        })
        .await?;
    let halves = microseconds(&measured, 2.0)?;
    Ok(Latency {
        min: stats::quantile(&halves, 0.0),
        p50: stats::quantile(&halves, 0.5),
        p99: stats::quantile(&halves, 0.99),
        max: stats::quantile(&halves, 1.0),
        verb: name.into(),
        bytes: LATENCY_BYTES,
        samples: halves.len(),
        polled: measured.polled,
    })
}

/// The samples in µs, each divided into `parts`, sorted.
pub fn microseconds(measured: &Measured, parts: f64) -> Answer<Vec<f64>> {
    let mut samples: Vec<f64> = measured
        .nanoseconds
        .iter()
        .map(|ns| *ns as f64 / 1000.0 / parts)
        .collect();
    samples.sort_by(f64::total_cmp);
    if samples.is_empty() {
        Err(NodeError::Unusable("the probe took no samples".into()))
    } else {
        Ok(samples)
    }
}
