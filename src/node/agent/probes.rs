//! Gives each probe a thread of its own, so that polling holds up nothing else.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};

use super::reply::{Answer, reply, respond};
use crate::node::probe::{self, ProbeEnd};
use crate::node::protocol::AgentError;
use crate::node::protocol::probe::{Connect, Open, Perform, ProbeRequest};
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
            let (requests, inbox) = channel();
            let stop = Arc::new(AtomicBool::new(false));
            let stopped = stop.clone();
            std::thread::spawn(move || run(&inbox, &stopped));
            Running { requests, stop }
        });
        let closes = matches!(request, ProbeRequest::Close(_));
        running.stop.store(closes, Ordering::Relaxed);
        if running.requests.send((id, request)).is_err() {
            reply(
                id,
                Err(AgentError::Unexpected("the probe has ended".into())),
            );
        }
        if closes {
            self.0.remove(&number);
        }
    }
}

/// Registered memory and listening sockets last no longer than this.
fn run(inbox: &Receiver<(u64, ProbeRequest)>, stop: &AtomicBool) {
    let mut ends = Vec::new();
    while let Ok((id, request)) = inbox.recv_timeout(LIFETIME) {
        reply(id, handle(&mut ends, request, stop));
    }
}

fn handle(ends: &mut Vec<Box<dyn ProbeEnd>>, request: ProbeRequest, stop: &AtomicBool) -> Answer {
    match request {
        ProbeRequest::Open(call) => respond(call, |Open(specs)| {
            *ends = specs.iter().map(probe::open).collect::<Result<_, _>>()?;
            Ok(ends.iter().map(|end| end.endpoint()).collect())
        }),
        ProbeRequest::Connect(call) => respond(call, |Connect(others)| {
            for (end, other) in ends.iter_mut().zip(others) {
                end.connect(other, stop)?;
            }
            Ok(())
        }),
        ProbeRequest::Perform(call) => {
            respond(call, |Perform(task)| Ok(probe::perform(ends, &task, stop)?))
        }
        ProbeRequest::Close(call) => respond(call, |_| {
            ends.clear();
            Ok(())
        }),
    }
}
