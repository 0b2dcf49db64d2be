//! Reads a job's logs from all its nodes, and waits for its end.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep};

use super::logins::Logins;
use super::verdict::{self, Records};
use crate::fabric::NodeId;
use crate::node::protocol::job::{Ending, Jobs, ReadLog, Reading};
use crate::node::protocol::keeper::{Chunk, Exit, LogPart, Position};
use crate::ssh::remote::{Answer, NodeError};
use crate::store::job::JobRecord;

const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// A job that restarts is no longer followed on a node that answers, and has had no keeper for this long.
const BOOT_TIMEOUT: Duration = Duration::from_secs(120);

pub type Output = Sender<(NodeId, Chunk)>;

pub struct Follower<'a> {
    logins: &'a Logins<'a>,
    output: Output,
    say: &'a dyn Fn(&str),
    /// The record of each node on which the job is over.
    records: RefCell<Records>,
    exits: RefCell<BTreeMap<NodeId, Exit>>,
    /// Some node's output could not all be read.
    has_gaps: Cell<bool>,
}

/// How far one node's log has been read.
pub struct Cursor {
    node: NodeId,
    position: Position,
}

/// A log that is being read up to the present.
struct Backlog {
    cursor: Cursor,
    chunks: VecDeque<Chunk>,
    /// The node's time when it was first asked.
    present: Option<u64>,
    is_read: bool,
}

impl<'a> Follower<'a> {
    pub fn new(logins: &'a Logins<'a>, output: Output, say: &'a dyn Fn(&str)) -> Self {
        Self {
            logins,
            output,
            say,
            records: RefCell::default(),
            exits: RefCell::default(),
            has_gaps: Cell::new(false),
        }
    }

    pub fn at_start(&self) -> Vec<Cursor> {
        let position = Position::default();
        let nodes = self.logins.nodes.iter();
        nodes.map(|&node| Cursor { node, position }).collect()
    }

    pub fn records(&self) -> Records {
        self.records.borrow().clone()
    }

    pub fn has_gaps(&self) -> bool {
        self.has_gaps.get()
    }

    async fn read(&self, cursor: &mut Cursor, reading: Reading) -> Answer<LogPart> {
        let call = ReadLog {
            job: self.logins.job_on(cursor.node),
            position: cursor.position,
            reading,
        };
        let part = self.logins.ask(cursor.node, call).await?;
        cursor.position = part.next;
        Ok(part)
    }

    fn give_up(&self, node: NodeId, cause: &NodeError) {
        self.has_gaps.set(true);
        let name = self.logins.cluster.name(node);
        (self.say)(&format!(
            "warning: the output on {name} could not all be read: {cause}."
        ));
    }

    /// Passes on what the job has printed so far, in the order of the nodes' clocks. A node that fails is left for
    /// [`Self::follow`] if that `is_to_follow`.
    pub async fn catch_up(&self, is_to_follow: bool) -> Vec<Cursor> {
        let mut logs = Vec::new();
        for cursor in self.at_start() {
            logs.push(Backlog {
                cursor,
                chunks: VecDeque::new(),
                present: None,
                is_read: false,
            });
        }
        loop {
            let empty = logs.iter_mut().filter(|log| log.needs_more());
            join_all(empty.map(|log| self.refill(log, is_to_follow))).await;
            while !logs.iter().any(Backlog::needs_more) {
                let waiting = logs.iter_mut().filter(|log| !log.chunks.is_empty());
                let Some(first) = waiting.min_by_key(|log| log.chunks[0].micros) else {
                    return logs.into_iter().map(|log| log.cursor).collect();
                };
                let chunk = first.chunks.pop_front().expect("it is not empty");
                let _ = self.output.send((first.cursor.node, chunk)).await;
            }
        }
    }

    async fn refill(&self, log: &mut Backlog, is_to_follow: bool) {
        log.is_read = true;
        match self.read(&mut log.cursor, Reading::SoFar).await {
            Ok(part) => {
                let present = *log.present.get_or_insert(part.micros);
                log.is_read = part.chunks.last().is_none_or(|last| last.micros > present);
                log.chunks = part.chunks.into();
            }
            Err(_) if is_to_follow => {}
            Err(cause) => self.give_up(log.cursor.node, &cause),
        }
    }

    /// Passes output on as it comes, and returns once the job is over on every node that can be reached.
    pub async fn follow(&self, cursors: Vec<Cursor>, reading: Reading) {
        let following = cursors.into_iter();
        join_all(following.map(|cursor| self.follow_node(cursor, reading))).await;
    }

    async fn follow_node(&self, mut cursor: Cursor, reading: Reading) {
        let node = cursor.node;
        let mut last_kept = Instant::now();
        loop {
            let part = match self.read(&mut cursor, reading).await {
                Ok(part) => part,
                Err(cause) if self.regain(node, &cause).await => {
                    last_kept = Instant::now();
                    continue;
                }
                Err(cause) => return self.give_up(node, &cause),
            };
            for chunk in part.chunks {
                let _ = self.output.send((node, chunk)).await;
            }
            if let Some(exit) = part.exit {
                self.note_exit(node, exit).await;
            }
            let Some(record) = part.last else {
                last_kept = Instant::now();
                continue;
            };
            if record.end.is_some() {
                return self.keep(node, record);
            }
            if !record.restart {
                // Its keeper was killed, and may have left processes.
                if self.logins.stop_on(node, &lost(node)).await.is_ok() {
                    self.keep(node, record);
                }
                return;
            }
            if self.is_over() || last_kept.elapsed() > BOOT_TIMEOUT {
                return;
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    fn keep(&self, node: NodeId, record: JobRecord) {
        let name = self.logins.cluster.name(node);
        self.records.borrow_mut().insert(name.into(), record);
    }

    /// Ends a job that is over by its nodes' own word, and whose conductor has not ended it for some seconds.
    async fn note_exit(&self, node: NodeId, exit: Exit) {
        self.exits.borrow_mut().insert(node, exit);
        let ending = verdict::ending_of(self.logins.record, &self.exits.borrow());
        if let Some(ending) = ending {
            self.logins.stop(&ending).await;
        }
    }

    fn is_over(&self) -> bool {
        self.records
            .borrow()
            .values()
            .any(|record| record.end.is_some())
    }

    /// Logs in again, for as long as the job runs. Returns whether that has worked.
    async fn regain(&self, node: NodeId, cause: &NodeError) -> bool {
        if !matches!(cause, NodeError::Unreachable(_) | NodeError::Silent(_)) {
            return false;
        }
        let name = self.logins.cluster.name(node);
        let mut has_said = false;
        loop {
            let is_last_try = self.is_over();
            match self.logins.renew(node).await {
                Ok(()) => return true,
                Err(_) if is_last_try => return false,
                Err(_) if has_said => {}
                Err(cause) => {
                    has_said = true;
                    (self.say)(&format!(
                        "warning: {name} is out of reach from here, and is being tried again: {cause}."
                    ));
                }
            }
            if !self.logins.record.restart && self.is_silent_on_the_fabric(node).await {
                self.logins.stop(&lost(node)).await;
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    /// The keepers wait long for a silent node, as only a cable may be at fault. If ssh has lost it too, it is down.
    async fn is_silent_on_the_fabric(&self, node: NodeId) -> bool {
        let Some(&witness) = self.logins.nodes.iter().find(|other| **other != node) else {
            return false;
        };
        let name = self.logins.cluster.name(witness);
        let jobs = self.logins.ask(witness, Jobs(name.into())).await;
        let mut running = jobs.into_iter().flatten().filter_map(|job| job.live);
        running.any(|live| live.id == self.logins.record.id && live.silent.contains(&node))
    }
}

impl Backlog {
    fn needs_more(&self) -> bool {
        self.chunks.is_empty() && !self.is_read
    }
}

fn lost(node: NodeId) -> Ending {
    Ending::Lost {
        node,
        cause: "it answers neither over ssh nor over the fabric".into(),
    }
}
