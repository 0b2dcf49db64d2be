//! Brings ssh's questions to the controller. ssh runs hopring as its `SSH_ASKPASS`, and that helper passes the
//! question over a socket and prints the answer.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, SocketAddr};
use std::process::ExitCode;

use nix::sys::signal::{Signal, killpg};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::{Pid, geteuid, getpgrp, getppid, getsid};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::process::Command;

/// Holds the socket's abstract name, and makes hopring the helper.
const SOCKET: &str = "HOPRING_ASKPASS";
const MAX_QUESTION_BYTES: u64 = 16 << 10;

#[derive(Serialize, Deserialize)]
pub struct Question {
    pub text: String,
    /// `SSH_ASKPASS_PROMPT`: `confirm` for a yes or a no, and `none` for a notice.
    pub hint: Option<String>,
    /// The process that asks: the node's own ssh, or one that it started for a jump host.
    pub asker: i32,
}

pub struct Listener(UnixListener);

/// A helper that waits for its answer.
pub struct Helper(UnixStream);

impl Listener {
    /// Has the ssh that `command` starts ask here. That ssh leads a session of its own.
    pub fn attach(command: &mut Command) -> io::Result<Self> {
        let name = format!("hopring-askpass-{:032x}", fastrand::u128(..));
        let listener = net::UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        command
            .env(SOCKET, name)
            .env("SSH_ASKPASS", format!("/proc/{}/exe", std::process::id()));
        command.env("SSH_ASKPASS_REQUIRE", "force");
        // Before OpenSSH 8.4, the helper is used only with DISPLAY set and no controlling terminal.
        command.env(
            "DISPLAY",
            std::env::var_os("DISPLAY").unwrap_or("none".into()),
        );
        #[allow(unsafe_code)]
        // SAFETY: setsid is async-signal-safe, and nothing is allocated.
        unsafe {
            command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?));
        }
        UnixListener::from_std(listener).map(Self)
    }

    /// The next question from the session that `ssh` leads. Anyone may connect to an abstract socket, so others are dropped.
    pub async fn next(&self, ssh: Pid) -> io::Result<(Question, Helper)> {
        loop {
            let (mut stream, _) = self.0.accept().await?;
            let peer = stream.peer_cred()?;
            let session = peer
                .pid()
                .and_then(|pid| getsid(Some(Pid::from_raw(pid))).ok());
            if peer.uid() != geteuid().as_raw() || session != Some(ssh) {
                continue;
            }
            let mut message = Vec::new();
            (&mut stream)
                .take(MAX_QUESTION_BYTES)
                .read_to_end(&mut message)
                .await?;
            // ssh ends the helper of a notice at any moment.
            if let Ok(question) = serde_json::from_slice(&message) {
                return Ok((question, Helper(stream)));
            }
        }
    }
}

impl Helper {
    pub async fn answer(mut self, answer: &[u8]) {
        // If the helper has gone, so has its ssh, which says why.
        let _ = self.0.write_all(&[answer, b"\n"].concat()).await;
    }
}

/// Does the helper's work, if this process was started as one.
pub fn help() -> Option<ExitCode> {
    let socket = std::env::var_os(SOCKET)?;
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let [_, text] = &arguments[..] else {
        return None;
    };
    let hint = std::env::var("SSH_ASKPASS_PROMPT").ok();
    let is_secret = hint.is_none();
    if relay(
        socket,
        Question {
            text: text.to_string_lossy().into(),
            hint,
            asker: getppid().as_raw(),
        },
    )
    .is_ok()
    {
        return Some(ExitCode::SUCCESS);
    }
    // ssh takes a failure for an empty password, and would spend the account's attempts on that.
    // The group is the one that `attach` made for it.
    if is_secret {
        let _ = killpg(getpgrp(), Signal::SIGTERM);
    }
    Some(ExitCode::FAILURE)
}

fn relay(socket: OsString, question: Question) -> io::Result<()> {
    let mut stream =
        net::UnixStream::connect_addr(&SocketAddr::from_abstract_name(socket.as_encoded_bytes())?)?;
    if getsockopt(&stream, sockopt::PeerCredentials)?.uid() != geteuid().as_raw() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    stream.write_all(&serde_json::to_vec(&question)?)?;
    stream.shutdown(std::net::Shutdown::Write)?;
    let mut answer = Vec::new();
    if stream.read_to_end(&mut answer)? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    io::stdout().write_all(&answer)
}
