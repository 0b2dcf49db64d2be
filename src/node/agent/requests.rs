//! Answers the calls that concern the node as a whole, one after another.

use std::sync::mpsc::{Receiver, RecvTimeoutError};

use super::queries;
use super::reply::{Answer, Outcome, reply, respond};
use crate::node::host::{Host, activity, program};
use crate::node::probe::arp::Inquiry;
use crate::node::probe::beacon::{self, Station};
use crate::node::probe::keepalive::Keepalive;
use crate::node::probe::ports::{self, Listener};
use crate::node::protocol::calls::{self, NodeRequest};
use crate::node::protocol::{ABANDONED, AGENT_FOLDER, AgentError};
use crate::node::reconcile::transaction::{self, Transaction};
use crate::node::reconcile::{files, repairs, store};
use crate::plan::probe::spec::{BEACONS, Silence};

/// What lasts from one call to the next.
#[derive(Default)]
struct Node {
    transaction: Option<Transaction>,
    stations: Vec<Station>,
    keepalive: Option<Keepalive>,
    inquiry: Inquiry,
    listeners: Vec<Listener>,
}

/// `None` in the inbox means that the controller has gone. `on_silence` is called when it has long said nothing.
pub fn serve(inbox: &Receiver<Option<(u64, NodeRequest)>>, on_silence: impl Fn()) -> Outcome<()> {
    let mut node = Node::default();
    loop {
        match inbox.recv_timeout(ABANDONED) {
            // It has been answered already, and only shows here that the controller lives.
            Ok(Some((_, NodeRequest::Heartbeat(_)))) => {}
            Ok(Some((id, request))) => reply(id, node.handle(request)),
            Err(RecvTimeoutError::Timeout) => {
                on_silence();
                node.abandon()?;
            }
            Ok(None) | Err(RecvTimeoutError::Disconnected) => return node.abandon(),
        }
    }
}

impl Node {
    fn handle(&mut self, request: NodeRequest) -> Answer {
        use NodeRequest::*;

        activity::step();
        match request {
            Heartbeat(call) => respond(call, queries::heartbeat),
            Inventory(call) => respond(call, queries::inventory),
            Ports(call) => respond(call, queries::ports),
            Software(call) => respond(call, queries::software),
            Counters(call) => respond(call, queries::counters),
            Firmware(call) => respond(call, queries::firmware),
            Machine(call) => respond(call, queries::machine),
            Router(call) => respond(call, queries::router),
            Diff(call) => respond(call, queries::diff),
            Arp(call) => respond(call, queries::arp),
            RoutesInForce(call) => respond(call, queries::routes_in_force),
            FrameCounts(call) => respond(call, queries::frame_counts),

            Begin(call) => respond(call, |call| self.begin(call)),
            Start(call) => respond(call, |_| Ok(self.open()?.start()?)),
            Apply(call) => respond(call, |call| self.open()?.apply(call.0)),
            Prepare(call) => respond(call, |call| self.open()?.prepare(call.0)),
            Commit(call) => respond(call, |_| self.commit()),
            Rollback(call) => respond(call, |_| self.roll_back()),
            Resolve(call) => respond(call, resolve),

            Revive(call) => respond(call, |call| Ok(Host::open()?.revive_router(&call.0)?)),
            ForgetRepairs(call) => respond(call, |_| Ok(repairs::forget()?)),
            Leave(call) => respond(call, |_| leave()),
            Reboot(call) => respond(call, |_| Ok(reboot())),

            WhoHas(call) => respond(call, |call| {
                self.inquiry = Inquiry::send(&Host::open()?, &call.0)?;
                Ok(())
            }),
            WhoAnswered(call) => respond(call, |_| Ok(std::mem::take(&mut self.inquiry).answers())),
            OpenPorts(call) => respond(call, |call| self.open_ports(call)),
            Dial(call) => respond(call, |call| Ok(ports::dial(call.from, &call.to))),
            ClosePorts(call) => respond(call, |_| {
                self.listeners.clear();
                Ok(())
            }),

            Listen(call) => respond(call, |call| self.listen(call)),
            Announce(call) => respond(call, |_| self.announce()),
            Heard(call) => respond(call, |call| {
                Ok(beacon::collect(std::mem::take(&mut self.stations), call.0))
            }),
            Burst(call) => respond(call, |call| self.burst(call)),
            StartKeepalive(call) => respond(call, |call| {
                self.keepalive = Some(Keepalive::start(call.0, call.1));
                Ok(())
            }),
            Silences(call) => respond(call, |_| Ok(self.silences())),
        }
    }

    fn begin(&mut self, call: calls::Begin) -> Outcome<()> {
        let transaction = Transaction::begin(&call.holder, call.wanted, call.shown.as_deref())?;
        self.transaction = Some(transaction);
        Ok(())
    }

    fn open(&mut self) -> Outcome<&mut Transaction> {
        self.transaction.as_mut().ok_or(AgentError::Abandoned)
    }

    fn commit(&mut self) -> Outcome<Vec<String>> {
        let notes = self.open()?.commit()?;
        self.transaction = None;
        Ok(notes)
    }

    fn roll_back(&mut self) -> Outcome<()> {
        match self.transaction.take() {
            Some(transaction) => transaction.roll_back(),
            None => Ok(()),
        }
    }

    fn abandon(&mut self) -> Outcome<()> {
        match self.transaction.take() {
            Some(transaction) => transaction.abandon(),
            None => Ok(()),
        }
    }

    fn open_ports(
        &mut self,
        calls::OpenPorts(address, kinds): calls::OpenPorts,
    ) -> Outcome<Vec<u16>> {
        self.listeners.clear();
        for kind in kinds {
            self.listeners.push(ports::listen(address, kind)?);
        }
        Ok(self
            .listeners
            .iter()
            .map(|listener| listener.port)
            .collect())
    }

    fn listen(&mut self, calls::Listen(round): calls::Listen) -> Outcome<()> {
        let host = Host::open()?;
        let mut stations = Vec::new();
        for sender in &round.senders {
            stations.push(Station::open(&host, sender, &round)?);
        }
        self.stations = stations;
        Ok(())
    }

    fn announce(&self) -> Outcome<Vec<Result<(), String>>> {
        let mut sent = Vec::new();
        for station in &self.stations {
            sent.push(station.announce_round().map_err(|error| error.to_string()));
        }
        Ok(sent)
    }

    fn burst(&self, call: calls::Burst) -> Outcome<()> {
        let Some(station) = self.stations.get(call.sender) else {
            return Err(AgentError::Unexpected("no such port is listening".into()));
        };
        for mac in call.to {
            station.send(mac, BEACONS)?;
        }
        Ok(())
    }

    fn silences(&self) -> Vec<Silence> {
        match &self.keepalive {
            Some(keepalive) => keepalive.silences(),
            None => Vec::new(),
        }
    }
}

fn resolve(call: calls::Resolve) -> Outcome<()> {
    transaction::resolve(&call.holder, call.number, call.commit)
}

fn leave() -> Outcome<()> {
    if store::is_empty() {
        files::remove_folder(AGENT_FOLDER)?;
    }
    Ok(())
}

/// Returns why the node will not reboot, if it will not.
fn reboot() -> Option<String> {
    let refusal = program::systemctl(&["--no-block", "reboot"]).err()?;
    Some(refusal.to_string())
}
