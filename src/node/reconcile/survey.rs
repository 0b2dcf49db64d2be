//! What a request would change on this node. Nothing here changes anything.

use std::io;

use sha2::{Digest, Sha256};

use super::take_over::System;
use super::{persist, store};
use crate::node::host::{Host, firewall, inventory, router};
use crate::plan::change::{Change, Diff, Live};
use crate::plan::diff::{self, Transition};
use crate::plan::request::{Configure, Reroute, Wanted};
use crate::plan::setting::{Item, Setting, Stage};
use crate::plan::state::{NodeState, Taken};
use crate::plan::{flows, goals};
use crate::store::state::state_text;

/// How the node stands, and how it gets from there to what is wanted.
pub struct Survey {
    pub previous: NodeState,
    pub next: Transition,
    pub live: Live,
    pub diff: Diff,
    /// What is out of other managers' files, and that the node has lost its record of.
    pub unrecorded_taken: Vec<Taken>,
}

impl Survey {
    pub fn of(host: &mut Host, wanted: &Wanted) -> io::Result<Self> {
        let mut previous = store::state(host)?;
        let basis = hex::encode(&Sha256::digest(state_text(&previous))[..8]);
        let (mut next, live) = compare(host, &previous, wanted)?;
        let changes = goals::changes(&next.goals, &live);
        let pending = goals::pending(&next.goals, &live);
        next.conflicts.extend(host.obstacles(&changes, &pending)?);
        let unrecorded_taken = unrecorded_taken(host, &previous, wanted);
        for fabric in next.state.fabrics_on_mut(wanted.ports()) {
            if fabric.persist {
                fabric.taken.extend(unrecorded_taken.iter().cloned());
            }
        }
        if let Wanted::Configure(request) = wanted
            && request.take_over
            && request.persist
        {
            let refusals = System::of(host).take(&mut previous, &mut next.state, &request.ports);
            next.conflicts.extend(refusals);
        }
        let taken_before = [previous.taken(), unrecorded_taken.clone()].concat();
        let is_apply = matches!(wanted, Wanted::Configure(_));
        let diff = Diff {
            changes,
            pending,
            files: persist::outdated(&next.state, is_apply),
            restart: is_apply && persist::service::needs_restart(&next.state),
            edits: System::of(host).shown(&taken_before, &next.state.taken())?,
            blocks: Vec::new(),
            record_outdated: next.state != previous,
            uncommitted: store::journal()?.is_some(),
            damaged: !store::damaged().is_empty(),
            unrecorded: next.unrecorded,
            unknown: next.unknown.clone(),
            conflicts: next.conflicts.clone(),
            not_applied: next.not_applied.clone(),
            basis,
        };
        Ok(Self {
            previous,
            next,
            live,
            diff,
            unrecorded_taken,
        })
    }
}

fn unrecorded_taken(host: &Host, state: &NodeState, wanted: &Wanted) -> Vec<Taken> {
    let mut fabrics = state.fabrics_on(wanted.ports());
    let has_whole_record = fabrics.any(|fabric| !fabric.originals_lost);
    if has_whole_record || !matches!(wanted, Wanted::Configure(_) | Wanted::Release(_)) {
        return Vec::new();
    }
    let recorded = state.taken();
    let mut taken = System::of(host).found_taken(wanted.ports());
    taken.retain(|taken| !recorded.contains(taken));
    taken
}

/// What applying `wanted` would do, and what the firewalls would still drop.
pub fn diff(wanted: &Wanted) -> io::Result<Diff> {
    let mut diff = Survey::of(&mut Host::open()?, wanted)?.diff;
    for block in firewall::blocks(&wanted.flows()) {
        let will_be_opened = block
            .opening()
            .is_some_and(|to| diff.changes.contains(&Change::Add { to }));
        if !will_be_opened {
            diff.blocks.push(block);
        }
    }
    Ok(diff)
}

/// What the node holds, and how it gets from there to `wanted`.
pub fn compare(
    host: &mut Host,
    state: &NodeState,
    wanted: &Wanted,
) -> io::Result<(Transition, Live)> {
    let wanted = completed(host, state, wanted.clone())?;
    let ports: Vec<&str> = wanted
        .ports()
        .iter()
        .map(|port| port.name.as_str())
        .collect();
    let live = host.observe(&diff::concerned(state, &wanted), &ports, |_| true)?;
    Ok((diff::transition(state, &wanted, &live), live))
}

/// Adds what only the node can know.
fn completed(host: &Host, state: &NodeState, mut wanted: Wanted) -> io::Result<Wanted> {
    match &mut wanted {
        Wanted::Configure(request) if request.open_firewall => add_openings(host, request)?,
        Wanted::Reroute(request) if request.restore => add_held_settings(state, request),
        _ => {}
    }
    for Setting { port, item } in wanted.settings_mut() {
        if let Item::Router(daemon) = item {
            daemon.bfd = daemon.bfd && router::without_bfd(port, &daemon.own_addresses()).is_none();
        }
    }
    Ok(wanted)
}

fn add_openings(host: &Host, request: &mut Configure) -> io::Result<()> {
    // The controller has refused a management port, but a port may have become one since.
    let management = inventory::with_default_route(host)?;
    let mut flows = flows::flows(&request.ports, &request.settings);
    flows.retain(|flow| !management.contains(&flow.port));
    request.settings.extend(firewall::openings(&flows)?);
    Ok(())
}

/// Adds what the fabric holds that carries traffic, in the slots that the request says nothing of.
fn add_held_settings(state: &NodeState, request: &mut Reroute) {
    let mut rest = Vec::new();
    for fabric in state.fabrics_on(&request.ports) {
        for held in fabric.settings() {
            let carries_traffic = held.stage() == Stage::Link || held.stage() >= Stage::NodeDevice;
            let slot = held.slot();
            if carries_traffic
                && !held.is_filter_for_card()
                && request.settings.iter().all(|new| new.slot() != slot)
            {
                rest.push(held.clone());
            }
        }
    }
    request.settings.extend(rest);
}
