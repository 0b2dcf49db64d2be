//! The RDMA probe, on a reliable-connected queue pair.
//!
//! The registered memory has two halves. The peer's sends and writes land in the first, and its
//! reads come from there; this end sends from the second, and reads into it. An empty message
//! opens and closes each piece of work.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::end::{DataChannel, ProbeEnd};
use super::error::{Result, during, failing_as, unsuited};
use super::limit::{Limit, Slowest};
use super::proof::{compare, pattern};
use super::sampler::Budget;
use super::verbs::{AddressVector, Done, Operation, QueuePair};
use super::{cpu, sampler};
use crate::node::host::{counters, rdma};
use crate::plan::probe::spec::{
    Completion, Endpoint, Length, Measured, PROOF_BYTES, ProbeFailure, Spec, Verbs, Work,
};
use crate::plan::probe::subject::Verb;

const PAGE: usize = 4096;
const RECEIVES_POSTED: usize = 8;
/// A stream keeps this much in flight, in at least 2 and at most 64 writes.
const WINDOW_BYTES: usize = 4 << 20;
/// A stream asks for this many completions for each window of writes. The rest keep the link busy while one is handled.
const BATCHES: usize = 4;
/// The last byte of a polled write counts from 1 up to below this, which means "done".
const LAST_WRITE: u8 = u8::MAX;

pub struct Probe {
    pair: QueuePair,
    vector: AddressVector,
    /// The size of each half.
    room: usize,
    /// Both ends poll, so a write can be noticed in memory, as perftest does it.
    spins: bool,
    slowest: Slowest,
    /// The processors near the card, if this end polls.
    near: Option<String>,
    port: rdma::Port,
    gentle: bool,
}

impl Probe {
    pub fn open(spec: &Spec, options: Verbs, room: usize) -> Result<Self> {
        let netdev = &spec.port;
        let Some(port) = rdma::port_of(netdev) else {
            return Err(ProbeFailure::NoRdmaDevice.because(format!("{netdev} has no RDMA device")));
        };
        let Some(gid_index) = port.gid_index(spec.address, options.version) else {
            let reason = format!(
                "{} has no RoCE {} GID for {}",
                port.device, options.version, spec.address
            );
            return Err(ProbeFailure::NoGid.because(reason));
        };
        let polled = match options.completion {
            Completion::Auto => !port.soft,
            Completion::Poll => true,
            Completion::Event => false,
        };
        let near = if polled { port.local_cpus() } else { None };
        // So that the memory is near the card too.
        let _core = near.as_deref().and_then(cpu::pin_near);
        let room = room.next_multiple_of(PAGE);
        let mut pair = QueuePair::open(&port, 2 * room, polled)?;
        for _ in 0..RECEIVES_POSTED {
            pair.receive(0..room)?;
        }
        let vector = AddressVector {
            gid_index: gid_index as u8,
            peer: spec.peer,
            traffic_class: options.traffic_class,
            service_level: options.service_level,
        };
        Ok(Self {
            pair,
            vector,
            room,
            spins: false,
            slowest: Slowest::SOFTWARE,
            near,
            port,
            gentle: spec.gentle,
        })
    }

    fn outgoing(&self, bytes: usize) -> Range<usize> {
        self.room..self.room + bytes
    }

    fn answer_limit(&self, bytes: usize) -> Limit<'static> {
        Limit::for_answer_at(self.slowest, bytes)
    }

    /// Waits for a message, and returns its length.
    #[inline]
    fn message(&mut self, limit: &Limit<'_>) -> Result<usize> {
        // Replaces the receive that is about to be used. Anything sent is in flight, so this costs no time.
        self.pair.receive(0..self.room)?;
        loop {
            if let Done::Received(length) = self.pair.wait(limit)? {
                return Ok(length);
            }
        }
    }

    #[inline(always)]
    fn post(&mut self, operation: Operation, bytes: usize) -> Result<()> {
        self.pair.post(operation, self.outgoing(bytes))
    }

    #[inline(always)]
    fn ping(&mut self, operation: Operation, bytes: usize) -> Result<()> {
        self.post(operation, bytes)?;
        self.message(&self.answer_limit(2 * bytes)).map(drop)
    }

    fn await_one(&mut self, bytes: usize) -> Result<()> {
        let limit = &self.answer_limit(bytes);
        while self.pair.wait(limit)? != Done::Awaited {}
        Ok(())
    }

    fn complete(&mut self, operation: Operation, bytes: usize) -> Result<()> {
        self.pair.post_awaited(operation, self.outgoing(bytes), 1)?;
        self.await_one(bytes)
    }

    #[inline(always)]
    fn write_marked(&mut self, bytes: usize, mark: u8) -> Result<()> {
        self.pair.memory().write(self.room + bytes - 1, &[mark]);
        self.post(Operation::WriteInOrder, bytes)
    }

    fn prove(&mut self) -> Result<()> {
        let sent = pattern();
        self.pair.memory().write(self.room, &sent);
        let written = self.complete(Operation::Write, PROOF_BYTES);
        failing_as(
            ProbeFailure::LargeFramesLost,
            "small messages pass, but a large write",
            written,
        )?;
        self.pair.memory().write(self.room, &[0; PROOF_BYTES]);
        let read = self.complete(Operation::Read, PROOF_BYTES);
        failing_as(
            ProbeFailure::LargeFramesLost,
            "writes pass, but a large read",
            read,
        )?;
        compare(&sent, &self.pair.memory().read::<PROOF_BYTES>(self.room))
    }

    fn time(
        &mut self,
        verb: Verb,
        bytes: usize,
        length: Length,
        is_warm: bool,
    ) -> Result<Vec<u64>> {
        let budget = if self.pair.info().polled {
            Budget::polling()
        } else {
            Budget::sleeping()
        };
        let budget = &budget.adjusted(length, is_warm);
        match verb {
            Verb::Send => sampler::sample(budget, || self.ping(Operation::Send, bytes)),
            Verb::Read => sampler::sample(budget, || self.complete(Operation::Read, bytes)),
            Verb::Write if !self.spins => {
                sampler::sample(budget, || self.ping(Operation::WriteAndNotify, bytes))
            }
            Verb::Write => self.time_polled_writes(budget, bytes),
            Verb::Tcp => Err(unsuited()),
        }
    }

    /// Each end notices the other's write by its last byte, which changes every time.
    fn time_polled_writes(&mut self, budget: &Budget, bytes: usize) -> Result<Vec<u64>> {
        let mut mark = 0;
        let samples = sampler::sample(budget, || {
            let old = mark;
            mark = if old == LAST_WRITE - 1 { 1 } else { old + 1 };
            self.write_marked(bytes, mark)?;
            self.pair
                .watch(bytes - 1, old, &self.answer_limit(2 * bytes))
                .map(drop)
        })?;
        self.write_marked(bytes, LAST_WRITE)?;
        // A follower that polls memory discards completions, so it must have stopped before the last message.
        self.message(&self.answer_limit(bytes))?;
        Ok(samples)
    }

    /// The follower's side of [`Self::time_polled_writes`].
    fn echo_polled_writes(&mut self, bytes: usize, limit: &Limit<'_>) -> Result<()> {
        let mut mark = self.pair.watch(bytes - 1, 0, limit)?;
        while mark != LAST_WRITE {
            self.write_marked(bytes, mark)?;
            mark = self.pair.watch(bytes - 1, mark, limit)?;
        }
        self.post(Operation::Send, 0)
    }

    fn stream(&mut self, bytes: usize, length: Duration, stop: &AtomicBool) -> Result<Measured> {
        let window = if self.gentle {
            2
        } else {
            (WINDOW_BYTES / bytes).clamp(2, 64)
        };
        let gaps_before = counters::sequence_errors(&self.port);
        let mut batches = VecDeque::with_capacity(window);
        let mut posted = 0;
        let mut done = 0;
        let mut goes_on = true;
        let start = Instant::now();
        loop {
            // The window opens as writes complete, so a slow link is not left with more than it can soon deliver.
            let open = window.min(2 + done);
            let batch = open.div_ceil(BATCHES);
            if goes_on && posted - done + batch <= open {
                self.pair
                    .post_awaited(Operation::Write, self.outgoing(bytes), batch)?;
                batches.push_back(batch);
                posted += batch;
            } else if let Some(oldest) = batches.pop_front() {
                self.await_one(window * bytes)?;
                done += oldest;
                goes_on = start.elapsed() < length && !stop.load(Ordering::Relaxed);
            } else {
                let nanoseconds = vec![start.elapsed().as_nanos() as u64];
                let gaps = counters::sequence_errors(&self.port).zip(gaps_before);
                return Ok(Measured {
                    nanoseconds,
                    resent: gaps.map(|(after, before)| after.saturating_sub(before)),
                    streamed: (done * bytes) as u64,
                    ..Measured::default()
                });
            }
        }
    }

    /// Checks that the work fits, and clears the byte that a polled write changes.
    fn prepare(&mut self, work: Work) -> Result<()> {
        let bytes = work.bytes();
        if !(1..=self.room).contains(&bytes) {
            return Err(unsuited());
        }
        self.pair.memory().write(bytes - 1, &[0]);
        Ok(())
    }
}

impl ProbeEnd for Probe {
    fn endpoint(&self) -> Endpoint {
        Endpoint::QueuePair(self.pair.info())
    }

    fn connect(&mut self, other: Endpoint, _: &AtomicBool) -> Result<()> {
        let Endpoint::QueuePair(other) = other else {
            return Err(unsuited());
        };
        self.spins = other.polled && self.pair.info().polled;
        self.slowest = if other.soft || self.pair.info().soft {
            Slowest::SOFTWARE
        } else {
            Slowest::CARD
        };
        self.pair.connect(&self.vector, other)
    }

    fn channel(&mut self) -> Option<&mut dyn DataChannel> {
        Some(self)
    }
}

impl DataChannel for Probe {
    fn ready(&mut self, may_poll: bool) -> Option<cpu::Core> {
        self.pair.allow_polling(may_poll);
        if may_poll {
            cpu::pin_near(self.near.as_deref()?)
        } else {
            None
        }
    }

    fn works_in_the_kernel(&self) -> bool {
        self.port.soft
    }

    fn lead(&mut self, work: Work, stop: &AtomicBool) -> Result<Measured> {
        self.prepare(work)?;
        during("a small message", self.ping(Operation::Send, 0))?;
        let measured = match work {
            Work::Prove => {
                self.prove()?;
                Measured::default()
            }
            Work::Time {
                verb,
                bytes,
                length,
                is_warm,
            } => Measured::timed(self.time(verb, bytes, length, is_warm)?),
            Work::Stream { bytes, millis } => {
                self.stream(bytes, Duration::from_millis(millis), stop)?
            }
            Work::Register { bytes } => {
                let samples =
                    sampler::sample(&Budget::sleeping(), || self.pair.register_briefly(bytes))?;
                Measured::timed(samples)
            }
        };
        self.post(Operation::Send, 0)?;
        Ok(Measured {
            polled: self.pair.info().polled,
            ..measured
        })
    }

    fn follow(&mut self, work: Work, stop: &AtomicBool) -> Result<()> {
        let limit = &Limit::lifetime(stop);
        self.message(limit)?;
        self.prepare(work)?;
        self.post(Operation::Send, 0)?;
        let writes = matches!(
            work,
            Work::Time {
                verb: Verb::Write,
                ..
            }
        );
        let bytes = work.bytes();
        if writes && self.spins {
            self.echo_polled_writes(bytes, limit)?;
        }
        let reply = if writes {
            Operation::WriteAndNotify
        } else {
            Operation::Send
        };
        while self.message(limit)? != 0 {
            self.post(reply, bytes)?;
        }
        Ok(())
    }

    fn send(&mut self, number: u64, bytes: usize) -> Result<()> {
        self.pair.memory().write(self.room, &number.to_be_bytes());
        self.post(Operation::Send, bytes.clamp(8, self.room))
    }

    fn receive(&mut self, bytes: usize) -> Result<u64> {
        self.message(&self.answer_limit(bytes))?;
        Ok(u64::from_be_bytes(self.pair.memory().read(0)))
    }
}
