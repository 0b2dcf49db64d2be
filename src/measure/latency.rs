//! Times one path, and sums its samples up.

use super::connection::{Connection, Kind, method};
use crate::cluster::Cluster;
use crate::fabric::{Path, Transport};
use crate::plan::probe::spec::{Completion, LATENCY_BYTES, Measured, Work};
use crate::plan::probe::subject::Verb;
use crate::record::run::Latency;
use crate::record::stats;
use crate::ssh::remote::{Answer, NodeError};

/// On a connection of its own.
pub async fn of(
    cluster: &Cluster,
    path: &Path,
    transport: Transport,
    completion: Completion,
    trips: Option<usize>,
) -> Answer<Latency> {
    let kind = Kind::new(method(&cluster.topology, transport, completion));
    over(
        &Connection::open(cluster, path, kind).await?,
        transport,
        trips,
    )
    .await
}

pub async fn over(
    connection: &Connection<'_>,
    transport: Transport,
    trips: Option<usize>,
) -> Answer<Latency> {
    let (verb, name) = if transport == Transport::Rdma {
        (Verb::Send, "send")
    } else {
        (Verb::Tcp, "tcp")
    };
    let measured = connection
        .perform(Work::Time {
            verb,
            bytes: LATENCY_BYTES,
            trips,
        })
        .await?;
    let halves = microseconds(&measured, 2.0)?;
    let [min, p50, p99, max] = [0.0, 0.5, 0.99, 1.0].map(|q| stats::quantile(&halves, q));
    let (samples, polled) = (halves.len(), measured.polled);
    Ok(Latency {
        min,
        p50,
        p99,
        max,
        verb: name.into(),
        bytes: LATENCY_BYTES,
        samples,
        polled,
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
