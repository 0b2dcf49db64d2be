//! Ties a job to this process's streams and signals.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::OptionFuture;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::follow::{Follower, Output};
use super::logins::{Logins, Stopped};
use super::verdict::Records;
use super::{input, marked, verdict};
use crate::cluster::Cluster;
use crate::error::{Context, Error, Exit, Result};
use crate::fabric::FileName;
use crate::node::protocol::job::{Ending, Reading};
use crate::store::job::End;
use crate::text::printable;

/// How many chunks of output may wait for a slow reader.
const QUEUED_CHUNKS: usize = 16;
/// After an interruption, the last of the output has this long to be fetched, and then to be printed.
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_secs(2);

/// How a controller has stopped following a job.
pub enum Parting {
    Ended(End),
    /// The job goes on, and the controller is to exit with this status.
    Left(u8),
}

/// What ends the plain following of a job.
#[derive(Clone, Copy)]
enum Event {
    Ended,
    /// The job is to be stopped, as by this signal.
    Stop(i32),
    /// The job goes on, and the controller is to exit with this status.
    Leave(u8),
}

pub struct Console<'a> {
    /// Standard output is kept for the report, so all the job's output goes to standard error.
    pub is_json: bool,
    /// Shows the user one line.
    pub say: &'a dyn Fn(&str),
}

type Printed = oneshot::Receiver<io::Result<()>>;

impl Console<'_> {
    /// On a thread, so that a reader that stalls holds up neither the keepalives nor Ctrl-C.
    fn start_printing(&self, cluster: &Cluster) -> (Output, Printed) {
        let (output, chunks) = mpsc::channel(QUEUED_CHUNKS);
        let (done, printed) = oneshot::channel();
        let names: Vec<String> = cluster
            .nodes()
            .map(|node| printable(cluster.name(node)))
            .collect();
        let is_json = self.is_json;
        std::thread::spawn(move || done.send(marked::print(chunks, &names, is_json)));
        (output, printed)
    }

    /// Prints a job's log so far or, if it `is_to_follow`, until the job ends. Nothing that happens here ends the job.
    pub async fn show(&self, logins: &Logins<'_>, is_to_follow: bool) -> Result<Parting> {
        let (output, printed) = self.start_printing(logins.cluster);
        let follower = Follower::new(logins, output.clone(), self.say);
        let showing = async {
            let cursors = follower.catch_up(is_to_follow).await;
            if is_to_follow {
                follower.follow(cursors, Reading::Following).await;
            }
        };
        tokio::select! {
            () = showing => {}
            () = output.closed() => {}
        }
        let parting = if is_to_follow {
            let end = verdict::of_records(logins.record, &follower.records());
            Parting::Ended(unless_output_is_lost(end, follower.has_gaps()))
        } else if follower.has_gaps() {
            Parting::Left(Exit::CouldNotRun as u8)
        } else {
            Parting::Left(Exit::Done as u8)
        };
        drop((follower, output));
        match printed.await {
            Ok(Err(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
                Ok(Parting::Left(128 + libc::SIGPIPE as u8))
            }
            Ok(Err(error)) => Err(error).context("writing the job's output"),
            _ => Ok(parting),
        }
    }

    /// Follows a job that has just been started, gives it the standard input if it `has_input`, and ends it on Ctrl-C.
    pub async fn attach(
        &self,
        logins: &Logins<'_>,
        signals: &mut Signals,
        has_input: bool,
    ) -> Parting {
        let (output, printed) = self.start_printing(logins.cluster);
        let mut printed = pin!(printed);
        let follower = Follower::new(logins, output, self.say);
        let mut following = Box::pin(follower.follow(follower.at_start(), Reading::HoldingBack));
        let event = tokio::select! {
            () = &mut following => Event::Ended,
            () = self.forward_input(logins, has_input) => unreachable!("it never returns"),
            signal = signals.next() => match signal {
                libc::SIGINT => Event::Stop(signal),
                _ => Event::Leave(128 + signal as u8),
            },
            failure = &mut printed => self.after_printing(failure.unwrap_or(Ok(()))),
        };
        let mut records = Records::new();
        match event {
            Event::Ended => {}
            Event::Stop(signal) => {
                let ending = Ending::Interrupted(signal);
                let stopping = logins.stop(&ending);
                let answers = stop_while_following(stopping, following.as_mut(), signals).await;
                records = self.confirmed(logins, answers);
                if records.is_empty() {
                    return self.unstopped(logins);
                }
            }
            Event::Leave(status) => {
                // Nobody will type any more.
                if has_input && io::stdin().is_terminal() {
                    let _ = timeout(LAST_OUTPUT_TIMEOUT, input::end(logins)).await;
                }
                return Parting::Left(status);
            }
        }
        drop(following);
        records.extend(follower.records());
        let mut is_lost = follower.has_gaps();
        drop(follower);

        let end = verdict::of_records(logins.record, &records);
        let failure = match event {
            Event::Stop(libc::SIGPIPE) => return Parting::Ended(end),
            // A thread that is stuck holds the streams, so nothing more can be said.
            Event::Stop(_) => timeout(LAST_OUTPUT_TIMEOUT, printed)
                .await
                .unwrap_or_else(|_| std::process::exit(end.status.into())),
            _ => tokio::select! {
                failure = printed => failure,
                signal = signals.next() => std::process::exit(128 + signal),
            },
        };
        if let Ok(Err(error)) = failure {
            is_lost |= self.is_unwritten(&error);
        }
        Parting::Ended(unless_output_is_lost(end, is_lost))
    }

    async fn forward_input(&self, logins: &Logins<'_>, has_input: bool) {
        let is_typed = io::stdin().is_terminal();
        if has_input
            && let Err(error) = input::forward(logins, input::Mode::Attached, self.say).await
            && !is_typed
        {
            (self.say)(&format!(
                "warning: standard input cannot be read, so the job gets no more of it: {error}."
            ));
        }
        std::future::pending().await
    }

    /// A reader that has had enough, as `head` has, ends the job. A connection or a terminal that has gone must not.
    /// That leaves neither standard error nor a terminal.
    fn after_printing(&self, printed: io::Result<()>) -> Event {
        if printed.is_err_and(|error| self.is_unwritten(&error)) {
            return Event::Leave(Exit::CouldNotRun as u8);
        }
        let stderr = io::stderr();
        let mut watched = [PollFd::new(stderr.as_fd(), PollFlags::empty())];
        let is_stderr_gone = poll(&mut watched, PollTimeout::ZERO) != Ok(0);
        if is_stderr_gone && std::fs::File::open("/dev/tty").is_err() {
            return Event::Leave(128 + libc::SIGHUP as u8);
        }
        Event::Stop(libc::SIGPIPE)
    }

    /// Whether output that was wanted could not be written. If so, the user is told.
    fn is_unwritten(&self, error: &io::Error) -> bool {
        if error.kind() == io::ErrorKind::BrokenPipe {
            return false;
        }
        (self.say)(&format!(
            "error: the job's output could not be written: {error}."
        ));
        true
    }

    /// The records of the nodes on which the job has been stopped.
    pub fn confirmed(&self, logins: &Logins, answers: Stopped) -> Records {
        let mut records = Records::new();
        for (node, answer) in answers {
            match answer {
                Ok(record) => drop(records.insert(logins.cluster.name(node).into(), record)),
                Err(cause) => (self.say)(&format!(
                    "warning: {} did not confirm the job's end: {cause}.",
                    logins.cluster.name(node)
                )),
            }
        }
        records
    }

    /// Leaves a job whose end no node has confirmed.
    pub fn unstopped(&self, logins: &Logins) -> Parting {
        (self.say)(&format!(
            "error: {}",
            goes_on(&logins.cluster.topology.file, logins.name())
        ));
        Parting::Left(Exit::CouldNotRun as u8)
    }
}

pub fn goes_on(file: &FileName, name: &str) -> Error {
    Error::could_not_run(format!(
        "no node could be told, so the job goes on. Once one can be reached, run hopring stop {file} {name}."
    ))
}

/// A success whose output did not all reach the user is none for whoever reads that output.
fn unless_output_is_lost(mut end: End, is_lost: bool) -> End {
    if is_lost && end.status == Exit::Done as u8 {
        end.status = Exit::CouldNotRun as u8;
    }
    end
}

/// The job's last words are still fetched while it is being stopped, and for a moment after. A second Ctrl-C exits at once.
async fn stop_while_following(
    stopping: impl Future<Output = Stopped>,
    following: impl Future<Output = ()>,
    signals: &mut Signals,
) -> Stopped {
    let mut stopping = pin!(stopping);
    let mut following = pin!(following);
    let mut is_all_fetched = false;
    let answers = loop {
        tokio::select! {
            answers = &mut stopping => break answers,
            () = &mut following, if !is_all_fetched => is_all_fetched = true,
            signal = signals.next() => std::process::exit(128 + signal),
        }
    };
    if !is_all_fetched {
        let _ = timeout(LAST_OUTPUT_TIMEOUT, following).await;
    }
    answers
}

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    /// `None` where it is ignored, as under nohup.
    hangup: Option<Signal>,
}

impl Signals {
    pub fn listen() -> Result<Self> {
        let doing = "listening for signals";
        let mut hangup = None;
        if !is_ignored(libc::SIGHUP) {
            hangup = Some(signal(SignalKind::hangup()).context(doing)?);
        }
        Ok(Self {
            hangup,
            interrupt: signal(SignalKind::interrupt()).context(doing)?,
            terminate: signal(SignalKind::terminate()).context(doing)?,
        })
    }

    /// The number of the next.
    pub async fn next(&mut self) -> i32 {
        tokio::select! {
            _ = self.interrupt.recv() => libc::SIGINT,
            _ = self.terminate.recv() => libc::SIGTERM,
            Some(_) = OptionFuture::from(self.hangup.as_mut().map(Signal::recv)) => libc::SIGHUP,
        }
    }
}

fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (signal - 1)) != 0)
}
