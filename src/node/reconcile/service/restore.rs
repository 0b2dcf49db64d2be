//! One look by the service: what differs from the node's state, and how much of that it may put back.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::time::{Duration, Instant};

use crate::node::host::{Host, inventory};
use crate::node::reconcile::store::{self, Lock, SERVICE_HOLDER};
use crate::node::reconcile::{engine, repairs, survey, transaction};
use crate::plan::change::{Goal, Live};
use crate::plan::goals;
use crate::plan::setting::{LOOPBACK, Setting, Stage};
use crate::plan::slot::Slot;
use crate::plan::state::{AppliedFabric, Entry, NodeState, Wanted};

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
    /// What has been seen in place, by slot. To make anything else is no repair, but part of a boot.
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
    /// The settings among them that are not in place.
    missing: Vec<Setting>,
    /// The ports that it is about.
    ports: Vec<String>,
    /// One of them is new, or has been down.
    has_a_fresh_port: bool,
    is_needed: bool,
    /// The openings of the firewalls that run now, which may not be those that ran at the apply.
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
        let mut is_idle = |fabric| {
            self.work(&mut host, &state, fabric)
                .is_ok_and(|work| !work.is_needed)
        };
        let is_settled = store::journal()?.is_none_or(|journal| journal.prepared.is_some());
        if is_settled
            && state
                .fabrics
                .iter()
                .filter(|fabric| fabric.persist)
                .all(&mut is_idle)
        {
            self.failures.clear();
            return Ok(Outcome::Idle);
        }
        let failures = self.restore()?;
        for failure in failures
            .iter()
            .filter(|failure| !self.failures.contains(failure))
        {
            tracing::warn!("{failure}");
        }
        self.failures = failures;
        Ok(if self.failures.is_empty() {
            Outcome::Restored
        } else {
            Outcome::Failed
        })
    }

    /// Returns what went wrong.
    fn restore(&mut self) -> io::Result<Vec<String>> {
        let lock = Lock::take(SERVICE_HOLDER).map_err(io::Error::other)?;
        let mut host = Host::open()?;
        let mut failures = Vec::from_iter(
            transaction::undo(&lock, &mut host)
                .err()
                .map(|error| error.to_string()),
        );
        let mut state = store::state(&host)?;
        for at in 0..state.fabrics.len() {
            if state.fabrics[at].persist {
                let restored = self.restore_fabric(&lock, &mut host, &mut state, at);
                failures.extend(restored.unwrap_or_else(|error| vec![error.to_string()]));
            }
        }
        Ok(failures)
    }

    fn restore_fabric(
        &mut self,
        lock: &Lock,
        host: &mut Host,
        state: &mut NodeState,
        at: usize,
    ) -> io::Result<Vec<String>> {
        let work = self.work(host, state, &state.fabrics[at])?;
        if !work.is_needed {
            return Ok(Vec::new());
        }
        let mut failures = Vec::new();
        let entries = &mut state.fabrics[at].entries;
        let unrecorded = Vec::from_iter(
            work.openings
                .into_iter()
                .filter(|opening| !entries.contains(opening)),
        );
        if !unrecorded.is_empty() && store::journal()?.is_none() {
            entries.extend(unrecorded);
            failures.extend(lock.write_state(state).err().map(|error| error.to_string()));
        }
        if !work.has_a_fresh_port {
            let is_disruptive = |one: &&Setting| {
                matches!(
                    one.stage(),
                    Stage::Devlink | Stage::Qos | Stage::FlowControl
                )
            };
            self.tried.extend(
                work.missing
                    .iter()
                    .filter(is_disruptive)
                    .map(|one| (one.slot(), Instant::now())),
            );
        }
        // First, so that no validation finds a setting back and no word of it.
        let lost = Vec::from_iter(
            work.missing
                .into_iter()
                .filter(|one| self.seen.get(&one.slot()) == Some(one)),
        );
        if !lost.is_empty() {
            failures.extend(repairs::add(&lost).err().map(|error| error.to_string()));
            self.seen.retain(|_, setting| !lost.contains(setting));
        }
        failures.extend(engine::enforce_most(host, &work.goals)?);
        let waiting = work.goals.iter().filter(|goal| engine::lacks_device(goal));
        failures
            .extend(waiting.map(|goal| format!("{}: the port has no RDMA device", goal.setting())));
        // A reload has given the port a new index.
        for (name, (index, _)) in inventory::indexes(host)
            .into_iter()
            .filter(|(name, _)| work.ports.contains(name))
        {
            self.bounced.remove(&index);
            self.restored.insert(name, index);
        }
        // Notes what is in place now, should it go again before the next look.
        self.work(host, state, &state.fabrics[at])?;
        Ok(failures)
    }

    fn work(
        &mut self,
        host: &mut Host,
        state: &NodeState,
        fabric: &AppliedFabric,
    ) -> io::Result<Work> {
        let (mut goals, live, openings) = goals(host, state, fabric)?;
        let is_missing =
            |goal: &Goal| matches!(goal, Goal::Present(_)) && goals::change(goal, &live).is_some();
        for goal in &goals {
            let setting = goal.setting();
            if !is_missing(goal) {
                self.seen.insert(setting.slot(), setting.clone());
            } else if setting.stage() == Stage::Address {
                self.cleared.insert(setting.port.clone(), Instant::now());
            }
        }
        let links = inventory::indexes(host);
        let mut ports = Vec::new();
        let mut has_a_fresh_port = false;
        for (name, (index, up)) in fabric
            .ports
            .iter()
            .filter_map(|port| links.get_key_value(&port.name))
        {
            let is_new = self.restored.get(name) != Some(index);
            // `ip link set down` leaves the address. That is someone's choice, and the port stays down.
            if *up
                || is_new
                || self
                    .cleared
                    .get(name)
                    .is_some_and(|at| at.elapsed() < LETTING_GO)
            {
                ports.push(name.clone());
                has_a_fresh_port |= is_new || self.bounced.contains(index);
            }
        }
        let is_the_nodes = |port: &String| port == LOOPBACK || Some(port) == fabric.node_device();
        goals.retain(|goal| match goal {
            Goal::Absent(setting) if setting.stage() == Stage::Firewall => true,
            _ => is_the_nodes(&goal.setting().port) || ports.contains(&goal.setting().port),
        });
        // A filter cannot pass frames to a port that is gone.
        goals.retain(|goal| {
            goal.setting()
                .other_port()
                .is_none_or(|other| links.contains_key(other) || !is_missing(goal))
        });
        if !has_a_fresh_port {
            self.tried
                .retain(|(_, at)| at.elapsed() < CARD_TRIES_WITHIN);
            let is_contested = |setting: &Setting| {
                self.tried
                    .iter()
                    .filter(|(slot, _)| *slot == setting.slot())
                    .count()
                    >= CARD_TRIES
            };
            // A reload would end every job on the card. It is repeated only while it fails at a boot.
            let is_postponed = |setting: &Setting| {
                setting.stage() == Stage::Devlink && self.seen.contains_key(&setting.slot())
            };
            goals.retain(|goal| !is_postponed(goal.setting()) && !is_contested(goal.setting()));
        }
        let missing = goals
            .iter()
            .filter(|goal| is_missing(goal))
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
}

/// The fabric's goals, what the node holds, and the entries of the firewalls' openings.
/// Firmware keeps its own settings, and is never written without a controller.
fn goals(
    host: &mut Host,
    state: &NodeState,
    fabric: &AppliedFabric,
) -> io::Result<(Vec<Goal>, Live, Vec<Entry>)> {
    let mut fabric = fabric.clone();
    fabric.entries.retain(|entry| {
        entry.setting.stage() != Stage::Firmware && !fabric.declined.contains(&entry.setting)
    });
    let settings = fabric.entries.iter().map(|entry| entry.setting.clone());
    let wanted = Wanted {
        ports: fabric.ports.clone(),
        settings: settings
            .filter(|setting| setting.stage() != Stage::Firewall)
            .collect(),
        open_firewall: fabric.open_firewall,
        ..Wanted::default()
    };
    let others = state
        .fabrics
        .iter()
        .filter(|other| !other.shares_a_port(&wanted.ports))
        .cloned();
    let state = NodeState {
        fabrics: others.chain([fabric]).collect(),
        ..NodeState::default()
    };
    let (mut next, live) = survey::compare(host, &state, &wanted)?;
    // With RoCE enabled and no RDMA device, its driver is late or missing. Reloading would only take TCP down too.
    let is_enabled = |setting: &Setting| {
        setting.is_enable_roce()
            && live
                .get(&setting.slot())
                .is_some_and(|found| found.setting == *setting)
    };
    next.goals.retain(|goal| !is_enabled(goal.setting()));
    // A value that cannot be read yet, such as one of an RDMA device that is still to come, is tried all the same.
    let unread = wanted.settings.into_iter().filter(|setting| {
        setting.is_value()
            && !live.contains_key(&setting.slot())
            && !next.deferred.contains(setting)
    });
    let goals = next
        .goals
        .into_iter()
        .chain(unread.map(Goal::Present))
        .collect();
    let entries = next
        .state
        .fabrics
        .pop()
        .map(|own| own.entries)
        .unwrap_or_default();
    Ok((
        goals,
        live,
        entries
            .into_iter()
            .filter(|entry| entry.setting.stage() == Stage::Firewall)
            .collect(),
    ))
}
