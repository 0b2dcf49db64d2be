//! Ties a running job to this process's streams and signals.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::conduct::Ending;
use super::launch::{self, Outcome};
use super::marked;
use super::prepare::Ready;
use crate::cluster::Cluster;
use crate::error::{Context, Result};
use crate::text::printable;

/// After an interruption, the last of the output has this long to be printed.
const PRINT_TIMEOUT: Duration = Duration::from_secs(1);

/// Whether a file or a pipe has bytes waiting on standard input.
pub fn has_input() -> bool {
    let stdin = io::stdin();
    let mut watched = [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)];
    if poll(&mut watched, PollTimeout::ZERO).is_err() || watched[0].all() != Some(true) {
        return false;
    }
    std::fs::metadata("/dev/stdin")
        .is_ok_and(|input| input.file_type().is_fifo() || input.len() > 0)
}

/// Launches the job, and returns once its output has been printed.
pub async fn run_attached(
    cluster: &Cluster,
    ready: &Ready,
    is_json: bool,
    say: impl Fn(&str),
) -> Result<Outcome> {
    let mut signals = Signals::listen().context("listening for signals")?;
    let (output, chunks) = launch::output_channel();
    let (done, printed) = oneshot::channel();
    let names: Vec<String> = cluster
        .nodes()
        .map(|node| printable(cluster.name(node)))
        .collect();
    // On a thread, so that a reader that stalls holds up neither the keepalives nor Ctrl-C.
    std::thread::spawn(move || done.send(marked::print(chunks, &names, is_json)));

    let mut outcome = launch::launch(cluster, ready, output, signals.next()).await;

    let allowed = match outcome.ending {
        Ending::Interrupted(_) => PRINT_TIMEOUT,
        _ => Duration::MAX,
    };
    let Ok(printed) = timeout(allowed, printed).await else {
        // The thread that is stuck holds the streams, so nothing more can be said.
        std::process::exit(128 + libc::SIGINT);
    };
    if let Ok(Err(error)) = printed
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        say(&format!(
            "error: the job's output could not be written: {error}"
        ));
        if let Ending::Finished = outcome.ending {
            outcome.ending = Ending::Interrupted(libc::SIGPIPE);
        }
    }
    Ok(outcome)
}

struct Signals {
    interrupt: Signal,
    terminate: Signal,
    /// Caught and ignored. Suspended, the controller would fall silent, and the nodes would end the job.
    _suspend: Signal,
}

impl Signals {
    fn listen() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            _suspend: signal(SignalKind::from_raw(libc::SIGTSTP))?,
        })
    }

    /// The number of the next signal that ends the job.
    async fn next(&mut self) -> i32 {
        tokio::select! {
            _ = self.interrupt.recv() => libc::SIGINT,
            _ = self.terminate.recv() => libc::SIGTERM,
        }
    }
}
