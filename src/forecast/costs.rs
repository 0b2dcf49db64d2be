//! What one message costs: on a path that a bench has measured, and through a switch that it has not.

use std::collections::BTreeMap;

use crate::fabric::{Hops, Rail, Transport};
use crate::plan::probe::subject::{Metric, Verb};
use crate::record::bench::Bench;
use crate::record::run::Run;
use crate::record::stats::{interpolate, median};

/// A smaller message says nothing of a cable's speed. A sender also has at least this much under way before it waits for
/// the receiver's word.
const LARGE_BYTES: f64 = 65536.0;
/// One Gb/s.
pub const BYTES_PER_US: f64 = 125.0;

/// A message's time one way is a wait, which the latency sets, and its bytes' time on the wire.
#[derive(Clone, Debug)]
pub struct Cost {
    /// Sizes and their waits in µs, in ascending order. There is at least one.
    waits: Vec<(f64, f64)>,
    pub bytes_per_us: f64,
}

impl Cost {
    pub fn latency_us(&self) -> f64 {
        self.waits[0].1
    }

    pub fn wait_us(&self, bytes: f64) -> f64 {
        let (largest, its_wait) = self.waits[self.waits.len() - 1];
        let wait = if bytes < largest {
            interpolate(&self.waits, bytes.max(self.waits[0].0)).unwrap_or(its_wait)
        } else if largest >= LARGE_BYTES {
            self.latency_us() + (its_wait - self.latency_us()) * bytes / largest
        } else {
            its_wait
        };
        wait.max(self.latency_us())
    }
}

/// A bench's figures over one transport.
pub struct Costs {
    /// For each size, the one-way time in µs at each number of hops.
    times: BTreeMap<usize, Vec<(f64, f64)>>,
    /// Of one cable.
    bytes_per_us: f64,
}

impl Costs {
    /// `None` if nothing was measured between neighbours.
    pub fn of(run: &Run, bench: &Bench, transport: Transport) -> Option<Self> {
        let mut rounds = BTreeMap::<(usize, Hops), Vec<f64>>::new();
        let mut streams = BTreeMap::<usize, Vec<f64>>::new();
        for measurement in &bench.measurements {
            let subject = &measurement.subject;
            let Some(pair) = &subject.pair else {
                continue;
            };
            if subject.verb.transport() != transport || subject.rail != Rail(0) {
                continue;
            }
            let values = measurement.rounds.iter().map(|round| round.value);
            match (subject.metric, subject.verb) {
                (Metric::Latency, Verb::Send | Verb::Tcp) => {
                    rounds
                        .entry((subject.bytes, pair.hops))
                        .or_default()
                        .extend(values);
                }
                (Metric::Bandwidth, _) if pair.hops == 1 && subject.bytes as f64 >= LARGE_BYTES => {
                    streams.entry(subject.bytes).or_default().extend(values);
                }
                _ => {}
            }
        }
        let mut times = BTreeMap::<usize, Vec<(f64, f64)>>::new();
        for ((bytes, hops), values) in rounds {
            let point = median(values).map(|us| (hops as f64, us));
            times.entry(bytes).or_default().extend(point);
        }
        times.retain(|_, by_hops| {
            by_hops
                .first()
                .is_some_and(|&(hops, us)| hops == 1.0 && us > 0.0)
        });
        if times.is_empty() {
            return None;
        }
        let mut costs = Self {
            times,
            bytes_per_us: 0.0,
        };
        let streamed = streams.into_values().filter_map(median).reduce(f64::max);
        let seen = [
            streamed.map(|gbps| gbps * BYTES_PER_US),
            costs.rate_of_largest(),
        ];
        let seen = seen.into_iter().flatten().reduce(f64::max);
        let rated = link_gbps(run).map(|gbps| gbps * BYTES_PER_US);
        costs.bytes_per_us = seen.into_iter().chain(rated).reduce(f64::min)?;
        Some(costs).filter(|costs| costs.bytes_per_us > 0.0)
    }

    /// Of a small message over one cable.
    pub fn direct_latency_us(&self) -> f64 {
        self.times
            .values()
            .next()
            .map_or(0.0, |by_hops| by_hops[0].1)
    }

    pub fn gbps(&self) -> f64 {
        self.bytes_per_us / BYTES_PER_US
    }

    /// A stream may have been held back by the latency, which this leaves out.
    fn rate_of_largest(&self) -> Option<f64> {
        let (&bytes, by_hops) = self.times.last_key_value()?;
        let on_the_wire = by_hops[0].1 - self.crossings(bytes)[0] * self.direct_latency_us();
        if (bytes as f64) < LARGE_BYTES || on_the_wire <= 0.0 {
            return None;
        }
        Some(bytes as f64 / on_the_wire)
    }

    /// The least and the most times that a message of this size may wait for the latency. That is once, unless it fills its
    /// sender's window. Paths of two lengths show it.
    fn crossings(&self, bytes: usize) -> [f64; 2] {
        let by_hops = &self.times[&bytes];
        let by_window = 1.0 + 2.0 * (bytes as f64 / LARGE_BYTES).floor();
        let most = by_window
            .min(by_hops[0].1 / self.direct_latency_us())
            .max(1.0);
        let (hops, far) = by_hops[by_hops.len() - 1];
        let smallest = self.times.values().next();
        let far_latency = smallest.and_then(|small| interpolate(small, hops));
        match far_latency.map(|latency| latency - self.direct_latency_us()) {
            Some(added) if added > 0.0 => [((far - by_hops[0].1) / added).clamp(1.0, most); 2],
            _ => [1.0, most],
        }
    }

    /// `None` if only neighbours were measured, and these are none.
    pub fn over(&self, hops: Hops, lanes: usize) -> Option<Cost> {
        let mut waits = Vec::new();
        for (&bytes, by_hops) in &self.times {
            if let Some(us) = interpolate(by_hops, hops as f64) {
                let wait = us - bytes as f64 / self.bytes_per_us;
                waits.push((bytes as f64, wait.max(0.0)));
            }
        }
        if waits.is_empty() {
            return None;
        }
        Some(Cost {
            waits,
            bytes_per_us: self.bytes_per_us * lanes.max(1) as f64,
        })
    }

    /// The least and the most that it may cost on a path of this latency and speed.
    pub fn elsewhere(&self, latency_us: f64, gbps: f64) -> [Cost; 2] {
        let added = latency_us - self.direct_latency_us();
        [0, 1].map(|end| {
            let mut waits = Vec::new();
            for (&bytes, by_hops) in &self.times {
                let here = by_hops[0].1 - bytes as f64 / self.bytes_per_us;
                let wait = here + self.crossings(bytes)[end] * added;
                waits.push((bytes as f64, wait.max(latency_us)));
            }
            Cost {
                waits,
                bytes_per_us: gbps * BYTES_PER_US,
            }
        })
    }
}

/// The speed of the slowest port, if they say.
pub fn link_gbps(run: &Run) -> Option<f64> {
    let speeds = run
        .evidence
        .ports()
        .filter_map(|(_, port)| port.facts.speed_mbps);
    let slowest = speeds.filter(|mbps| *mbps > 0).min()?;
    Some(f64::from(slowest) / 1000.0)
}
