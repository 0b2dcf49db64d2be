//! A steady beat of beacons on every port, by which `watch` tells a live cable from a dead one.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::beacon::Station;
use super::limit::Stopwatch;
use crate::node::host::Host;
use crate::plan::probe::spec::Beacons;

const BEAT: Duration = Duration::from_millis(200);

/// Beats until it is dropped.
pub struct Pulse {
    started: Instant,
    /// For each port, since it last heard another node.
    silences: Arc<Mutex<Vec<Option<Stopwatch>>>>,
}

impl Pulse {
    pub fn start(round: Beacons) -> Self {
        let silences = Arc::new(Mutex::new(vec![None; round.senders.len()]));
        let shared = Arc::downgrade(&silences);
        std::thread::spawn(move || {
            let mut stations: Vec<Option<Station>> = round.senders.iter().map(|_| None).collect();
            while let Some(silences) = shared.upgrade() {
                for (index, (station, sender)) in stations.iter_mut().zip(&round.senders).enumerate() {
                    let open = || Station::open(&Host::open().ok()?, sender, &round).ok();
                    // Sending fails on a port that is down or was recreated; then the socket is made anew.
                    *station = station.take().or_else(open).filter(|station| station.announce(1).is_ok());
                    let arrivals = station.iter().flat_map(Station::arrivals);
                    let is_heard = arrivals.into_iter().any(|(from, _)| from.node != sender.at.node);
                    let silence = &mut silences.lock().expect("no holder panics")[index];
                    if is_heard {
                        *silence = Some(Stopwatch::start());
                    } else if let Some(silence) = silence {
                        // It counts only while it is being read.
                        silence.read();
                    }
                }
                drop(silences);
                std::thread::sleep(BEAT);
            }
        });
        Self { started: Instant::now(), silences }
    }

    /// For each port, how long it has heard no other node. For one that never has, absences count too,
    /// as a short silence would be taken to mean that it once did.
    pub fn silences(&self) -> Vec<Duration> {
        let silences = self.silences.lock().expect("no holder panics");
        silences.iter().map(|silence| silence.as_ref().map_or(self.started.elapsed(), Stopwatch::read)).collect()
    }
}
