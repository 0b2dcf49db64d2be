//! Answers the calls that only read the node.

use super::reply::Outcome;
use crate::facts::machine::Machine;
use crate::facts::software::Absent;
use crate::facts::{Counters, Firmware, Held, NodeFacts, PortFacts, RouteInForce};
use crate::node::host::{Host, activity, card, inventory, machine, route, router, software};
use crate::node::job::socket;
use crate::node::probe::arp;
use crate::node::protocol::{Activity, calls};
use crate::node::reconcile::{repairs, store, survey};
use crate::plan::change::Diff;
use crate::plan::router::RouterReport;

pub fn heartbeat(_: calls::Heartbeat) -> Outcome<Activity> {
    let (steps, is_waiting) = activity::read();
    Ok(Activity { steps, is_waiting })
}

pub fn inventory(calls::Inventory(ssh): calls::Inventory) -> Outcome<NodeFacts> {
    let host = Host::open()?;
    let state = store::state(&host)?;
    Ok(NodeFacts {
        fabrics: state.fabrics.iter().map(Held::of).collect(),
        record: store::facts(&state)?,
        left: state.left,
        repairs: repairs::read(),
        jobs: socket::running()?,
        ..inventory::node(&host, ssh)?
    })
}

pub fn ports(call: calls::Ports) -> Outcome<Vec<PortFacts>> {
    let host = Host::open()?;
    let mut ports = Vec::new();
    for (name, address) in &call.ports {
        ports.push(inventory::port(
            &host,
            name,
            *address,
            call.version,
            call.detail,
        )?);
    }
    Ok(ports)
}

pub fn software(calls::Software(asked): calls::Software) -> Outcome<Absent> {
    Ok(software::absent(asked))
}

pub fn counters(calls::Counters(ports): calls::Counters) -> Outcome<Counters> {
    Ok(inventory::counters(&Host::open()?, &ports)?)
}

pub fn firmware(calls::Firmware(cards): calls::Firmware) -> Outcome<Vec<Firmware>> {
    Ok(activity::wait_for(|| {
        cards.iter().map(|pci| card::firmware::facts(pci)).collect()
    }))
}

pub fn machine(_: calls::Machine) -> Outcome<Machine> {
    Ok(machine::read("/sys".as_ref()))
}

pub fn router(calls::Router(device, wanted): calls::Router) -> Outcome<RouterReport> {
    Ok(router::report(&device, &wanted)?)
}

pub fn diff(calls::Diff(wanted): calls::Diff) -> Outcome<Diff> {
    Ok(survey::diff(&wanted)?)
}

pub fn arp(calls::Arp(targets): calls::Arp) -> Outcome<Vec<bool>> {
    Ok(arp::call(&Host::open()?, &targets)?)
}

pub fn routes_in_force(call: calls::RoutesInForce) -> Outcome<Vec<RouteInForce>> {
    Ok(route::in_force(call.from, &call.to)?)
}

pub fn frame_counts(calls::FrameCounts(ports): calls::FrameCounts) -> Outcome<Vec<Option<u64>>> {
    let counts = ports.iter().map(|port| card::phy::frames_received(port));
    Ok(counts.collect())
}
