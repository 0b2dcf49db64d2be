//! The probes that run on a node: RDMA verbs, rdma_cm, TCP, and beacons that show the cabling.
//! Each end of a probe lives on a thread of its own, and holds nothing once that thread ends.

pub mod arp;
pub mod beacon;
mod clock;
mod collective;
mod cpu;
mod end;
mod error;
mod idle;
pub mod keepalive;
mod limit;
mod packet;
pub mod ports;
mod proof;
mod rdma;
mod sampler;
mod tcp;
pub mod tcp_info;
pub mod verbs;

use std::sync::atomic::AtomicBool;

use super::host::route;
use crate::plan::probe::spec::{
    MAX_BYTES, Measured, Method, PROOF_BYTES, ProbeFailure, Spec, Task, Work,
};
use end::DataChannel;
pub use end::ProbeEnd;
pub use error::ProbeError;
use error::{Result, unsuited};

pub fn open(spec: &Spec) -> Result<Box<dyn ProbeEnd>> {
    check_route(spec)?;
    let room = spec.bytes.clamp(PROOF_BYTES, MAX_BYTES);
    Ok(match spec.method {
        Method::Verbs(options) => Box::new(rdma::Probe::open(spec, options, room)?),
        Method::RdmaCm => Box::new(verbs::cm::Probe::open(spec)?),
        Method::Tcp => Box::new(tcp::Probe::open(spec, room)?),
    })
}

pub fn perform(ends: &mut [Box<dyn ProbeEnd>], task: &Task, stop: &AtomicBool) -> Result<Measured> {
    let mut channels: Vec<&mut dyn DataChannel> =
        ends.iter_mut().filter_map(|end| end.channel()).collect();
    // Proofs run several at a time, so they never spin.
    let may_poll = !matches!(task, Task::Lead(Work::Prove) | Task::Follow(Work::Prove));
    let cores: Vec<cpu::Core> = channels
        .iter_mut()
        .filter_map(|channel| channel.ready(may_poll))
        .collect();
    let _awake = if cores.is_empty() {
        None
    } else {
        idle::keep_shallow()
    };
    let sets_pace = match task {
        Task::Lead(Work::Stream { .. }) => true,
        // A receiver that polls has a card, which takes writes without it.
        Task::Follow(Work::Stream { .. }) => cores.is_empty(),
        _ => false,
    };
    if !sets_pace {
        return run_task(&mut channels, task, stop);
    }
    let starved_before = cpu::starved_nanoseconds();
    let meter = if channels.iter().any(|channel| channel.works_in_the_kernel()) {
        cpu::Meter::of_kernel()
    } else {
        cpu::Meter::of_thread()
    };
    let mut measured = run_task(&mut channels, task, stop)?;
    measured.busy_nanoseconds = meter.read().as_nanos() as u64;
    measured.starved_nanoseconds = cpu::starved_nanoseconds().saturating_sub(starved_before);
    Ok(measured)
}

fn run_task(
    channels: &mut [&mut dyn DataChannel],
    task: &Task,
    stop: &AtomicBool,
) -> Result<Measured> {
    match (task, channels) {
        (Task::Lead(work), [only]) => only.lead(*work, stop),
        (Task::Follow(work), [only]) => {
            only.follow(*work, stop)?;
            Ok(Measured::default())
        }
        (Task::Collective(script), all) => collective::run(all, script),
        _ => Err(unsuited()),
    }
}

/// A probe is tied to its port and could pass where a program, which follows the routes, would
/// not. So the routes must agree first. This also keeps probes off the management network.
fn check_route(spec: &Spec) -> Result<()> {
    let Spec {
        address: from,
        peer: to,
        port,
        or_ports,
        ..
    } = spec;
    let reason = match route::egress_port((*from).into(), (*to).into()) {
        Ok(egress) if egress == *port || or_ports.contains(&egress) => return Ok(()),
        Ok(egress) => format!("the route from {from} to {to} leaves by {egress}, not {port}"),
        Err(error) => format!("no route from {from} to {to}: {error}"),
    };
    Err(ProbeFailure::NoRoute.because(reason))
}
