//! Keepalives: beacons and ARP requests, sent steadily on every port, by which `watch` tells a live cable from a dead one.

use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::arp::Asker;
use super::beacon::Station;
use super::limit::LONGEST_GAP;
use crate::node::host::Host;
use crate::plan::probe::spec::{BeaconPort, Beacons, Silence};
use crate::stopwatch::Stopwatch;

const INTERVAL: Duration = Duration::from_millis(200);

/// Sends keepalives until it is dropped.
pub struct Keepalive {
    started: Instant,
    last_heard: Arc<Mutex<Vec<LastHeard>>>,
}

/// The time since each of one port's signs of life, or `None` for a sign that has never come.
struct LastHeard {
    /// Since another node's beacon.
    beacon: Option<Stopwatch>,
    /// Since each address's reply.
    replies: Vec<Option<Stopwatch>>,
}

/// The signs of life that came to one port in one interval.
#[derive(Default)]
struct Signs {
    beacon: bool,
    replies: Vec<bool>,
}

struct Port<'a> {
    sender: &'a BeaconPort,
    asked: &'a [Ipv4Addr],
    sockets: Option<(Station, Asker)>,
}

impl Keepalive {
    /// `asked` has the addresses that each port asks for.
    pub fn start(round: Beacons, asked: Vec<Vec<Ipv4Addr>>) -> Self {
        let mut last_heard = Vec::new();
        for addresses in &asked {
            last_heard.push(LastHeard {
                beacon: None,
                replies: vec![None; addresses.len()],
            });
        }
        let last_heard = Arc::new(Mutex::new(last_heard));
        let shared = Arc::downgrade(&last_heard);
        std::thread::spawn(move || keep_sending(&round, &asked, &shared));
        Self {
            started: Instant::now(),
            last_heard,
        }
    }

    pub fn silences(&self) -> Vec<Silence> {
        let mut silences = Vec::new();
        for port in self.last_heard.lock().expect("no holder panics").iter() {
            silences.push(Silence {
                beacons: self.silence(port.beacon),
                replies: port
                    .replies
                    .iter()
                    .map(|since| self.silence(*since))
                    .collect(),
            });
        }
        silences
    }

    /// For a sign that has never come, absences count too, as a short silence would be taken to mean that it once did.
    fn silence(&self, since: Option<Stopwatch>) -> Duration {
        match since {
            Some(mut since) => since.read(Instant::now()),
            None => self.started.elapsed(),
        }
    }
}

fn keep_sending(round: &Beacons, asked: &[Vec<Ipv4Addr>], shared: &Weak<Mutex<Vec<LastHeard>>>) {
    let mut ports = Vec::new();
    for (sender, asked) in round.senders.iter().zip(asked) {
        ports.push(Port {
            sender,
            asked,
            sockets: None,
        });
    }
    while let Some(last_heard) = shared.upgrade() {
        for (index, port) in ports.iter_mut().enumerate() {
            let signs = port.exchange(round);
            last_heard.lock().expect("no holder panics")[index].note(&signs, Instant::now());
        }
        drop(last_heard);
        std::thread::sleep(INTERVAL);
    }
}

impl Port<'_> {
    /// Takes in what has come since the last call, and sends the next keepalives.
    fn exchange(&mut self, round: &Beacons) -> Signs {
        if self.sockets.is_none() {
            self.sockets = self.open(round).ok();
        }
        let Some((station, asker)) = &mut self.sockets else {
            return Signs::default();
        };
        let own_node = self.sender.at.node;
        let signs = Signs {
            beacon: station
                .arrivals()
                .iter()
                .any(|(from, _)| from.node != own_node),
            replies: asker.answers(),
        };
        // Sending fails on a port that is down or was recreated; then the sockets are made anew.
        if asker.ask().is_err() || station.announce(1).is_err() {
            self.sockets = None;
        }
        signs
    }

    fn open(&self, round: &Beacons) -> io::Result<(Station, Asker)> {
        let host = Host::open()?;
        let station = Station::open(&host, self.sender, round)?;
        let asker = Asker::open(&host, &self.sender.port, self.asked)?;
        Ok((station, asker))
    }
}

impl LastHeard {
    fn note(&mut self, signs: &Signs, now: Instant) {
        note_sign(&mut self.beacon, signs.beacon, now);
        for (target, since) in self.replies.iter_mut().enumerate() {
            note_sign(since, signs.replies.get(target) == Some(&true), now);
        }
    }
}

fn note_sign(since: &mut Option<Stopwatch>, has_come: bool, now: Instant) {
    if has_come {
        *since = Some(Stopwatch::start(now, LONGEST_GAP));
    } else if let Some(since) = since {
        // A stopwatch counts only while it is being read.
        since.read(now);
    }
}
