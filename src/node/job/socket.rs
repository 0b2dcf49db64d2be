//! The socket at which a job's keeper listens. Its name is abstract: it needs no disk, goes with the process, and any user
//! can list it. Only the keeper's own user, and root, are answered.

use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::geteuid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::meter::Meter;
use crate::node::protocol::job::{Ending, Environment};
use crate::node::protocol::keeper::{Exit, InputPart, Order};
use crate::store::job::End;

const PREFIX: &str = "hopring-job/";

/// The first message on a connection. A job can outlive its build, so the first three keep their form in every release.
#[derive(Serialize, Deserialize)]
pub enum Ask {
    /// The answer is a `Live`.
    State,
    /// The connection closes when the keeper has gone.
    Stop(Ending),
    /// The keeper sends a byte when its log grows. The caller may send the number of a segment that is not to be dropped.
    Watch,
    /// The answer has warnings, or the reason for a refusal.
    Keep(Box<Order>, Login),
    /// From the keeper's own agent. The answer is the `Work`, and later an `Ending` if the job is stopped. The agent
    /// sends `Chunk`s.
    Serve,
    Metered(Meter),
    Exited(Exit),
    /// The answer is what `Exited` has said, if anything.
    Exit,
    Conclude(End),
    /// The answer says whether there was room.
    PutInput(InputPart),
    /// The keeper sends the input's bytes, and closes at their end.
    TakeInput,
}

/// What a job has from the ssh login, and is to have again after a reboot.
#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    pub umask: u32,
    pub environment: Environment,
}

fn address(name: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("{PREFIX}{name}"))
}

pub fn listen(name: &str) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&address(name)?)
}

pub fn is_own_or_root(stream: &UnixStream) -> bool {
    let peer = getsockopt(stream, sockopt::PeerCredentials);
    peer.is_ok_and(|peer| peer.uid() == geteuid().as_raw() || peer.uid() == 0)
}

/// The error is `ConnectionRefused` if no such job is running.
pub fn ask(name: &str, ask: &Ask) -> io::Result<UnixStream> {
    let keeper = UnixStream::connect_addr(&address(name)?)?;
    // Anyone can take a name, so nothing is said to a stranger.
    let owner = getsockopt(&keeper, sockopt::PeerCredentials)?.uid();
    if owner != geteuid().as_raw() {
        return Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            format!("the job {name} is another user's"),
        ));
    }
    send(&keeper, ask)?;
    Ok(keeper)
}

/// A message is its length and then its JSON.
pub fn send(mut to: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    to.write_all(&[&(json.len() as u32).to_le_bytes()[..], &json].concat())
}

pub fn receive<T: DeserializeOwned>(mut from: &UnixStream) -> io::Result<T> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut json = vec![0; u32::from_le_bytes(length) as usize];
    from.read_exact(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}

/// The names of the jobs that run on this node, whoever's they are.
pub fn running() -> io::Result<Vec<String>> {
    let sockets = std::fs::read("/proc/net/unix")?;
    let mut names = Vec::new();
    for line in String::from_utf8_lossy(&sockets).lines() {
        if let Some((_, name)) = line.split_once(&format!(" @{PREFIX}"))
            && name.chars().all(|c| c.is_ascii_graphic())
        {
            names.push(name.to_owned());
        }
    }
    names.sort();
    names.dedup();
    Ok(names)
}
