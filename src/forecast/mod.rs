//! Says, from one bench, how long its job would take on a switch or in another order. It does no I/O.
//!
//! [`costs`] has what a message costs on each path, [`network`] what that makes of the job's messages, and [`model`] turns
//! that and the job's time into a range. docs/contributing/methods.md describes the method.

mod costs;
mod model;
mod network;
mod order;
mod switches;
#[cfg(test)]
mod tests;
pub mod text;

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;

use crate::fabric::Transport;
use crate::job::routing::Ways;
use crate::record::bench::Bench;
use crate::record::job::{Flow, Job, Setup};
use crate::record::run::Run;
use crate::record::stats::interval::{Estimate, Interval};
use costs::Costs;
use model::{Basis, Clock};
use network::{Network, Route};
use switches::Switch;
pub use switches::Wish;

/// MPI's counts are taken for whole unless the nodes sent this many times the packets that they account for.
const PACKETS_PER_COUNTED: f64 = 8.0;
/// What a node may send besides, to start the job.
const STARTING_PACKETS: f64 = 5000.0;
/// Another order is named if its messages are cheaper by this share of the job's time.
const WORTH_REORDERING: f64 = 0.02;
/// The smallest payload of a full packet.
const PACKET_BYTES: u64 = 1024;

#[derive(Serialize)]
pub struct Forecast {
    /// The first of the switches that has a range.
    pub job: Time,
    pub switches: Vec<Outlook>,
    /// The most of the job's time that any network could save.
    pub network_share: Option<f64>,
    /// `None` if the present one is as good as any, or if that cannot be known.
    pub order: Option<Order>,
    /// Why nothing can be forecast.
    pub unknown: Option<&'static str>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Time {
    pub measured_s: f64,
    pub low_s: Option<f64>,
    pub high_s: Option<f64>,
}

#[derive(Serialize)]
pub struct Outlook {
    pub name: String,
    pub transport: Transport,
    pub latency_us: Option<Interval>,
    pub gbit_s: Option<Interval>,
    #[serde(flatten)]
    pub time: Time,
    pub unknown: Option<&'static str>,
}

#[derive(Serialize)]
pub struct Order {
    pub nodes: Vec<String>,
    #[serde(flatten)]
    pub time: Time,
}

impl Time {
    fn new(measured: Estimate, range: Option<Interval>) -> Self {
        Self {
            measured_s: measured.mean,
            low_s: range.map(|it| it.low),
            high_s: range.map(|it| it.high),
        }
    }

    fn range(&self) -> Option<Interval> {
        Some(Interval {
            low: self.low_s?,
            high: self.high_s?,
        })
    }
}

/// A bench whose job hopring has started on the nodes.
pub struct Benched<'a> {
    run: &'a Run,
    bench: &'a Bench,
    job: &'a Job,
    setup: &'a Setup,
    clock: Clock,
    measured: Estimate,
}

/// The same, with all that a forecast needs.
struct Forecaster<'a> {
    benched: &'a Benched<'a>,
    flows: &'a [Flow],
    slots: usize,
    costs: BTreeMap<Transport, Costs>,
}

impl<'a> Benched<'a> {
    pub fn of(run: &'a Run) -> Option<Self> {
        let bench = run.bench.as_ref()?;
        let job = bench.job.as_ref()?;
        let clock = Clock::of(job);
        Some(Self {
            run,
            bench,
            job,
            setup: job.setup.as_ref()?,
            clock,
            measured: clock.read(job)?,
        })
    }

    pub fn forecast(&self, wish: Wish) -> Forecast {
        let mut forecast = Forecast {
            job: Time::new(self.measured, None),
            switches: Vec::new(),
            network_share: self.clock.network_share(self.job),
            order: None,
            unknown: None,
        };
        let forecaster = match self.forecaster() {
            Ok(forecaster) => forecaster,
            Err(why) => {
                forecast.unknown = Some(why);
                return forecast;
            }
        };
        for switch in switches::chosen(self.run, wish, self.setup.routing.transport) {
            forecast.switches.push(forecaster.outlook(switch));
        }
        match forecast.switches.iter().find(|it| it.unknown.is_none()) {
            Some(first) => forecast.job = first.time,
            None => forecast.unknown = forecast.switches[0].unknown,
        }
        forecast.order = forecaster.order();
        forecast
    }

    fn forecaster(&self) -> Result<Forecaster<'_>, &'static str> {
        if self.setup.nodes.len() < 2 {
            return Err("it ran on one node, and so sent nothing over a network");
        }
        let slots = self
            .setup
            .slots
            .ok_or("only a job that is started with --mpi tells what it sends")?;
        let flows = self.job.traffic.as_deref().ok_or(
            "its MPI gave no counts of its messages. That takes an Open MPI with its monitoring and its own TCP, a counting run that succeeds, and no --no-profile",
        )?;
        if self.has_uncounted_traffic(flows) {
            return Err(
                "its nodes sent far more than MPI counted, so NCCL, a collective library or another job was sending too",
            );
        }
        if self.job.took_other_transport() {
            return Err("it did not keep to the transport that it was given");
        }
        let mut costs = BTreeMap::new();
        for transport in [Transport::Rdma, Transport::Tcp] {
            costs.extend(Costs::of(self.run, self.bench, transport).map(|it| (transport, it)));
        }
        Ok(Forecaster {
            benched: self,
            flows,
            slots,
            costs,
        })
    }

    fn has_uncounted_traffic(&self, flows: &[Flow]) -> bool {
        let counted = flows
            .iter()
            .map(|it| it.messages as f64 + (it.bytes / PACKET_BYTES) as f64);
        let most = PACKETS_PER_COUNTED * counted.sum::<f64>()
            + STARTING_PACKETS * self.setup.nodes.len() as f64;
        let mut runs = self.job.runs.iter();
        runs.all(|run| {
            run.rdma_packets.unwrap_or(0) as f64 + run.tcp_packets.unwrap_or(0) as f64 > most
        })
    }
}

impl Forecaster<'_> {
    /// The routes that a job had. `None` if one of them was not measured.
    fn network(&self, job: &Job) -> Option<Network> {
        let evidence = &self.benched.run.evidence;
        let Setup { nodes, routing, .. } = job.setup.as_ref()?;
        let ways = Ways::new(evidence, routing);
        let nodes: Vec<_> = nodes
            .iter()
            .filter_map(|it| evidence.topology.position(it))
            .collect();
        let mut known = BTreeMap::new();
        let mut routes = BTreeMap::new();
        for (from, &sender) in nodes.iter().enumerate() {
            for (to, &receiver) in nodes.iter().enumerate().filter(|(to, _)| *to != from) {
                let way = ways.between(sender, receiver)?;
                let cost = known.entry((way.transport, way.hops)).or_insert_with(|| {
                    let costs = self.costs.get(&way.transport)?;
                    costs.over(way.hops, self.lanes(way.transport)).map(Rc::new)
                });
                let mut links = Vec::new();
                for [out, into] in way.segments {
                    links.extend([
                        (out.node.0, out.index, false),
                        (into.node.0, into.index, true),
                    ]);
                }
                let cost = cost.clone()?;
                routes.insert((from, to), Route { cost, links });
            }
        }
        Some(Network(routes))
    }

    fn lanes(&self, transport: Transport) -> usize {
        match transport {
            Transport::Rdma => self.benched.setup.routing.lanes.max(1),
            Transport::Tcp => 1,
        }
    }

    fn alone(&self, job: &Job) -> Option<Basis> {
        if job.took_other_transport() {
            return None;
        }
        Basis::new(
            job,
            self.benched.clock,
            self.network(job)?.waits(self.flows, self.slots),
        )
    }

    /// The job over this transport if it ran over that, or else as it ran first.
    fn basis(&self, transport: Transport) -> Option<Basis> {
        let Benched { bench, job, .. } = self.benched;
        let own = bench.job_over(transport).unwrap_or(job);
        let mut basis = self.alone(own)?;
        basis.changes_transport = own.transport() != Some(transport);
        let other = bench.jobs().find(|job| job.transport() != own.transport());
        if let Some(other) = other.and_then(|other| self.alone(other)) {
            basis.narrow_by(&other);
        }
        Some(basis)
    }

    fn outlook(&self, switch: Switch) -> Outlook {
        let measured = self.benched.measured;
        let mut outlook = Outlook {
            name: switch.name.clone(),
            transport: switch.transport,
            latency_us: None,
            gbit_s: None,
            time: Time::new(measured, None),
            unknown: None,
        };
        let Some(costs) = self.costs.get(&switch.transport) else {
            outlook.unknown = Some("the bench has no figures for that transport");
            return outlook;
        };
        let Some(basis) = self.basis(switch.transport) else {
            outlook.unknown = Some("the bench has no figures for some of the job's paths");
            return outlook;
        };
        let latency = switch.latency_us(costs);
        let speed = switch.gbps(
            costs,
            self.lanes(switch.transport),
            costs::link_gbps(self.benched.run),
        );
        let mut range = Interval::EMPTY;
        for (latency_us, gbps) in [(latency.low, speed.high), (latency.high, speed.low)] {
            for cost in costs.elsewhere(latency_us, gbps) {
                let network = Network::switch(self.benched.setup.nodes.len(), cost);
                range = range.with(basis.forecast(&network.waits(self.flows, self.slots)));
            }
        }
        outlook.latency_us = Some(latency);
        outlook.gbit_s = Some(speed);
        outlook.time = Time::new(measured, Some(range));
        outlook
    }

    /// The best order, if it could save enough.
    fn order(&self) -> Option<Order> {
        let Benched {
            job,
            setup,
            measured,
            ..
        } = self.benched;
        let network = self.network(job)?;
        let basis = self.basis(setup.routing.transport)?;
        let best = order::best(&network, self.flows, setup.nodes.len(), self.slots);
        let waits = network.reordered(&best).waits(self.flows, self.slots);
        if basis.waits.in_turn - waits.in_turn < WORTH_REORDERING * basis.seconds.mean {
            return None;
        }
        Some(Order {
            nodes: best.iter().map(|at| setup.nodes[*at].clone()).collect(),
            time: Time::new(*measured, Some(basis.forecast(&waits))),
        })
    }
}
