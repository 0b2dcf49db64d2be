//! Answers the requests that concern the node as a whole, one after another.

use std::io;
use std::sync::mpsc::{Receiver, RecvTimeoutError};

use super::reply::{Answer, answer, reply};
use crate::facts::{Held, NodeFacts};
use crate::node::host::{
    Host, activity, card, firewall, inventory, machine, program, router, software,
};
use crate::node::probe::arp;
use crate::node::probe::beacon::{self, Station};
use crate::node::probe::pulse::Pulse;
use crate::node::protocol::{ABANDONED, AGENT_FOLDER, AgentError, NodeRequest};
use crate::node::reconcile::transaction::{self, Transaction};
use crate::node::reconcile::{files, repairs, store, survey};
use crate::plan::probe::spec::BEACONS;

#[derive(Default)]
struct Node {
    transaction: Option<Transaction>,
    stations: Vec<Station>,
    pulse: Option<Pulse>,
}

/// `None` in the inbox means that the controller has gone.
pub fn serve(inbox: &Receiver<Option<(u64, NodeRequest)>>) -> Result<(), AgentError> {
    let mut node = Node::default();
    loop {
        match inbox.recv_timeout(ABANDONED) {
            // It has been answered already, and only shows here that the controller lives.
            Ok(Some((_, NodeRequest::Heartbeat))) => {}
            Ok(Some((id, request))) => reply(id, node.handle(request)),
            Err(RecvTimeoutError::Timeout) => node.abandon()?,
            Ok(None) | Err(RecvTimeoutError::Disconnected) => return node.abandon(),
        }
    }
}

impl Node {
    fn handle(&mut self, request: NodeRequest) -> Answer {
        activity::step();
        match request {
            NodeRequest::Heartbeat => answer(()),
            NodeRequest::Inventory(ssh) => {
                let host = Host::open()?;
                let state = store::state(&host)?;
                answer(NodeFacts {
                    fabrics: state.fabrics.iter().map(Held::of).collect(),
                    record: store::facts(&state)?,
                    left: state.left,
                    repairs: repairs::read(),
                    ..inventory::node(&host, ssh)?
                })
            }
            NodeRequest::Ports {
                ports,
                version,
                detail,
            } => {
                let host = Host::open()?;
                let ports = ports
                    .iter()
                    .map(|(name, address)| inventory::port(&host, name, *address, version, detail));
                answer(ports.collect::<io::Result<Vec<_>>>()?)
            }
            NodeRequest::Software(asked) => answer(software::absent(asked)),
            NodeRequest::Counters(ports) => answer(inventory::counters(&Host::open()?, &ports)?),
            NodeRequest::Firmware(cards) => answer(activity::on_card(|| {
                Vec::from_iter(cards.iter().map(|pci| card::firmware::facts(pci)))
            })),
            NodeRequest::Firewall => answer(firewall::forward_drops()?),
            NodeRequest::Machine => answer(machine::read("/sys".as_ref())),
            NodeRequest::Diff(wanted) => answer(survey::diff(&wanted)?),
            NodeRequest::Begin {
                holder,
                wanted,
                shown,
            } => {
                self.transaction = Some(Transaction::begin(&holder, wanted, shown.as_deref())?);
                answer(())
            }
            NodeRequest::Start => answer(self.open()?.start()?),
            NodeRequest::Apply(through) => answer(self.open()?.apply(through)?),
            NodeRequest::Prepare(agreement) => answer(self.open()?.prepare(agreement)?),
            NodeRequest::Commit => {
                let notes = self.open()?.commit()?;
                self.transaction = None;
                answer(notes)
            }
            NodeRequest::Resolve {
                holder,
                number,
                commit,
            } => answer(transaction::resolve(&holder, number, commit)?),
            NodeRequest::Router(device, wanted) => answer(router::report(&device, &wanted)?),
            NodeRequest::Revive(device) => answer(router::revive(&device)?),
            NodeRequest::Arp(targets) => answer(arp::call(&Host::open()?, &targets)?),
            NodeRequest::ForgetRepairs => answer(repairs::forget()?),
            NodeRequest::Rollback => answer(
                self.transaction
                    .take()
                    .map_or(Ok(()), Transaction::roll_back)?,
            ),
            NodeRequest::Leave if store::is_empty() => answer(files::remove_folder(AGENT_FOLDER)?),
            NodeRequest::Leave => answer(()),
            NodeRequest::Reboot => answer(
                program::systemctl(&["--no-block", "reboot"])
                    .err()
                    .map(|error| error.to_string()),
            ),
            NodeRequest::Listen(round) => {
                let host = Host::open()?;
                self.stations = round
                    .senders
                    .iter()
                    .map(|sender| Station::open(&host, sender, &round))
                    .collect::<Result<_, _>>()?;
                answer(())
            }
            // A port that is down sends nothing, which its neighbour will report.
            NodeRequest::Announce => {
                self.stations
                    .iter()
                    .for_each(|station| drop(station.announce(BEACONS)));
                answer(())
            }
            NodeRequest::Heard(linger) => {
                answer(beacon::collect(std::mem::take(&mut self.stations), linger))
            }
            NodeRequest::Burst { sender, to } => {
                let station = self
                    .stations
                    .get(sender)
                    .ok_or_else(|| AgentError::Unexpected("no such port is listening".into()))?;
                answer(
                    to.into_iter()
                        .try_for_each(|mac| station.send(mac, BEACONS))?,
                )
            }
            NodeRequest::FrameCounts(ports) => answer(
                ports
                    .iter()
                    .map(|port| card::ethtool::frames_received(port))
                    .collect::<Vec<_>>(),
            ),
            NodeRequest::StartPulse(round, asked) => {
                self.pulse = Some(Pulse::start(round, asked));
                answer(())
            }
            NodeRequest::Silences => answer(
                self.pulse
                    .iter()
                    .flat_map(Pulse::silences)
                    .collect::<Vec<_>>(),
            ),
        }
    }

    fn open(&mut self) -> Result<&mut Transaction, AgentError> {
        self.transaction.as_mut().ok_or(AgentError::Abandoned)
    }

    fn abandon(&mut self) -> Result<(), AgentError> {
        self.transaction.take().map_or(Ok(()), Transaction::abandon)
    }
}
