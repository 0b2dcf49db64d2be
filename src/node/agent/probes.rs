//! Gives each probe a thread of its own, so that polling holds up nothing else.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};

use super::{answer, reply};
use crate::node::probe::{self, Link};
use crate::node::protocol::ProbeRequest;
use crate::plan::probe::spec::LIFETIME;

struct Running {
    requests: Sender<(u64, ProbeRequest)>,
    stop: Arc<AtomicBool>,
}

#[derive(Default)]
pub struct Probes(HashMap<u64, Running>);

impl Probes {
    pub fn hand(&mut self, number: u64, id: u64, request: ProbeRequest) {
        let running = self.0.entry(number).or_insert_with(|| {
            let ((requests, inbox), stop) = (channel(), Arc::new(AtomicBool::new(false)));
            let stopped = stop.clone();
            std::thread::spawn(move || run(&inbox, &stopped));
            Running { requests, stop }
        });
        let closes = matches!(request, ProbeRequest::Close);
        running.stop.store(closes, Ordering::Relaxed);
        if running.requests.send((id, request)).is_err() {
            reply(id, Err(io::Error::other("the probe has ended")));
        }
        if closes {
            self.0.remove(&number);
        }
    }
}

/// Registered memory and listening sockets last no longer than this.
fn run(inbox: &Receiver<(u64, ProbeRequest)>, stop: &AtomicBool) {
    let mut links: Vec<Box<dyn Link>> = Vec::new();
    while let Ok((id, request)) = inbox.recv_timeout(LIFETIME) {
        let result = match request {
            ProbeRequest::Open(specs) => probe::open(&specs).and_then(|opened| {
                links = opened;
                answer(links.iter().map(|link| link.endpoint()).collect::<Vec<_>>())
            }),
            ProbeRequest::Connect(others) => {
                links.iter_mut().zip(others).try_for_each(|(link, other)| link.connect(other, stop)).and_then(answer)
            }
            ProbeRequest::Perform(task) => probe::perform(&mut links, &task, stop).and_then(answer),
            ProbeRequest::Close => {
                links.clear();
                answer(())
            }
        };
        reply(id, result);
    }
}
