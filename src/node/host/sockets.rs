//! What the node's TCP has sent, in all and by each open connection. Any user may read these.

use std::collections::{HashMap, HashSet};
use std::io;

use serde::{Deserialize, Serialize};

use super::netlink::{Attributes, Builder, Socket, word, words};
use super::sysfs;
use crate::plan::setting::LOOPBACK;

/// From the kernel's `sock_diag.h`, `inet_diag.h` and `tcp.h`.
const DIAG_BY_FAMILY: u16 = 20;
const ESTABLISHED: u32 = 1;
const TCP_INFO: u16 = 2;
const SOCKET_ID_BYTES: usize = 48;
const MESSAGE_BYTES: usize = 72;
const SOURCE: std::ops::Range<usize> = 8..24;
const DESTINATION: std::ops::Range<usize> = 24..40;
const INODE_WORD: usize = 17;
const RESENT_WORD: usize = 25;
const SEGMENTS_OUT_WORD: usize = 34;

/// The TCP segments sent on any network.
pub fn tcp_segments() -> io::Result<u64> {
    snmp("Tcp:", "OutSegs")
}

/// The file has a line of names and then a line of values for each protocol.
fn snmp(protocol: &str, counter: &str) -> io::Result<u64> {
    let text = std::fs::read_to_string("/proc/net/snmp")?;
    let mut lines = text.lines().filter(|line| line.starts_with(protocol));
    let names = lines.next().unwrap_or_default().split_whitespace();
    let values = lines.next().unwrap_or_default().split_whitespace();
    for (name, value) in names.zip(values) {
        if name == counter {
            return value.parse().map_err(io::Error::other);
        }
    }
    Err(io::Error::other(format!("/proc/net/snmp has no {counter}")))
}

/// This file has a line for each counter, and is missing from a kernel without IPv6.
fn snmp6(counter: &str) -> io::Result<u64> {
    let text = match std::fs::read_to_string("/proc/net/snmp6") {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(0),
        text => text?,
    };
    for line in text.lines() {
        if let Some(value) = line.strip_prefix(counter) {
            return value.trim().parse().map_err(io::Error::other);
        }
    }
    Err(io::Error::other(format!(
        "/proc/net/snmp6 has no {counter}"
    )))
}

/// The start of a time in which a program's own TCP is to be told from the rest.
///
/// A socket cannot be asked once its program has ended. But what the node has sent, less what went through `lo` and what
/// the connections sent that are still open, came from those that have closed. Others that have closed count too.
pub struct Start {
    totals: Totals,
    /// The segments of each connection to another machine, by its inode.
    connections: HashMap<u32, u32>,
}

struct Totals {
    tcp: u64,
    /// The packets through `lo`, and what of those may not be TCP.
    looped: u64,
    not_tcp: u64,
}

impl Totals {
    fn read() -> io::Result<Self> {
        let looped = sysfs::number(sysfs::netdev(LOOPBACK).join("statistics/tx_packets"));
        Ok(Self {
            tcp: tcp_segments()?,
            looped: looped.ok_or_else(|| io::Error::other("lo has no counter"))?,
            not_tcp: snmp("Udp:", "OutDatagrams")?
                + snmp("Icmp:", "OutMsgs")?
                + snmp6("Udp6OutDatagrams")?
                + snmp6("Icmp6OutMsgs")?,
        })
    }
}

impl Start {
    /// The totals are read first here and last at the end, so that what is sent between two readings counts.
    pub fn now() -> io::Result<Self> {
        Ok(Self {
            totals: Totals::read()?,
            connections: connections(Reach::OtherMachines)?,
        })
    }

    /// The segments that have since been sent to other machines by connections that are no longer open.
    pub fn sent_by_closed(&self) -> io::Result<u64> {
        let mut by_open = 0;
        for (inode, segments) in connections(Reach::OtherMachines)? {
            let before = self.connections.get(&inode).copied().unwrap_or(0);
            by_open += u64::from(segments.saturating_sub(before));
        }
        let now = Totals::read()?;
        let looped = now.looped.saturating_sub(self.totals.looped);
        let not_tcp = now.not_tcp.saturating_sub(self.totals.not_tcp);
        let sent = now.tcp.saturating_sub(self.totals.tcp);
        Ok(sent.saturating_sub(by_open + looped.saturating_sub(not_tcp)))
    }
}

/// The connections that were open at some time, with the segments that each had sent by then.
#[derive(Clone, Serialize, Deserialize)]
pub struct OlderConnections(Vec<(u32, u32)>);

impl OlderConnections {
    /// There are none if the kernel will not list them, and all TCP then counts as new.
    pub fn now() -> Self {
        let all = connections(Reach::Any).unwrap_or_default();
        Self(all.into_iter().collect())
    }

    /// The segments that those which are still open have sent since.
    pub fn sent_since(&self) -> u64 {
        let now = connections(Reach::Any).unwrap_or_default();
        let mut sent = 0;
        for (inode, before) in &self.0 {
            sent += u64::from(now.get(inode).unwrap_or(before).saturating_sub(*before));
        }
        sent
    }
}

#[derive(PartialEq)]
enum Reach {
    OtherMachines,
    Any,
}

/// The segments of each connection, by its inode. As in the node's total, those that were sent again count once.
fn connections(reach: Reach) -> io::Result<HashMap<u32, u32>> {
    let socket = Socket::open(libc::NETLINK_SOCK_DIAG)?;
    let mut messages = Vec::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        let mut request = vec![
            family as u8,
            libc::IPPROTO_TCP as u8,
            1 << (TCP_INFO - 1),
            0,
        ];
        request.extend(words(&[1 << ESTABLISHED]));
        request.extend([0; SOCKET_ID_BYTES]);
        messages.extend(socket.dump(DIAG_BY_FAMILY, &Builder::after(&request))?);
    }
    let own_addresses: HashSet<_> = messages.iter().map(|message| message.get(SOURCE)).collect();
    let mut connections = HashMap::new();
    for message in &messages {
        let info = Attributes::after(MESSAGE_BYTES, message).bytes(TCP_INFO);
        if (reach == Reach::Any || !own_addresses.contains(&message.get(DESTINATION)))
            // A connection that has not been accepted yet has no inode.
            && let Some(inode @ 1..) = word(message, INODE_WORD)
            && let Some(resent) = info.and_then(|info| word(info, RESENT_WORD))
            && let Some(segments) = info.and_then(|info| word(info, SEGMENTS_OUT_WORD))
        {
            connections.insert(inode, segments.saturating_sub(resent));
        }
    }
    Ok(connections)
}
