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

/// A pipe may be one that the controller has only inherited, and that stays idle for good.
const FIRST_PART_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Whoever follows the job logs in again if the first node is lost.
    Attached,
    Detached,
}

/// Whether standard input is the job's. A terminal is only while `run` stays in its foreground.
pub fn is_for_the_job(is_detached: bool) -> bool {
    let stdin = io::stdin();
    !stdin.is_terminal() || (!is_detached && tcgetpgrp(stdin.as_fd()) == Ok(getpgrp()))
}

/// Tells the first node that there is no more.
pub async fn end(logins: &Logins<'_>) -> io::Result<()> {
    put(logins, Mode::Detached, 0, Vec::new()).await
}

/// Returns once the first node has all of the input, or that cannot be read any further.
pub async fn forward(logins: &Logins<'_>, mode: Mode, say: &dyn Fn(&str)) -> io::Result<()> {
    let (sender, mut parts) = mpsc::channel(1);
    // Not through `Stdin`, whose buffer is small. On a thread, as a read cannot be cancelled.
    let stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    std::thread::spawn(move || read_all(stdin, &sender));
    let mut next = match mode {
        Mode::Attached => Ok(parts.recv().await),
        Mode::Detached => tokio::time::timeout(FIRST_PART_TIMEOUT, parts.recv()).await,
    };
    if next.is_err() {
        say("warning: nothing has come on standard input, so the job has none.");
        return end(logins).await;
    }
    let mut offset = 0;
    while let Ok(Some(bytes)) = next {
        let bytes = bytes?;
        let length = bytes.len() as u64;
        put(logins, mode, offset, bytes).await?;
        offset += length;
        next = Ok(parts.recv().await);
    }
    Ok(())
}

async fn put(logins: &Logins<'_>, mode: Mode, offset: u64, bytes: Vec<u8>) -> io::Result<()> {
    let part = InputPart { offset, bytes };
    loop {
        let call = PutInput(logins.name().into(), part.clone());
        match logins.ask(logins.nodes[0], call).await {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(_) if mode == Mode::Attached => tokio::time::sleep(RETRY_INTERVAL).await,
            Err(cause) => return Err(io::Error::other(cause)),
        }
    }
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
