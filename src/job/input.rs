//! Passes the controller's standard input on to a job's first rank.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{getpgrp, tcgetpgrp};
use tokio::sync::mpsc;

use super::logins::Logins;
use crate::node::protocol::job::PutInput;
use crate::node::protocol::keeper::InputPart;

const PART_BYTES: usize = 1 << 20;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// What to do when the login to the first node is lost.
#[derive(Clone, Copy, PartialEq)]
pub enum OnLoss {
    /// Whoever follows the job logs in again.
    Wait,
    Fail,
}

/// Whether standard input is the job's. A terminal is only while `run` is in its foreground. A job that is detached
/// gets only what is there already: a file, or a pipe that has something in it.
pub fn is_for_the_job(is_detached: bool) -> bool {
    let stdin = io::stdin();
    if stdin.is_terminal() {
        return !is_detached && tcgetpgrp(stdin.as_fd()) == Ok(getpgrp());
    }
    let mut watched = [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)];
    !is_detached || poll(&mut watched, PollTimeout::ZERO) == Ok(1)
}

/// Returns once the first node has all of the input, or that cannot be read any further.
pub async fn forward(logins: &Logins<'_>, on_loss: OnLoss) -> io::Result<()> {
    let (sender, mut parts) = mpsc::channel(1);
    // Not through `Stdin`, whose buffer is small. On a thread, as a read cannot be cancelled.
    let stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    std::thread::spawn(move || read_all(stdin, &sender));
    let mut offset = 0;
    while let Some(bytes) = parts.recv().await {
        let part = InputPart {
            offset,
            bytes: bytes?,
        };
        loop {
            let call = PutInput(logins.name().into(), part.clone());
            match logins.ask(logins.nodes[0], call).await {
                Ok(true) => break,
                Ok(false) => {}
                Err(_) if on_loss == OnLoss::Wait => tokio::time::sleep(RETRY_INTERVAL).await,
                Err(cause) => return Err(io::Error::other(cause)),
            }
        }
        offset += part.bytes.len() as u64;
    }
    Ok(())
}

fn read_all(mut stdin: File, parts: &mpsc::Sender<io::Result<Vec<u8>>>) {
    // Once `run` is put in the background, reading a terminal then fails, and does not suspend it.
    let _ = SigSet::from(Signal::SIGTTIN).thread_block();
    let mut buffer = vec![0; PART_BYTES];
    loop {
        let part = match stdin.read(&mut buffer) {
            Ok(length) => Ok(buffer[..length].to_vec()),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                let mut watched = [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)];
                let _ = poll(&mut watched, PollTimeout::NONE);
                continue;
            }
            // nohup leaves a standard input that cannot be read.
            Err(error) if error.raw_os_error() == Some(libc::EBADF) => Ok(Vec::new()),
            Err(error) => Err(error),
        };
        let is_last = !part.as_ref().is_ok_and(|bytes| !bytes.is_empty());
        if parts.blocking_send(part).is_err() || is_last {
            return;
        }
    }
}
