//! The status, for a person.

use std::time::Duration;

use crate::job::traffic::JobTransport;
use crate::output::page::Block;
use crate::output::style::Tone;
use crate::output::table::{Cell, Table};
use crate::output::terminal;
use crate::status::look::{CableState, CableStatus, JobStatus, NodeState, NodeStatus, Status};
use crate::store::job::{self as stored, State};
use crate::units::{self, count, list};

/// So many of the jobs that have ended are shown. `--json` has them all.
const ENDED_SHOWN: usize = 5;
/// Less than this is keepalives.
const IDLE_BPS: f64 = 1e5;

pub fn show(status: &Status) -> String {
    let mut parts = vec![nodes(&status.nodes), cables(&status.cables)];
    parts.push(jobs(&status.jobs));
    let parts: Vec<String> = parts.iter().map(|part| terminal::blocks(part)).collect();
    parts.join("\n")
}

fn nodes(nodes: &[NodeStatus]) -> Vec<Block> {
    let mut table = Table::new(1, ["node", "state", "jobs"]);
    let mut notes = Vec::new();
    for node in nodes {
        let state = match node.state {
            NodeState::Up => Cell::new(Tone::Good, "up"),
            NodeState::SetAside => Cell::new(Tone::Warning, "set aside"),
            NodeState::NotConfigured => Cell::new(Tone::Bad, "not configured"),
            NodeState::Unreachable => Cell::new(Tone::Bad, "out of reach"),
        };
        let jobs = Cell::plain(list(&node.jobs, 3));
        table.row([Cell::plain(&node.name), state, jobs]);
        if let Some(cause) = &node.cause {
            notes.push(Block::Text(Tone::Bad, format!("{}: {cause}.", node.name)));
        }
    }
    notes.insert(0, Block::Table(table));
    notes
}

fn cables(cables: &[CableStatus]) -> Vec<Block> {
    let mut table = Table::new(2, ["cable from", "to", "link", "there", "back"]);
    for cable in cables {
        let link = match cable.state {
            CableState::Up if cable.avoided => Cell::new(Tone::Warning, "up, routed round"),
            CableState::Down if cable.avoided => Cell::new(Tone::Bad, "down, routed round"),
            CableState::Up => Cell::new(Tone::Good, "up"),
            CableState::Down => Cell::new(Tone::Bad, "down"),
            CableState::Unknown => Cell::new(Tone::Warning, "unknown"),
        };
        table.row([
            Cell::plain(&cable.from),
            Cell::plain(cable.to.as_deref().unwrap_or("the switch")),
            link,
            rate(cable.from_bps),
            rate(cable.to_bps),
        ]);
    }
    vec![Block::Table(table)]
}

fn rate(bps: Option<f64>) -> Cell {
    match bps {
        None => Cell::absent(),
        Some(bps) if bps < IDLE_BPS => Cell::new(Tone::Faint, "idle"),
        Some(bps) => Cell::plain(units::gbps(bps / 1e9)),
    }
}

fn jobs(jobs: &[JobStatus]) -> Vec<Block> {
    if jobs.is_empty() {
        return vec![Block::Text(Tone::Plain, "There are no jobs.".into())];
    }
    let running = jobs
        .iter()
        .filter(|job| job.state == State::Running)
        .count();
    let mut table = Table::new(1, ["job", "state", "nodes", "started", "transport"]);
    let mut notes = Vec::new();
    for job in jobs.iter().take(running + ENDED_SHOWN) {
        let transport = match job.transport {
            JobTransport::Rdma => "RDMA",
            JobTransport::Tcp => "TCP",
            JobTransport::Mixed => "mixed",
            JobTransport::Unknown => "unknown",
        };
        table.row([
            Cell::plain(&job.name),
            state(job),
            Cell::plain(list(&job.nodes, 4)),
            Cell::plain(ago(stored::now() - job.started)),
            Cell::plain(transport),
        ]);
        if let Some(why) = &job.waiting {
            notes.push(Block::Text(Tone::Warning, format!("{}: {why}.", job.name)));
        }
    }
    notes.insert(0, Block::Table(table));
    notes
}

fn state(job: &JobStatus) -> Cell {
    match job.state {
        State::Running if job.restarts > 0 => {
            let restarts = count(job.restarts as usize, "restart");
            Cell::new(Tone::Warning, format!("running, {restarts}"))
        }
        State::Running => Cell::new(Tone::Good, "running"),
        State::Exited if job.exit == Some(0) => Cell::plain("exited 0"),
        State::Exited => Cell::new(Tone::Bad, format!("exited {}", job.exit.unwrap_or(0))),
        State::Stopped => Cell::plain("stopped"),
        State::Lost => Cell::new(Tone::Bad, "lost"),
    }
}

/// In its largest unit alone.
fn ago(seconds: f64) -> String {
    let exact = humantime::format_duration(Duration::from_secs(seconds as u64)).to_string();
    format!("{} ago", exact.split(' ').next().unwrap_or_default())
}
