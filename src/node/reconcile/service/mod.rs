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
const POLL: Duration = Duration::from_secs(10);
/// After a failure, such as an RDMA device that is not there yet. It doubles each time, up to `POLL`.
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
    let mut repaired: VecDeque<Instant> = VecDeque::new();
    let mut retry = FIRST_RETRY;
    let mut is_ready = false;
    loop {
        let outcome = service.look()?;
        if outcome != Outcome::Failed
            && service.has_all_ports()
            && !std::mem::replace(&mut is_ready, true)
        {
            say_ready();
        }
        repaired.retain(|at| at.elapsed() < Duration::from_secs(60));
        repaired.extend((outcome != Outcome::Idle).then(Instant::now));
        if repaired.len() > REPAIRS_A_MINUTE {
            std::thread::sleep(POLL);
        }
        let patience = match outcome {
            Outcome::Idle => POLL,
            Outcome::Restored => CALM,
            Outcome::Failed => retry,
        };
        retry = if outcome == Outcome::Failed {
            POLL.min(2 * retry)
        } else {
            FIRST_RETRY
        };
        wait(&inbox, patience, &mut service)?;
    }
}

/// Returns once a burst of notices is over, or none has come for so long.
fn wait(
    inbox: &Receiver<io::Result<Vec<u32>>>,
    mut patience: Duration,
    service: &mut Service,
) -> io::Result<()> {
    let mut first: Option<Instant> = None;
    while first.is_none_or(|first| first.elapsed() < LONGEST_BURST) {
        match inbox.recv_timeout(patience) {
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
        patience = CALM;
    }
    Ok(())
}

/// Lets the boot go on to whatever waits for the network, such as mounts over node addresses.
fn say_ready() {
    if let (Some(systemd), Ok(socket)) =
        (std::env::var_os("NOTIFY_SOCKET"), UnixDatagram::unbound())
    {
        // If this is lost, systemd's own timeout ends the wait.
        let _ = socket.send_to(b"READY=1", systemd);
    }
}
