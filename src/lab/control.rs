//! How commands talk to the supervisor: a line of JSON each way on a unix socket.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::dir::LabDir;
use super::hardware::{Guest, PortName};
use super::panel::{Change, Unknowns};
use super::preset::Preset;
use crate::error::{Context, Error, Exit, Result};

pub const SOCKET: &str = "control";
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

/// A lab may outlive the binary that started it, so the JSON of these may only gain.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Status(Guest),
    Power { guest: Guest, on: bool },
    Cable(PortName, Change<PortName>),
    Recable(Preset),
    Model(Unknowns),
    Counters { reset: bool },
    Down,
}

impl Request {
    pub fn guests(&self) -> Vec<Guest> {
        match self {
            Self::Status(guest) | Self::Power { guest, .. } => vec![*guest],
            Self::Cable(port, Change::Swap(other)) => vec![port.guest, other.guest],
            Self::Cable(port, _) => vec![port.guest],
            Self::Recable(_) | Self::Model(_) | Self::Counters { .. } | Self::Down => Vec::new(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub on: bool,
    /// Its sshd has started.
    pub ready: bool,
    pub boots: u32,
}

#[derive(Serialize, Deserialize)]
struct Refusal {
    bad_input: bool,
    message: String,
}

impl Refusal {
    fn of(error: Error) -> Self {
        Self {
            bad_input: error.exit == Exit::BadInput,
            message: error.message,
        }
    }

    fn into_error(self) -> Error {
        if self.bad_input {
            Error::bad_input(self.message)
        } else {
            Error::could_not_run(self.message)
        }
    }
}

pub fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    to.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

pub fn receive<T: DeserializeOwned>(from: impl Read) -> io::Result<T> {
    let mut line = String::new();
    if BufReader::new(from).read_line(&mut line)? == 0 {
        return Err(io::Error::new(
            ErrorKind::UnexpectedEof,
            "it ended without an answer",
        ));
    }
    Ok(serde_json::from_str(&line)?)
}

/// Sends the answer to a request. Whoever asked may have been interrupted since, which is no fault of the lab's.
pub fn answer(to: impl Write, result: Result<impl Serialize>) {
    let _ = send(to, &result.map_err(Refusal::of));
}

pub fn read_answer<T: DeserializeOwned>(from: impl Read) -> Result<T> {
    let answer: Result<T, Refusal> = receive(from).context("waiting for the lab's supervisor")?;
    answer.map_err(Refusal::into_error)
}

/// A connection to the lab's supervisor, or `None` if none listens.
pub fn connect(dir: &LabDir) -> Result<Option<UnixStream>> {
    match open_socket(dir) {
        Ok(stream) => Ok(Some(stream)),
        Err(cause)
            if matches!(
                cause.kind(),
                ErrorKind::NotFound | ErrorKind::ConnectionRefused
            ) =>
        {
            Ok(None)
        }
        Err(cause) => Err(cause).context(format!("reaching the lab in {}", dir.path().display())),
    }
}

fn open_socket(dir: &LabDir) -> io::Result<UnixStream> {
    // A socket's path holds at most 108 bytes, so the folder is named by a descriptor.
    let state = File::open(dir.state())?;
    UnixStream::connect(format!("/proc/self/fd/{}/{SOCKET}", state.as_raw_fd()))
}

pub fn ask<T: DeserializeOwned>(dir: &LabDir, request: &Request) -> Result<T> {
    let Some(stream) = connect(dir)? else {
        return Err(not_running(dir));
    };
    let doing = "asking the lab";
    stream
        .set_read_timeout(Some(ANSWER_TIMEOUT))
        .context(doing)?;
    send(&stream, request).context(doing)?;
    read_answer(&stream)
}

fn not_running(dir: &LabDir) -> Error {
    let path = dir.path().display();
    if dir.has_lab() {
        Error::could_not_run(format!(
            "{path}: the lab has stopped. Clear it away with hopring lab down."
        ))
    } else {
        Error::bad_input(format!(
            "{path}: there is no lab here. Start one with hopring lab up."
        ))
    }
}
