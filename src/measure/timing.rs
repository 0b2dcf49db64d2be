//! Times proven paths, in rounds within which no two paths disturb each other.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::connection::Connection;
use super::latency;
use crate::cluster::Cluster;
use crate::fabric::{Hops, NodeId, Rail, Transport};
use crate::plan::probe::schedule;
use crate::plan::probe::spec::{Completion, LIFETIME, Length};
use crate::progress::Progress;
use crate::record::run::{Latency, Outcome, PathRecord};
use crate::ssh::remote::Answer;

/// A ring's paths grow with the square of its nodes, so a long one is sampled for no more than its share of this.
const SAMPLING_TIME: Duration = Duration::from_secs(2);

/// A path whose proof has been tried.
pub struct Tried<'a> {
    pub record: PathRecord,
    /// The connection that passed, if it is still to be timed.
    pub kept: Option<Kept<'a>>,
}

pub struct Kept<'a> {
    pub connection: Connection<'a>,
    pub since: Instant,
}

pub struct Timer<'a> {
    pub cluster: &'a Cluster,
    pub completion: Completion,
    pub samples: Option<usize>,
    /// How many paths the run has.
    pub path_count: usize,
}

impl Tried<'_> {
    pub fn without_connection(record: PathRecord) -> Self {
        Self { record, kept: None }
    }
}

impl Timer<'_> {
    /// Adds a latency to each path's record, or fails the path.
    pub async fn time(&self, mut paths: Vec<&mut Tried<'_>>, progress: &Progress) {
        let topology = &self.cluster.topology;
        let touched: Vec<Vec<NodeId>> = paths
            .iter()
            .map(|tried| topology.paths.nodes(&tried.record.path()))
            .collect();
        let mut warm = BTreeSet::new();
        for round in schedule::timing_rounds(&touched, topology.nodes.len()) {
            let timings = round.iter().map(|at| {
                let is_warm = cores(paths[*at]).iter().all(|core| warm.contains(core));
                progress.step(self.latency(paths[*at], is_warm))
            });
            let latencies = join_all(timings).await;
            warm.clear();
            for (at, latency) in round.into_iter().zip(latencies) {
                if latency.is_ok() {
                    warm.extend(cores(paths[at]));
                }
                record_timing(&mut paths[at].record, latency);
            }
        }
    }

    async fn latency(&self, tried: &Tried<'_>, is_warm: bool) -> Answer<Latency> {
        let transport = tried.record.transport;
        // With many samples to take, a connection's turn may come after its ends have given up.
        if let Some(kept) = &tried.kept
            && kept.since.elapsed() < LIFETIME / 2
        {
            let length = match self.samples {
                Some(trips) => Length::Trips(trips),
                None => Length::UntilSettled(share_of_time(tried.record.hops, self.path_count)),
            };
            return latency::over(&kept.connection, transport, length, is_warm).await;
        }
        let path = tried.record.path();
        latency::of(
            self.cluster,
            &path,
            transport,
            self.completion,
            self.samples,
        )
        .await
    }
}

/// Findings rest on the paths of one and two hops, so those take as long as they need.
fn share_of_time(hops: Hops, path_count: usize) -> Option<Duration> {
    (hops > 2).then(|| SAMPLING_TIME / path_count as u32)
}

/// Stands for the core that each end is timed on. Another rail may be another card, which has other cores near it.
fn cores(tried: &Tried<'_>) -> [(NodeId, Rail, Transport); 2] {
    let record = &tried.record;
    [record.from, record.to].map(|end| (end.node, record.rail, record.transport))
}

/// A path that has a timing already keeps the one with the fastest trip.
fn record_timing(record: &mut PathRecord, latency: Answer<Latency>) {
    match latency {
        Ok(new) => {
            let old = record.latency_us.as_ref();
            let was_faster = old.is_some_and(|old| old.min < new.min);
            if !was_faster {
                record.latency_us = Some(new);
            }
        }
        Err(cause) => {
            record.latency_us = None;
            record.outcome = Outcome::fail(format!("it carried data, then failed: {cause}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_timing_that_a_finding_rests_on_is_cut_short_for_the_fabrics_size() {
        let shares = [1, 2, 3].map(|hops| share_of_time(hops, 1000));
        assert_eq!(shares, [None, None, Some(Duration::from_millis(2))]);
    }
}
