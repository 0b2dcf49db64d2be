//! One look by the service: what differs from the node's state, and how much of that it may put back.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::time::{Duration, Instant};

use super::targets::{Targets, is_missing};
use crate::node::host::{Host, inventory};
use crate::node::reconcile::store::{self, Lock, SERVICE_HOLDER};
use crate::node::reconcile::{engine, repairs, undo};
use crate::plan::change::{Goal, Live};
use crate::plan::goals;
use crate::plan::setting::{LOOPBACK, Setting, Stage};
use crate::plan::slot::Slot;
use crate::plan::state::{AppliedFabric, Entry, NodeState};

/// A manager that lets go of a port removes its address and sets it down, within this long of each other.
const LETTING_GO: Duration = Duration::from_secs(15);
/// Setting a card's QoS can bounce its link, and a DCBX peer may set it again at once. So it is tried only this often.
const CARD_TRIES: usize = 3;
const CARD_TRIES_WITHIN: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Idle,
    Restored,
    Failed,
}

#[derive(Default)]
pub struct Service {
    /// The index of each port when it was last restored.
    restored: BTreeMap<String, u32>,
    /// The indexes of the ports that have been down since.
    bounced: BTreeSet<u32>,
    /// When each port was last found without its address.
    cleared: HashMap<String, Instant>,
    /// What has been seen in place. To make anything else is no repair, but part of a boot.
    seen: HashMap<Slot, Setting>,
    /// The slots of the disruptive settings that have been tried lately on a port that was not fresh.
    tried: Vec<(Slot, Instant)>,
    has_all_ports: bool,
    /// What went wrong at the last look.
    failures: Vec<String>,
}

/// What one fabric needs.
struct Work {
    goals: Vec<Goal>,
    /// The settings among the goals that are not in place.
    missing: Vec<Setting>,
    /// The ports that the goals are about.
    ports: Vec<String>,
    /// One of those ports is new, or has been down.
    has_a_fresh_port: bool,
    is_needed: bool,
    /// See [`Targets::openings`].
    openings: Vec<Entry>,
}

impl Service {
    pub fn has_all_ports(&self) -> bool {
        self.has_all_ports
    }

    pub fn saw_down(&mut self, indexes: Vec<u32>) {
        self.bounced.extend(indexes);
    }

    pub fn missed_notices(&mut self) {
        self.bounced.extend(self.restored.values());
    }

    /// The lock is taken only once there is something to do, so that an idle service delays no command.
    pub fn look(&mut self) -> io::Result<Outcome> {
        let mut host = Host::open()?;
        let state = store::state(&host)?;
        let links = inventory::indexes(&host);
        let mut ports = state.fabrics.iter().flat_map(|fabric| &fabric.ports);
        self.has_all_ports = ports.all(|port| links.contains_key(&port.name));
        self.bounced
            .retain(|index| self.restored.values().any(|ours| ours == index));

        let has_change_to_undo =
            store::journal()?.is_some_and(|journal| journal.prepared.is_none());
        if !has_change_to_undo && self.is_idle(&mut host, &state) {
            self.failures.clear();
            return Ok(Outcome::Idle);
        }
        let failures = self.restore()?;
        for failure in &failures {
            if !self.failures.contains(failure) {
                tracing::warn!("{failure}");
            }
        }
        self.failures = failures;
        if self.failures.is_empty() {
            Ok(Outcome::Restored)
        } else {
            Ok(Outcome::Failed)
        }
    }

    /// A fabric that cannot be read is not idle: the restore reads it again, and reports why.
    fn is_idle(&mut self, host: &mut Host, state: &NodeState) -> bool {
        for fabric in state.fabrics.iter().filter(|fabric| fabric.persist) {
            match self.work(host, state, fabric) {
                Ok(work) if !work.is_needed => {}
                _ => return false,
            }
        }
        true
    }

    /// Returns what went wrong.
    fn restore(&mut self) -> io::Result<Vec<String>> {
        let lock = Lock::take(SERVICE_HOLDER).map_err(io::Error::other)?;
        let mut host = Host::open()?;
        let mut failures = Vec::new();
        if let Err(error) = undo::unprepared(&lock, &mut host) {
            failures.push(error.to_string());
        }
        let mut state = store::state(&host)?;
        for at in 0..state.fabrics.len() {
            if !state.fabrics[at].persist {
                continue;
            }
            match self.restore_fabric(&lock, &mut host, &mut state, at) {
                Ok(more) => failures.extend(more),
                Err(error) => failures.push(error.to_string()),
            }
        }
        Ok(failures)
    }

    /// Restores the fabric at this place in the state, and returns what went wrong.
    fn restore_fabric(
        &mut self,
        lock: &Lock,
        host: &mut Host,
        state: &mut NodeState,
        at: usize,
    ) -> io::Result<Vec<String>> {
        let work = self.work(host, state, &state.fabrics[at])?;
        let mut failures = Vec::new();
        if !work.is_needed {
            return Ok(failures);
        }
        let mut unrecorded = work.openings;
        unrecorded.retain(|opening| !state.fabrics[at].entries.contains(opening));
        if !unrecorded.is_empty() && store::journal()?.is_none() {
            state.fabrics[at].entries.extend(unrecorded);
            if let Err(error) = lock.write_state(state) {
                failures.push(error.to_string());
            }
        }
        if !work.has_a_fresh_port {
            self.count_disruptive_tries(&work.missing);
        }
        // First, so that no validation finds a setting back and no word of it.
        if let Err(error) = self.record_repairs(work.missing) {
            failures.push(error.to_string());
        }
        failures.extend(engine::enforce_most(host, &work.goals)?);
        for goal in &work.goals {
            if engine::lacks_device(goal) {
                failures.push(format!("{}: the port has no RDMA device", goal.setting()));
            }
        }
        // A reload has given the port a new index.
        for (name, (index, _)) in inventory::indexes(host) {
            if work.ports.contains(&name) {
                self.bounced.remove(&index);
                self.restored.insert(name, index);
            }
        }
        // Notes what is in place now, should it go again before the next look.
        self.work(host, state, &state.fabrics[at])?;
        Ok(failures)
    }

    fn count_disruptive_tries(&mut self, missing: &[Setting]) {
        for setting in missing {
            if matches!(
                setting.stage(),
                Stage::Devlink | Stage::Qos | Stage::FlowControl
            ) {
                self.tried.push((setting.slot(), Instant::now()));
            }
        }
    }

    /// Records those of the missing settings that have been in place before.
    fn record_repairs(&mut self, mut missing: Vec<Setting>) -> io::Result<()> {
        missing.retain(|setting| self.seen.get(&setting.slot()) == Some(setting));
        if missing.is_empty() {
            return Ok(());
        }
        self.seen.retain(|_, setting| !missing.contains(setting));
        repairs::add(&missing)
    }

    fn work(
        &mut self,
        host: &mut Host,
        state: &NodeState,
        fabric: &AppliedFabric,
    ) -> io::Result<Work> {
        let Targets {
            mut goals,
            live,
            openings,
        } = Targets::of(host, state, fabric)?;
        self.note_what_is_in_place(&goals, &live);

        let links = inventory::indexes(host);
        let mut ports = Vec::new();
        let mut has_a_fresh_port = false;
        for port in &fabric.ports {
            let Some(&(index, is_up)) = links.get(&port.name) else {
                continue;
            };
            let is_new = self.restored.get(&port.name) != Some(&index);
            // `ip link set down` leaves the address. That is someone's choice, and the port stays down.
            if is_up || is_new || self.was_just_cleared(&port.name) {
                ports.push(port.name.clone());
                has_a_fresh_port |= is_new || self.bounced.contains(&index);
            }
        }

        goals.retain(|goal| is_within_reach(goal, fabric, &ports));
        // A filter cannot pass frames to a port that is gone.
        goals.retain(|goal| match goal.setting().other_port() {
            Some(other) => links.contains_key(other) || !is_missing(goal, &live),
            None => true,
        });
        if !has_a_fresh_port {
            self.tried
                .retain(|(_, at)| at.elapsed() < CARD_TRIES_WITHIN);
            goals.retain(|goal| {
                !self.is_postponed(goal.setting()) && !self.is_contested(goal.setting())
            });
        }
        let missing = goals
            .iter()
            .filter(|goal| is_missing(goal, &live))
            .map(|goal| goal.setting().clone())
            .collect();
        let is_needed = has_a_fresh_port || !goals::changes(&goals, &live).is_empty();
        Ok(Work {
            goals,
            missing,
            ports,
            has_a_fresh_port,
            is_needed,
            openings,
        })
    }

    fn note_what_is_in_place(&mut self, goals: &[Goal], live: &Live) {
        for goal in goals {
            let setting = goal.setting();
            if !is_missing(goal, live) {
                self.seen.insert(setting.slot(), setting.clone());
            } else if setting.stage() == Stage::Address {
                self.cleared.insert(setting.port.clone(), Instant::now());
            }
        }
    }

    fn was_just_cleared(&self, port: &str) -> bool {
        self.cleared
            .get(port)
            .is_some_and(|at| at.elapsed() < LETTING_GO)
    }

    /// A reload would end every job on the card. It is repeated only while it fails at a boot.
    fn is_postponed(&self, setting: &Setting) -> bool {
        setting.stage() == Stage::Devlink && self.seen.contains_key(&setting.slot())
    }

    fn is_contested(&self, setting: &Setting) -> bool {
        let slot = setting.slot();
        self.tried
            .iter()
            .filter(|(tried, _)| *tried == slot)
            .count()
            >= CARD_TRIES
    }
}

/// Whether the goal is about one of `ports` or the node as a whole. A stray firewall rule goes whatever its port.
fn is_within_reach(goal: &Goal, fabric: &AppliedFabric, ports: &[String]) -> bool {
    if matches!(goal, Goal::Absent(setting) if setting.stage() == Stage::Firewall) {
        return true;
    }
    let port = &goal.setting().port;
    port == LOOPBACK || Some(port) == fabric.node_device() || ports.contains(port)
}
