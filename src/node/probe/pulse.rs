//! A steady beat of beacons and ARP requests on every port, by which `watch` tells a live cable from a dead one.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::arp::Asker;
use super::beacon::Station;
use super::limit::LONGEST_GAP;
use crate::node::host::Host;
use crate::plan::probe::spec::{Beacons, Silence};
use crate::stopwatch::Stopwatch;

const BEAT: Duration = Duration::from_millis(200);

/// Beats until it is dropped.
pub struct Pulse {
    started: Instant,
    /// For each port: since it last heard another node's beacon, and then each address's reply.
    silences: Arc<Mutex<Vec<Vec<Option<Stopwatch>>>>>,
}

impl Pulse {
    /// `asked` has the addresses that each port asks for.
    pub fn start(round: Beacons, asked: Vec<Vec<Ipv4Addr>>) -> Self {
        let silences = Arc::new(Mutex::new(Vec::from_iter(
            asked.iter().map(|all| vec![None; 1 + all.len()]),
        )));
        let shared = Arc::downgrade(&silences);
        std::thread::spawn(move || {
            let mut sockets: Vec<Option<(Station, Asker)>> = asked.iter().map(|_| None).collect();
            while let Some(silences) = shared.upgrade() {
                for (index, (sockets, sender)) in sockets.iter_mut().zip(&round.senders).enumerate()
                {
                    let mut signs = Vec::new();
                    let open = || {
                        let host = Host::open().ok()?;
                        Station::open(&host, sender, &round)
                            .ok()
                            .zip(Asker::open(&host, &sender.port, &asked[index]).ok())
                    };
                    *sockets = sockets
                        .take()
                        .or_else(open)
                        .and_then(|(station, mut asker)| {
                            signs.push(
                                station
                                    .arrivals()
                                    .iter()
                                    .any(|(from, _)| from.node != sender.at.node),
                            );
                            signs.extend(asker.answers());
                            // Sending fails on a port that is down or was recreated; then the sockets are made anew.
                            (asker.ask().is_ok() && station.announce(1).is_ok())
                                .then_some((station, asker))
                        });
                    for (at, silence) in silences.lock().expect("no holder panics")[index]
                        .iter_mut()
                        .enumerate()
                    {
                        if signs.get(at) == Some(&true) {
                            *silence = Some(Stopwatch::start(Instant::now(), LONGEST_GAP));
                        } else if let Some(silence) = silence {
                            // It counts only while it is being read.
                            silence.read(Instant::now());
                        }
                    }
                }
                drop(silences);
                std::thread::sleep(BEAT);
            }
        });
        Self {
            started: Instant::now(),
            silences,
        }
    }

    /// For a sign that has never come, absences count too, as a short silence would be taken to mean that it once did.
    pub fn silences(&self) -> Vec<Silence> {
        let read = |silence: &Option<Stopwatch>| {
            silence.map_or(self.started.elapsed(), |mut silence| {
                silence.read(Instant::now())
            })
        };
        let of_port = |all: &Vec<_>| Silence {
            beacons: read(&all[0]),
            replies: all[1..].iter().map(read).collect(),
        };
        self.silences
            .lock()
            .expect("no holder panics")
            .iter()
            .map(of_port)
            .collect()
    }
}
