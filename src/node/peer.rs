//! TCP connections between two of hopring's processes on the fabric. Each end proves that it has the key that the
//! controller gave both over ssh. The key itself never crosses the fabric.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);
const BACKLOG: i32 = 1024;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Key([u8; 32]);

impl Key {
    pub fn new() -> io::Result<Self> {
        random().map(Self)
    }

    fn sign(&self, end: &str, call: &[u8], challenge: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(&self.0, &[end.as_bytes(), call, challenge].concat())
    }
}

fn random() -> io::Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(bytes)
}

/// Takes the calls of those who have the key, until it is dropped.
pub struct Listener(TcpListener);

impl Listener {
    /// `admit` gets each caller's number and connection. The address need not be there yet, as while a node boots.
    pub fn open(
        at: SocketAddrV4,
        key: Key,
        admit: impl Fn(u32, TcpStream) + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.set_freebind_v4(true)?;
        socket.bind(&at.into())?;
        socket.listen(BACKLOG)?;
        let listener = TcpListener::from(socket);
        let accepting = listener.try_clone()?;
        thread::spawn(move || accept(&accepting, key, admit));
        Ok(Self(listener))
    }

    pub fn port(&self) -> io::Result<u16> {
        Ok(self.0.local_addr()?.port())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // This ends the thread's `accept` too.
        let _ = SockRef::from(&self.0).shutdown(std::net::Shutdown::Both);
    }
}

fn accept(
    listener: &TcpListener,
    key: Key,
    admit: impl Fn(u32, TcpStream) + Clone + Send + 'static,
) {
    for caller in listener.incoming() {
        let stream = match caller {
            Ok(stream) => stream,
            // The listener has been shut down.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
            Err(_) => {
                thread::sleep(Duration::from_millis(100));
                continue;
            }
        };
        let admit = admit.clone();
        // A caller that says nothing must not hold up the others.
        let _ = thread::Builder::new().spawn(move || {
            if let Ok(number) = answer(&stream, &key) {
                admit(number, stream);
            }
        });
    }
}

/// Calls a listener, and tells it `number`.
pub fn call(
    from: Option<Ipv4Addr>,
    to: SocketAddrV4,
    key: &Key,
    number: u32,
) -> io::Result<TcpStream> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    if let Some(from) = from {
        socket.bind(&SocketAddrV4::new(from, 0).into())?;
    }
    socket.connect_timeout(&to.into(), CONNECT_TIMEOUT)?;
    let mut stream = TcpStream::from(socket);
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;

    let call = [&number.to_le_bytes()[..], &random()?].concat();
    stream.write_all(&call)?;
    let challenge: [u8; 32] = read(&stream)?;
    require(key.sign("listener", &call, &challenge), read(&stream)?)?;
    stream.write_all(key.sign("caller", &call, &challenge).as_bytes())?;
    stream.set_read_timeout(None)?;
    Ok(stream)
}

fn answer(mut stream: &TcpStream, key: &Key) -> io::Result<u32> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
    let call: [u8; 36] = read(stream)?;
    let challenge = random()?;
    let proof = key.sign("listener", &call, &challenge);
    stream.write_all(&[challenge, proof.into()].concat())?;
    require(key.sign("caller", &call, &challenge), read(stream)?)?;
    stream.set_read_timeout(None)?;
    Ok(u32::from_le_bytes([call[0], call[1], call[2], call[3]]))
}

fn read<const BYTES: usize>(mut stream: &TcpStream) -> io::Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    stream.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn require(expected: blake3::Hash, given: [u8; 32]) -> io::Result<()> {
    if expected != given {
        return Err(io::Error::other("the other end does not have the key"));
    }
    Ok(())
}

/// Has the kernel end the connection once the other machine has been silent for `timeout`. One that has rebooted
/// answers the next keepalive with a reset.
pub fn give_up_after(stream: &TcpStream, timeout: Duration) -> io::Result<()> {
    let socket = SockRef::from(stream);
    let keepalive = TcpKeepalive::new()
        .with_time(KEEPALIVE_INTERVAL)
        .with_interval(KEEPALIVE_INTERVAL);
    socket.set_tcp_keepalive(&keepalive)?;
    socket.set_tcp_user_timeout(Some(timeout))
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn only_a_caller_with_the_key_is_admitted_and_only_while_the_listener_is_kept() {
        let key = Key::new().unwrap();
        let (admit, admitted) = mpsc::channel();
        let any = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0);
        let listener =
            Listener::open(any, key, move |number, _| admit.send(number).unwrap()).unwrap();
        let at = SocketAddrV4::new(Ipv4Addr::LOCALHOST, listener.port().unwrap());

        assert!(call(None, at, &Key::new().unwrap(), 1).is_err());
        // This one hands the listener's own proof back to it.
        let mut echo = TcpStream::connect(at).unwrap();
        echo.write_all(&[2; 36]).unwrap();
        let said: [u8; 64] = read(&echo).unwrap();
        echo.write_all(&said[32..]).unwrap();
        assert_eq!(echo.read(&mut [0]).unwrap(), 0);
        call(None, at, &key, 3).unwrap();

        drop(listener);
        assert_eq!(admitted.iter().collect::<Vec<_>>(), [3]);
        assert!(call(None, at, &key, 4).is_err());
    }
}
