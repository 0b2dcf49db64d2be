//! Listens at the ports that jobs get, and dials them. The kernel answers, so nothing is ever read from a caller.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::AsFd;
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use super::error::Result;
use super::limit::Limit;
use crate::plan::probe::spec::TcpPort;

const FIRST_UNPRIVILEGED: u16 = 1024;
const MOST_TRIES: u16 = 1000;
/// Nobody accepts the calls, so there is room for one from every other node.
const BACKLOG: i32 = 1024;

pub struct Listener {
    pub port: u16,
    _socket: Socket,
}

pub fn listen(address: Ipv4Addr, kind: TcpPort) -> io::Result<Listener> {
    for attempt in 0..MOST_TRIES {
        let port = match kind {
            TcpPort::Ephemeral => 0,
            TcpPort::Rendezvous => fastrand::u16(TcpPort::RENDEZVOUS),
            TcpPort::Lowest => FIRST_UNPRIVILEGED + attempt,
        };
        match listen_at(address, port) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            result => return result,
        }
    }
    Err(io::Error::other("no TCP port is free"))
}

fn listen_at(address: Ipv4Addr, port: u16) -> io::Result<Listener> {
    // A job listens at all addresses, so the port must be free at all of them.
    let port = port_of(&bound(Ipv4Addr::UNSPECIFIED, port)?)?;
    let socket = bound(address, port)?;
    socket.listen(BACKLOG)?;
    Ok(Listener {
        port,
        _socket: socket,
    })
}

fn bound(address: Ipv4Addr, port: u16) -> io::Result<Socket> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.bind(&SocketAddrV4::new(address, port).into())?;
    Ok(socket)
}

pub(super) fn port_of(socket: &Socket) -> io::Result<u16> {
    let address = socket.local_addr()?.as_socket();
    Ok(address.map_or(0, |address| address.port()))
}

/// Dials all of them at once.
pub fn dial(from: Option<Ipv4Addr>, to: &[SocketAddrV4]) -> Vec<std::result::Result<(), String>> {
    let calls: Vec<io::Result<Socket>> = to.iter().map(|to| call(from, *to)).collect();
    let limit = Limit::for_answer(0);
    let mut outcomes = Vec::new();
    for call in calls {
        outcomes.push(match call {
            Ok(socket) => await_connection(&socket, &limit).map_err(|error| error.reason),
            Err(error) => Err(error.to_string()),
        });
    }
    outcomes
}

fn call(from: Option<Ipv4Addr>, to: SocketAddrV4) -> io::Result<Socket> {
    let socket = bound(from.unwrap_or(Ipv4Addr::UNSPECIFIED), 0)?;
    // It then hangs up with a reset, which leaves the port free at once.
    socket.set_linger(Some(Duration::ZERO))?;
    start_connecting(&socket, to)?;
    Ok(socket)
}

/// Leaves the socket non-blocking.
pub(super) fn start_connecting(socket: &Socket, to: SocketAddrV4) -> io::Result<()> {
    socket.set_nonblocking(true)?;
    match socket.connect(&to.into()) {
        Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => Ok(()),
        result => result,
    }
}

pub(super) fn await_connection(socket: &Socket, limit: &Limit<'_>) -> Result<()> {
    limit.writable(socket.as_fd())?;
    match socket.take_error()? {
        Some(error) => Err(error.into()),
        None => Ok(()),
    }
}
