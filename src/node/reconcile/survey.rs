//! What a request would change on this node. Nothing here changes anything.

use std::io;

use sha2::{Digest, Sha256};

use super::take_over::System;
use super::{persist, store};
use crate::node::host::{Host, firewall, inventory, router};
use crate::plan::change::{Change, Diff, Live};
use crate::plan::diff::{self, Transition};
use crate::plan::goals;
use crate::plan::setting::{Item, Setting, Stage};
use crate::plan::state::{NodeState, Wanted};
use crate::store::state::state_text;

/// How the node stands, and how it gets from there to what is wanted.
pub struct Survey {
    pub previous: NodeState,
    pub next: Transition,
    pub live: Live,
    pub diff: Diff,
}

/// What the node holds, and how it gets from there to `wanted`.
pub fn compare(
    host: &mut Host,
    state: &NodeState,
    wanted: &Wanted,
) -> io::Result<(Transition, Live)> {
    let wanted = completed(host, state, wanted.clone())?;
    let live = host.observe(
        &diff::concerned(state, &wanted),
        &wanted.port_names(),
        |_| true,
    )?;
    Ok((diff::transition(state, &wanted, &live), live))
}

/// Adds what only the node can know.
fn completed(host: &Host, state: &NodeState, mut wanted: Wanted) -> io::Result<Wanted> {
    if wanted.open_firewall && !wanted.amend {
        // The controller has refused a management port, but a port may have become one since.
        let management = inventory::with_default_route(host)?;
        let mut flows = wanted.flows();
        flows.retain(|flow| !management.contains(&flow.port));
        wanted.settings.extend(firewall::openings(&flows)?);
    }
    if wanted.restore {
        let held = state
            .fabrics
            .iter()
            .filter(|fabric| fabric.shares_a_port(&wanted.ports));
        let is_needed = |setting: &&Setting| {
            let carries_traffic =
                setting.stage() == Stage::Link || setting.stage() >= Stage::NodeDevice;
            carries_traffic
                && !setting.is_offload_copy()
                && !wanted
                    .settings
                    .iter()
                    .any(|new| new.slot() == setting.slot())
        };
        let rest = held
            .flat_map(|fabric| &fabric.entries)
            .map(|entry| &entry.setting)
            .filter(is_needed);
        wanted.settings.extend(Vec::from_iter(rest.cloned()));
    }
    for Setting { port, item } in &mut wanted.settings {
        if let Item::Router(daemon) = item {
            daemon.bfd = daemon.bfd && router::without_bfd(port, &daemon.own_addresses()).is_none();
        }
    }
    Ok(wanted)
}

impl Survey {
    pub fn of(host: &mut Host, wanted: &Wanted) -> io::Result<Self> {
        let mut previous = store::state(host)?;
        let basis = hex::encode(&Sha256::digest(state_text(&previous))[..8]);
        let (mut next, live) = compare(host, &previous, wanted)?;
        let changes = goals::changes(&next.goals, &live);
        let pending = goals::pending(&next.goals, &live);
        next.conflicts.extend(host.obstacles(&changes, &pending)?);
        if wanted.take_over && wanted.persist {
            next.conflicts.extend(System::of(host).take(
                &mut previous,
                &mut next.state,
                &wanted.ports,
            ));
        }
        let diff = Diff {
            changes,
            pending,
            files: persist::outdated(&next.state),
            restart: !wanted.amend && persist::needs_restart(&next.state),
            edits: System::of(host).shown(&previous.taken(), &next.state.taken())?,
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
        })
    }
}

/// What applying `wanted` would do, and what the firewalls would still drop.
pub fn diff(wanted: &Wanted) -> io::Result<Diff> {
    let mut diff = Survey::of(&mut Host::open()?, wanted)?.diff;
    diff.blocks = firewall::blocks(&wanted.flows());
    diff.blocks.retain(|block| {
        block
            .opening()
            .is_none_or(|to| !diff.changes.contains(&Change::Add { to }))
    });
    Ok(diff)
}
