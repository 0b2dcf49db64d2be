//! What a keeper's threads share, and how it answers at its socket.

use std::collections::BTreeMap;
use std::io;
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use nix::sys::socket::{MsgFlags, send};
use tokio::sync::watch;

use super::folder::Folder;
use super::input::Input;
use super::log::Writer;
use crate::fabric::NodeId;
use crate::node::job::meter::Meter;
use crate::node::job::socket::{self, Ask};
use crate::node::mutex::locked;
use crate::node::probe::tcp_info;
use crate::node::protocol::job::Ending;
use crate::node::protocol::keeper::{Chunk, Live, Order};
use crate::store::job::End;

/// A link has missed two keepalives after this long.
const SILENT: Duration = Duration::from_secs(25);

pub struct Keeper {
    pub order: Order,
    /// The node has rebooted since the job was handed to it.
    pub is_resumed: bool,
    since: Instant,
    log: Mutex<Writer>,
    input: Input,
    /// Each connection that watches the log, with the first segment that it still has to read if it holds the job back.
    watchers: Mutex<BTreeMap<RawFd, Option<u64>>>,
    watchers_changed: Condvar,
    /// The connection of the keeper's own agent, while that has one.
    agent: Mutex<Option<UnixStream>>,
    agent_gone: Condvar,
    /// The links to the conductor and, on the first node, from the other keepers.
    links: Mutex<BTreeMap<NodeId, TcpStream>>,
    meter: Mutex<Option<Meter>>,
    live: Mutex<Live>,
    stop: watch::Sender<Option<Ending>>,
    end: Mutex<Option<End>>,
}

impl Keeper {
    pub(super) fn new(order: Order, is_resumed: bool, folder: &Folder) -> io::Result<Self> {
        let live = Live {
            id: order.record.id.clone(),
            record: Some(order.record.clone()),
            folder: folder.0.clone().into(),
            ..Live::default()
        };
        Ok(Self {
            order,
            is_resumed,
            since: Instant::now(),
            log: Mutex::new(Writer::open(&folder.0)?),
            input: Input::default(),
            watchers: Mutex::default(),
            watchers_changed: Condvar::new(),
            agent: Mutex::default(),
            agent_gone: Condvar::new(),
            links: Mutex::default(),
            meter: Mutex::default(),
            live: Mutex::new(live),
            stop: watch::Sender::new(None),
            end: Mutex::default(),
        })
    }

    /// How long the job has run, or has run since this node booted.
    pub fn seconds(&self) -> f64 {
        self.since.elapsed().as_secs_f64()
    }

    /// Puts a line of hopring's own in the log.
    pub fn note(&self, text: &str) {
        self.append(Chunk::note(text));
    }

    /// Changes what the conductor has to say of the job.
    pub fn update(&self, change: impl FnOnce(&mut Live)) {
        change(&mut locked(&self.live));
    }

    pub fn conclude(&self, end: End) {
        locked(&self.end).get_or_insert(end);
    }

    pub(super) fn end(&self) -> Option<End> {
        locked(&self.end).clone()
    }

    pub fn stop(&self) -> Option<Ending> {
        self.stop.borrow().clone()
    }

    pub async fn stopped(&self) -> Ending {
        let mut stop = self.stop.subscribe();
        let ending = stop.wait_for(Option::is_some).await;
        let ending = ending.expect("the sender is here").clone();
        ending.expect("it was waited for")
    }

    pub fn add_link(&self, node: NodeId, link: &TcpStream) -> io::Result<()> {
        locked(&self.links).insert(node, link.try_clone()?);
        Ok(())
    }

    pub fn close_link(&self, node: NodeId) {
        if let Some(link) = locked(&self.links).remove(&node) {
            let _ = link.shutdown(Shutdown::Both);
        }
    }

    /// Returns once all that the agent has sent is in the log.
    pub(super) fn await_output(&self) {
        let agent = locked(&self.agent);
        drop(self.agent_gone.wait_while(agent, |agent| agent.is_some()));
        *locked(&self.meter) = None;
        locked(&self.live).exit = None;
    }

    pub(super) fn flush_log(&self) {
        locked(&self.log).flush();
    }

    pub(super) fn answer(&self, caller: &UnixStream) -> io::Result<()> {
        match socket::receive(caller)? {
            Ask::State => socket::send(caller, &self.live()),
            Ask::Stop(ending) => {
                self.be_stopped(ending);
                // The caller learns of the keeper's end when this closes.
                socket::receive(caller)
            }
            Ask::Watch => {
                self.serve_watcher(caller);
                Ok(())
            }
            Ask::Keep(..) => {
                let refusal = format!("a job named {} is running there", self.order.record.name);
                socket::send(caller, &Err::<(), _>(refusal))
            }
            Ask::Serve => self.serve_agent(caller),
            Ask::Metered(meter) => {
                *locked(&self.meter) = Some(meter);
                Ok(())
            }
            Ask::Exited(exit) => {
                locked(&self.live).exit = Some(exit);
                Ok(())
            }
            Ask::Exit => socket::send(caller, &locked(&self.live).exit),
            Ask::Conclude(end) => {
                self.conclude(end);
                Ok(())
            }
            Ask::PutInput(part) => socket::send(caller, &self.input.put(part)),
            Ask::TakeInput => self.input.give_to(caller),
        }
    }

    fn live(&self) -> Live {
        let mut live = locked(&self.live).clone();
        live.awaits_input = self.input.is_awaited();
        let meter = locked(&self.meter).clone();
        live.traffic = meter.and_then(|meter| meter.read().ok());
        for (node, link) in &*locked(&self.links) {
            if tcp_info::silence(link.as_fd()) > Some(SILENT) {
                live.silent.push(*node);
            }
        }
        live
    }

    fn be_stopped(&self, ending: Ending) {
        let agent = locked(&self.agent);
        if self.stop().is_some() {
            return;
        }
        self.stop.send_replace(Some(ending.clone()));
        if let Some(agent) = &*agent {
            let _ = socket::send(agent, &ending);
        }
        let _watchers = locked(&self.watchers);
        self.watchers_changed.notify_all();
    }

    fn serve_agent(&self, agent: &UnixStream) -> io::Result<()> {
        let mut known = locked(&self.agent);
        socket::send(agent, &self.order.work)?;
        if let Some(ending) = self.stop() {
            socket::send(agent, &ending)?;
        }
        *known = Some(agent.try_clone()?);
        drop(known);
        while let Ok(chunk) = socket::receive(agent) {
            self.make_room(&chunk);
            self.append(chunk);
        }
        *locked(&self.agent) = None;
        self.agent_gone.notify_all();
        Ok(())
    }

    /// Holds the job back sooner than drop output that an attached `run` has still to print.
    fn make_room(&self, chunk: &Chunk) {
        let oldest = locked(&self.log).next_to_drop();
        if let Some(oldest) = oldest {
            self.await_readers_at(oldest + 1);
        }
        // On a full disk, what has been printed makes room for what has not.
        if !locked(&self.log).can_hold(chunk) && self.has_readers() {
            let begun = locked(&self.log).begin_segment();
            if let Some(segment) = begun {
                self.wake_watchers();
                self.await_readers_at(segment);
                if self.has_readers() && !self.is_interrupted() {
                    locked(&self.log).drop_before(segment);
                }
            }
        }
    }

    /// The user has stopped the job, and is not to wait for a reader.
    fn is_interrupted(&self) -> bool {
        matches!(self.stop(), Some(Ending::Interrupted(_)))
    }

    fn has_readers(&self) -> bool {
        locked(&self.watchers).values().any(Option::is_some)
    }

    fn await_readers_at(&self, segment: u64) {
        let watchers = locked(&self.watchers);
        drop(self.watchers_changed.wait_while(watchers, |watchers| {
            !self.is_interrupted() && watchers.values().flatten().any(|needed| *needed < segment)
        }));
    }

    fn append(&self, chunk: Chunk) {
        locked(&self.log).append(chunk);
        self.wake_watchers();
    }

    fn wake_watchers(&self) {
        for watcher in locked(&self.watchers).keys() {
            // One that has not read the last byte needs no other.
            let _ = send(*watcher, b".", MsgFlags::MSG_DONTWAIT);
        }
    }

    fn serve_watcher(&self, watcher: &UnixStream) {
        let key = watcher.as_raw_fd();
        locked(&self.watchers).insert(key, None);
        // The log may have grown since the watcher last read it.
        let _ = send(key, b".", MsgFlags::MSG_DONTWAIT);
        while let Ok(segment) = socket::receive(watcher) {
            locked(&self.watchers).insert(key, Some(segment));
            self.watchers_changed.notify_all();
        }
        locked(&self.watchers).remove(&key);
        self.watchers_changed.notify_all();
    }
}
