//! The TCP probe, between two fabric addresses and tied to their ports.
//! A message's first byte says whether it is the last of its piece of work.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

use super::end::{DataChannel, ProbeEnd};
use super::error::{ProbeError, Result, during, failing_as, unsuited};
use super::limit::{Limit, POLL_INTERVAL};
use super::proof::{compare, pattern};
use super::{cpu, ports, sampler, tcp_info};
use crate::plan::probe::spec::{Endpoint, Measured, PROOF_BYTES, ProbeFailure, Spec, Work};

const MORE: u8 = 0;
const LAST: u8 = 1;
/// What the two ends' socket buffers may hold when a stream ends.
const BUFFERED_BYTES: usize = 10 << 20;
/// The kernel doubles it.
const GENTLE_BUFFER_BYTES: usize = 64 << 10;
/// If segments are not full by then, the node's buffers are so small that its TCP never fills a frame.
const MOST_BURSTS: usize = 32;
/// IP's header, and TCP's with all its options.
const MOST_HEADER_BYTES: usize = 80;

pub struct Probe {
    /// On a server, the listener until the client has come.
    socket: Socket,
    port: u16,
    spec: Spec,
    buffer: Vec<u8>,
}

impl Probe {
    pub fn open(spec: &Spec, room: usize) -> Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        let device = if spec.or_ports.is_empty() {
            Some(spec.port.as_bytes())
        } else {
            None
        };
        match socket.bind_device(device) {
            // Before Linux 5.7 only root may. The route, which has been checked, leads the same way.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
            bound => bound?,
        }
        during(
            &format!("binding {}", spec.address),
            socket.bind(&SocketAddrV4::new(spec.address, 0).into()),
        )?;
        if spec.server {
            socket.listen(4)?;
        }
        if spec.gentle {
            socket.set_send_buffer_size(GENTLE_BUFFER_BYTES)?;
        }
        let port = ports::port_of(&socket)?;
        Ok(Self {
            socket,
            port,
            spec: spec.clone(),
            buffer: vec![0; room],
        })
    }

    /// The connection from the probe's own client; any other is closed.
    fn accept(&self, client: SocketAddrV4, stop: &AtomicBool) -> Result<Socket> {
        let mut limit = Limit::lifetime(stop);
        let mut stranger = None;
        loop {
            if let Err(error) = limit.readable(self.socket.as_fd()) {
                return Err(stranger.map_or(error, translated));
            }
            let (socket, from) = self.socket.accept()?;
            let Some(from) = from.as_socket_ipv4() else {
                continue;
            };
            if from == client {
                return Ok(socket);
            }
            // NAT keeps the port where it can.
            if from.port() == client.port() {
                return Err(translated(*from.ip()));
            }
            // Unless the client follows, this was the client.
            if stranger.replace(*from.ip()).is_none() {
                limit = Limit::for_answer(0);
            }
        }
    }

    fn dial(&self, server: SocketAddrV4) -> Result<()> {
        ports::start_connecting(&self.socket, server)?;
        ports::await_connection(&self.socket, &Limit::for_answer(0))?;
        Ok(self.socket.set_nonblocking(false)?)
    }

    /// The limit for an answer that comes once this many bytes have followed those in the buffers.
    fn limit_after(&self, bytes: usize) -> Limit<'static> {
        if self.spec.gentle {
            return Limit::for_answer(0);
        }
        Limit::for_answer(bytes + BUFFERED_BYTES)
    }

    fn write(&mut self, bytes: usize) -> Result<()> {
        let mut rest = self.buffer.get(..bytes).ok_or_else(unsuited)?;
        let limit = &self.limit_after(bytes);
        while !rest.is_empty() {
            let length = progress((&self.socket).write(rest), limit)?;
            rest = &rest[length..];
        }
        Ok(())
    }

    fn read(&mut self, bytes: usize, limit: &Limit<'_>) -> Result<()> {
        let mut rest = self.buffer.get_mut(..bytes).ok_or_else(unsuited)?;
        while !rest.is_empty() {
            let length = progress((&self.socket).read(rest), limit)?;
            rest = &mut rest[length..];
        }
        Ok(())
    }

    fn echo(&mut self, flag: u8, bytes: usize) -> Result<()> {
        self.buffer[0] = flag;
        self.write(bytes)?;
        self.read(bytes, &Limit::for_answer(2 * bytes))
    }

    /// The other end fills a frame only once it has been offered a window of two. A buffer of the usual size never
    /// offers that for the largest frames, and the kernel does not grow one that is read at once.
    fn make_room_for_large_frames(&self) -> io::Result<()> {
        match tcp_info::mtu_and_segment(self.socket.as_fd()) {
            Some((mtu, _)) if 2 * mtu >= PROOF_BYTES => {
                tcp_info::grow_receive_buffer(self.socket.as_fd(), 4 * mtu)
            }
            _ => Ok(()),
        }
    }

    /// Sends full frames where a proof is too short to fill two. TCP keeps a segment to half of the largest window that
    /// it has been offered, so it takes a few bursts until they are full.
    fn fill_large_frames(&mut self) -> Result<()> {
        for _ in 0..MOST_BURSTS {
            let Some((mtu, segment)) = tcp_info::mtu_and_segment(self.socket.as_fd()) else {
                break;
            };
            if 2 * mtu < PROOF_BYTES {
                break;
            }
            self.prove_burst(mtu / PROOF_BYTES + 2)?;
            if segment + MOST_HEADER_BYTES >= mtu {
                break;
            }
        }
        Ok(())
    }

    /// Sends this many proofs in one write, which the follower echoes one by one.
    fn prove_burst(&mut self, proofs: usize) -> Result<()> {
        let mut sent = Vec::new();
        for _ in 0..proofs {
            let mut proof = pattern();
            proof[0] = MORE;
            sent.extend(proof);
        }
        let room = std::mem::replace(&mut self.buffer, sent.clone());
        let echoed = self.echo_whole_buffer();
        let returned = std::mem::replace(&mut self.buffer, room);
        failing_as(
            ProbeFailure::LargeFramesLost,
            "it connects, but a large message",
            echoed,
        )?;
        compare(&sent, &returned)
    }

    fn echo_whole_buffer(&mut self) -> Result<()> {
        let bytes = self.buffer.len();
        self.write(bytes)?;
        self.buffer.fill(0);
        self.read(bytes, &Limit::for_answer(0))
    }

    fn prove(&mut self) -> Result<()> {
        self.fill_large_frames()?;
        let mut sent = pattern();
        sent[0] = LAST;
        self.buffer[..PROOF_BYTES].copy_from_slice(&sent);
        self.write(PROOF_BYTES)?;
        self.buffer.fill(0);
        let echoed = self.read(PROOF_BYTES, &Limit::for_answer(0));
        failing_as(
            ProbeFailure::LargeFramesLost,
            "it connects, but a large message",
            echoed,
        )?;
        compare(&sent, &self.buffer)
    }

    fn stream(&mut self, bytes: usize, length: Duration, stop: &AtomicBool) -> Result<Measured> {
        let resent_before = tcp_info::resent(self.socket.as_fd()).unwrap_or(0);
        let start = Instant::now();
        let mut streamed = 0;
        let ended = self.write_for(bytes, length, stop, &mut streamed);
        let nanoseconds = vec![start.elapsed().as_nanos() as u64];
        let resent = tcp_info::resent(self.socket.as_fd())
            .map(|resent| resent.saturating_sub(resent_before));
        // A gentle stream is after the loss, and has found it if that has brought it to a halt.
        if !(self.spec.gentle && resent > Some(0)) {
            ended?;
        }
        Ok(Measured {
            nanoseconds,
            streamed,
            resent,
            ..Measured::default()
        })
    }

    /// Writes messages, counts their bytes in `streamed`, and waits until the last has arrived.
    fn write_for(
        &mut self,
        bytes: usize,
        length: Duration,
        stop: &AtomicBool,
        streamed: &mut u64,
    ) -> Result<()> {
        let start = Instant::now();
        self.buffer[0] = MORE;
        while self.buffer[0] == MORE {
            self.buffer[0] = if start.elapsed() < length && !stop.load(Ordering::Relaxed) {
                MORE
            } else {
                LAST
            };
            self.write(bytes)?;
            *streamed += bytes as u64;
        }
        self.read(1, &self.limit_after(0))
    }
}

fn translated(address: Ipv4Addr) -> ProbeError {
    ProbeFailure::Translated(address).because(format_args!("the connection arrives from {address}"))
}

/// The bytes that a read or write moved: none if it only timed out, and `limit` allows another try.
fn progress(result: io::Result<usize>, limit: &Limit<'_>) -> Result<usize> {
    match result {
        Ok(0) => Err(ProbeFailure::Rejected.because("the other end closed the connection")),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
            limit.check()?;
            Ok(0)
        }
        other => Ok(other?),
    }
}

impl ProbeEnd for Probe {
    fn endpoint(&self) -> Endpoint {
        Endpoint::Port(self.port)
    }

    fn connect(&mut self, other: Endpoint, stop: &AtomicBool) -> Result<()> {
        let Endpoint::Port(port) = other else {
            return Err(unsuited());
        };
        let other = SocketAddrV4::new(self.spec.peer, port);
        if self.spec.server {
            self.socket = self.accept(other, stop)?;
        } else {
            during("connecting", self.dial(other))?;
        }
        self.socket.set_tcp_nodelay(true)?;
        self.make_room_for_large_frames()?;
        self.socket.set_read_timeout(Some(POLL_INTERVAL))?;
        Ok(self.socket.set_write_timeout(Some(POLL_INTERVAL))?)
    }

    fn channel(&mut self) -> Option<&mut dyn DataChannel> {
        Some(self)
    }
}

impl DataChannel for Probe {
    fn ready(&mut self, _: bool) -> Option<cpu::Core> {
        None
    }

    fn lead(&mut self, work: Work, stop: &AtomicBool) -> Result<Measured> {
        match work {
            Work::Prove => {
                self.prove()?;
                Ok(Measured::default())
            }
            Work::Time {
                bytes,
                length,
                is_warm,
                ..
            } => {
                let budget = sampler::Budget::sleeping().adjusted(length, is_warm);
                let nanoseconds = sampler::sample(&budget, || self.echo(MORE, bytes))?;
                self.echo(LAST, bytes)?;
                Ok(Measured::timed(nanoseconds))
            }
            Work::Stream { bytes, millis } => {
                self.stream(bytes, Duration::from_millis(millis), stop)
            }
            Work::Register { .. } => Err(unsuited()),
        }
    }

    fn follow(&mut self, work: Work, stop: &AtomicBool) -> Result<()> {
        let limit = &Limit::lifetime(stop);
        loop {
            self.read(work.bytes().max(1), limit)?;
            let last = self.buffer[0] == LAST;
            let reply_bytes = match work {
                // A stream gets one byte for an answer, at its end.
                Work::Stream { .. } => usize::from(last),
                _ => work.bytes(),
            };
            self.write(reply_bytes)?;
            if last {
                return Ok(());
            }
        }
    }

    fn send(&mut self, number: u64, bytes: usize) -> Result<()> {
        self.buffer[..8].copy_from_slice(&number.to_be_bytes());
        self.write(bytes.max(8))
    }

    fn receive(&mut self, bytes: usize) -> Result<u64> {
        self.read(bytes.max(8), &Limit::for_answer(bytes))?;
        Ok(u64::from_be_bytes(
            *self.buffer.first_chunk().expect("room for a proof"),
        ))
    }
}
