//! The reconcile service: restores the node's fabrics at boot, and puts back whatever goes from them afterwards.
//! This file decides when to look; `restore` decides what to do.

mod restore;
mod targets;

use std::collections::VecDeque;
use std::io;
use std::os::unix::net::UnixDatagram;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use crate::node::host::Changes;
use restore::{Outcome, Service};

/// Changes come in bursts. A look waits for the end of one, but not for ever.
const CALM: Duration = Duration::from_millis(200);
const LONGEST_BURST: Duration = Duration::from_secs(2);
/// The kernel gives no notice of most sysctls, of a card's settings, or of a firewall's.
const POLL_INTERVAL: Duration = Duration::from_secs(10);
/// After a failure, such as an RDMA device that is not there yet. It doubles each time, up to `POLL_INTERVAL`.
const FIRST_RETRY: Duration = Duration::from_millis(500);
/// Past this many repairs in a minute, something is taking them back at once, and notices are no longer answered.
const REPAIRS_A_MINUTE: usize = 20;
/// The boot waits this long for a late port.
const LATEST_READY: Duration = Duration::from_secs(60);

/// Runs the service. Its hidden command is `keep`, which installed units name.
pub fn keep() -> io::Result<()> {
    let changes = Changes::listen()?;
    let (notices, inbox) = channel();
    std::thread::spawn(move || while notices.send(changes.next()).is_ok() {});
    std::thread::spawn(|| {
        std::thread::sleep(LATEST_READY);
        say_ready();
    });
    let mut service = Service::default();
    let mut pace = Pace::new();
    let mut is_ready = false;
    loop {
        let outcome = service.look()?;
        if !is_ready && outcome != Outcome::Failed && service.has_all_ports() {
            is_ready = true;
            say_ready();
        }
        if pace.is_contested(outcome, Instant::now()) {
            std::thread::sleep(POLL_INTERVAL);
        }
        wait(&inbox, pace.next_timeout(outcome), &mut service)?;
    }
}

/// How soon the service looks again.
struct Pace {
    /// When each look of the last minute that had work to do ended.
    repairs: VecDeque<Instant>,
    retry: Duration,
}

impl Pace {
    fn new() -> Self {
        Self {
            repairs: VecDeque::new(),
            retry: FIRST_RETRY,
        }
    }

    /// Counts this look, and says whether there have been too many repairs.
    fn is_contested(&mut self, outcome: Outcome, now: Instant) -> bool {
        self.repairs
            .retain(|at| now - *at < Duration::from_secs(60));
        if outcome != Outcome::Idle {
            self.repairs.push_back(now);
        }
        self.repairs.len() > REPAIRS_A_MINUTE
    }

    /// How long to wait for a notice after this look.
    fn next_timeout(&mut self, outcome: Outcome) -> Duration {
        let retry = self.retry;
        self.retry = FIRST_RETRY;
        match outcome {
            Outcome::Idle => POLL_INTERVAL,
            Outcome::Restored => CALM,
            Outcome::Failed => {
                self.retry = POLL_INTERVAL.min(2 * retry);
                retry
            }
        }
    }
}

/// Returns once a burst of notices is over, or none has come for so long.
fn wait(
    inbox: &Receiver<io::Result<Vec<u32>>>,
    mut timeout: Duration,
    service: &mut Service,
) -> io::Result<()> {
    let mut first: Option<Instant> = None;
    while first.is_none_or(|first| first.elapsed() < LONGEST_BURST) {
        match inbox.recv_timeout(timeout) {
            Ok(Ok(down)) => service.saw_down(down),
            // The socket's queue overflowed (netlink(7)), so any port may have bounced unseen.
            Ok(Err(lost)) if lost.raw_os_error() == Some(libc::ENOBUFS) => service.missed_notices(),
            // systemd starts the service again, and it then restores everything.
            Ok(Err(error)) => return Err(error),
            Err(RecvTimeoutError::Timeout) => break,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(io::Error::other("the kernel's notices stopped"));
            }
        }
        first.get_or_insert_with(Instant::now);
        timeout = CALM;
    }
    Ok(())
}

/// Lets the boot go on to whatever waits for the network, such as mounts over node addresses.
fn say_ready() {
    if let Some(systemd) = std::env::var_os("NOTIFY_SOCKET")
        && let Ok(socket) = UnixDatagram::unbound()
    {
        // If this is lost, systemd's own timeout ends the wait.
        let _ = socket.send_to(b"READY=1", systemd);
    }
}
