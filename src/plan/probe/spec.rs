//! What a controller tells the ends of a probe, and what they answer.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::subject::Verb;
use crate::fabric::{PortRef, RoceVersion};

/// The size of a latency message, as in perftest.
pub const LATENCY_BYTES: usize = 2;
/// The size of the checked transfer: past two of an RDMA card's largest frames, and ending inside a packet.
pub const PROOF_BYTES: usize = 20_001;
/// The largest message of any probe.
pub const MAX_BYTES: usize = 8 << 20;
/// How long an end waits for its peer or its next task, should the controller never close it.
pub const LIFETIME: Duration = Duration::from_secs(300);
/// How many beacons a port sends. At 2% loss, a cable's two directions lose 8 on average.
pub const BEACONS: u16 = 200;

/// How a probe failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProbeFailure {
    /// There is no route to the peer, or it leaves by another port.
    NoRoute,
    NoRdmaDevice,
    /// The port's address is not in the GID table.
    NoGid,
    /// rdma_cm could not be tried at all.
    NoRdmaCm,
    NoAnswer,
    /// The peer refused the connection or a request, or closed it.
    Rejected,
    /// A proof failed only once its frames were large.
    LargeFramesLost,
    /// The data arrived changed.
    Corrupted,
    /// The connection arrived from this address, in place of its own.
    Translated(Ipv4Addr),
    /// A proof passed, but a connection to a port that a job might listen at got no answer, or was refused.
    PortBlocked,
    /// Anything else, such as a system call that failed.
    Other,
}

/// One end of a connection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spec {
    /// The port that traffic must leave and arrive by.
    pub port: String,
    /// Where the controller does not choose the routes: the fabric's other ports, which will do as well.
    pub or_ports: Vec<String>,
    pub address: Ipv4Addr,
    pub peer: Ipv4Addr,
    pub method: Method,
    /// This end listens, where the method has such a thing.
    pub server: bool,
    /// The largest message that it will carry.
    pub bytes: usize,
    /// Its streams keep so little in flight that they overflow no queue. What they lose is then the path's doing.
    pub gentle: bool,
}

/// The kinds of TCP port that jobs listen at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TcpPort {
    /// One that the kernel chooses, as NCCL, Gloo, UCX and mpirun take.
    Ephemeral,
    /// One such as `run` hands out for `MASTER_PORT`.
    Rendezvous,
    /// The first free one that needs no root, as the TCP of Open MPI takes.
    Lowest,
}

impl TcpPort {
    pub const ALL: [Self; 3] = [Self::Ephemeral, Self::Rendezvous, Self::Lowest];
    /// Below the ports that the kernel gives to outgoing connections.
    pub const RENDEZVOUS: Range<u16> = 20_000..30_000;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    Verbs(Verbs),
    RdmaCm,
    Tcp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verbs {
    pub version: RoceVersion,
    pub traffic_class: u8,
    pub service_level: u8,
    pub completion: Completion,
}

/// How an RDMA probe waits for a completion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Completion {
    /// Poll on a card; wait for events on Soft-RoCE, which polling would starve
    #[default]
    Auto,
    Poll,
    Event,
}

/// What the two ends of a connection do together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Work {
    /// Send [`PROOF_BYTES`] there and back, and compare them.
    Prove,
    /// Time round trips.
    Time {
        verb: Verb,
        bytes: usize,
        length: Length,
        /// Both ends' cores have been timing until a moment ago, so they are up to speed.
        #[serde(default)]
        is_warm: bool,
    },
    /// Write as fast as possible for this long, or until told to stop.
    Stream { bytes: usize, millis: u64 },
    /// Time the registration of a buffer. The other end has no part in it.
    Register { bytes: usize },
}

/// For how long round trips are timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Length {
    /// Long enough for a tail.
    Full,
    Trips(usize),
    /// Until the median is settled, though the tail is not, or until any such share of a run's time is used up.
    UntilSettled(Option<Duration>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Task {
    Lead(Work),
    Follow(Work),
    Collective(Script),
}

/// One node's part in something that all nodes do together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    /// Connections are named by their position among the probe's specs.
    pub steps: Vec<Step>,
    pub bytes: usize,
    pub repeats: usize,
    /// The number that this node starts each repeat with, and the one that it must end with.
    pub start: u64,
    pub end: u64,
}

/// One step of a collective. A plan names the peer by its node, and a [`Script`] by its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step<Peer = usize> {
    Send(Peer),
    /// Receive a number and add it to this node's.
    Add(Peer),
    /// Receive a number in place of this node's.
    Take(Peer),
}

/// What the other end needs in order to connect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Endpoint {
    QueuePair(QueuePairInfo),
    /// A TCP or rdma_cm port.
    Port(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueuePairInfo {
    pub number: u32,
    pub psn: u32,
    /// The port's active MTU, as an `ibv_mtu`.
    pub mtu: u32,
    pub rkey: u32,
    /// The key to the same memory for writes whose bytes must arrive in order.
    pub ordered_rkey: u32,
    pub address: u64,
    pub polled: bool,
    /// The device is Soft-RoCE.
    pub soft: bool,
}

/// What a leader measured.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Measured {
    /// Each round trip or repeat; for a stream, the one time that it took.
    pub nanoseconds: Vec<u64>,
    /// The bytes that a stream delivered.
    pub streamed: u64,
    /// How long the ends were ready to run, but had no processor.
    pub starved_nanoseconds: u64,
    /// How long processors worked for a stream, at its two ends together.
    pub busy_nanoseconds: u64,
    /// The packets that a stream sent again and that had not merely been late.
    /// For RDMA, that is its port's count of gaps, if it has one.
    pub resent: Option<u64>,
    pub polled: bool,
}

/// A port that takes part in a round of beacons, and the name that its beacons bear.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BeaconPort {
    pub port: String,
    pub at: PortRef,
    /// Send to an address that a switch floods, instead of LLDP's, which it keeps to itself.
    pub flooded: bool,
}

/// One round of beacons on one node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Beacons {
    pub senders: Vec<BeaconPort>,
    /// Tells this round's beacons from another's.
    pub nonce: u64,
}

/// How many of one port's beacons arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heard {
    pub from: PortRef,
    pub beacons: u16,
}

impl<Peer> Step<Peer> {
    pub fn peer(self) -> Peer {
        match self {
            Self::Send(peer) | Self::Add(peer) | Self::Take(peer) => peer,
        }
    }
}

impl Measured {
    /// The time that a stream took, or that all the samples did.
    pub fn duration(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.iter().sum())
    }

    /// A stream's rate.
    pub fn gbit_s(&self) -> f64 {
        8.0 * self.per_nanosecond(self.streamed)
    }

    /// An amount, over the time that a stream took.
    pub fn per_nanosecond(&self, amount: u64) -> f64 {
        amount as f64 / self.duration().as_nanos().max(1) as f64
    }

    pub fn timed(nanoseconds: Vec<u64>) -> Self {
        Self {
            nanoseconds,
            ..Self::default()
        }
    }
}

impl Work {
    /// The size of its messages.
    pub fn bytes(self) -> usize {
        match self {
            Self::Prove => PROOF_BYTES,
            Self::Time { bytes, .. } | Self::Stream { bytes, .. } | Self::Register { bytes } => {
                bytes
            }
        }
    }
}

/// For how long one port that sends keepalives has had no sign of life.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Silence {
    /// Since another node's last beacon.
    pub beacons: Duration,
    /// Since the last ARP reply from each address that it asks.
    pub replies: Vec<Duration>,
}

/// An ARP request that a port sends from its own address.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ArpQuestion {
    pub port: String,
    pub from: Ipv4Addr,
    pub target: Ipv4Addr,
}
