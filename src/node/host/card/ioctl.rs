//! Ethtool's older interface, for what its netlink cannot give: the values of a driver's own statistics, and LRO
//! before Linux 5.6.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;

use socket2::{Domain, Socket, Type};

use crate::node::host::netlink::{word, words};

const GET_STRINGS: u32 = 0x1b;
const GET_STATS: u32 = 0x1d;
const GET_FLAGS: u32 = 0x25;
const SET_FLAGS: u32 = 0x26;
const GET_SET_SIZES: u32 = 0x37;
const FLAG_LRO: u32 = 1 << 15;
const STATS_SET: u32 = 1;
const NAME_BYTES: usize = 32;
/// Older kernels write as many entries as the driver has by then, whatever the buffer's size. So the buffer
/// has room for far more than a driver has with its most queues. Pages that are not written cost nothing.
const MOST_ENTRIES: usize = 1 << 18;

/// The driver's statistics, as `ethtool -S` lists them. The entries change with the port's queues and its PFC, so a list
/// that changed meanwhile is an error.
pub fn statistics(port: &str) -> io::Result<Vec<(String, u64)>> {
    // `struct ethtool_sset_info`: the command, padding, a 64-bit mask of sets, and then the size of each.
    let mut request = words(&[GET_SET_SIZES, 0]);
    request.extend((1u64 << STATS_SET).to_ne_bytes());
    let count = match word(&ask(port, &request, 4)?, 4) {
        Some(count) if (1..MOST_ENTRIES as u32 / 2).contains(&count) => count,
        _ => return Err(io::ErrorKind::Unsupported.into()),
    };

    let names = ask(
        port,
        &words(&[GET_STRINGS, STATS_SET, count]),
        MOST_ENTRIES * NAME_BYTES,
    )?;
    let values = ask(
        port,
        &words(&[GET_STATS, count]),
        MOST_ENTRIES * size_of::<u64>(),
    )?;
    if word(&names, 2) != Some(count) || word(&values, 1) != Some(count) {
        return Err(io::Error::other(
            "the driver's list of statistics changed while it was read",
        ));
    }
    let (names, _) = names[12..].as_chunks::<NAME_BYTES>();
    let (values, _) = values[8..].as_chunks::<8>();
    let mut statistics = Vec::new();
    for (name, value) in names.iter().zip(values).take(count as usize) {
        let name = name.split(|byte| *byte == 0).next().unwrap_or(name);
        statistics.push((
            String::from_utf8_lossy(name).into_owned(),
            u64::from_ne_bytes(*value),
        ));
    }
    Ok(statistics)
}

fn flags(port: &str) -> io::Result<u32> {
    let reply = ask(port, &words(&[GET_FLAGS]), 4)?;
    Ok(word(&reply, 1).expect("the reply has room for the flags"))
}

pub fn has_lro(port: &str) -> io::Result<bool> {
    Ok(flags(port)? & FLAG_LRO != 0)
}

pub fn set_lro(port: &str, on: bool) -> io::Result<()> {
    let mut flags = flags(port)? & !FLAG_LRO;
    if on {
        flags |= FLAG_LRO;
    }
    ask(port, &words(&[SET_FLAGS, flags]), 0)?;
    Ok(())
}

/// Returns `header` as the kernel left it, and the `room` bytes after it.
fn ask(port: &str, header: &[u8], room: usize) -> io::Result<Vec<u8>> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    let mut buffer = vec![0; header.len() + room];
    buffer[..header.len()].copy_from_slice(header);
    let mut ifr_name = [0; libc::IFNAMSIZ];
    if port.len() >= ifr_name.len() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    for (to, byte) in ifr_name.iter_mut().zip(port.bytes()) {
        *to = byte as libc::c_char;
    }
    let ifr_ifru = libc::__c_anonymous_ifr_ifru {
        ifru_data: buffer.as_mut_ptr().cast(),
    };
    let mut request = libc::ifreq { ifr_name, ifr_ifru };
    // SAFETY: the request and the buffer outlive the call, and the buffer has room for what these commands write.
    if unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(buffer)
}
