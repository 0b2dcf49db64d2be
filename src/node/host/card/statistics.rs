//! A driver's own statistics, as `ethtool -S` lists them. Netlink has their names but not their values.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;

use socket2::{Domain, Socket, Type};

use crate::node::host::netlink::word;

const GET_STRINGS: u32 = 0x1b;
const GET_STATS: u32 = 0x1d;
const GET_SET_SIZES: u32 = 0x37;
const STATS_SET: u32 = 1;
const NAME_BYTES: usize = 32;
/// Older kernels write as many entries as the driver has by then, whatever the buffer's size. So the buffer
/// has room for far more than a driver has with its most queues. Pages that are not written cost nothing.
const MOST_ENTRIES: usize = 1 << 18;

/// The entries change with the port's queues and its PFC, so a list that changed meanwhile is an error.
pub fn read(port: &str) -> io::Result<Vec<(String, u64)>> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    // `struct ethtool_sset_info`: the command, padding, a 64-bit mask of sets, and then the size of each.
    let mask = (1u64 << STATS_SET).to_ne_bytes();
    let sizes = ask(
        &socket,
        port,
        &[&words(&[GET_SET_SIZES, 0])[..], &mask].concat(),
        4,
    )?;
    let count = word(&sizes, 4).filter(|count| (1..MOST_ENTRIES as u32 / 2).contains(count));
    let count = count.ok_or(io::ErrorKind::Unsupported)?;

    let names = ask(
        &socket,
        port,
        &words(&[GET_STRINGS, STATS_SET, count]),
        MOST_ENTRIES * NAME_BYTES,
    )?;
    let values = ask(
        &socket,
        port,
        &words(&[GET_STATS, count]),
        MOST_ENTRIES * size_of::<u64>(),
    )?;
    if [word(&names, 2), word(&values, 1)] != [Some(count); 2] {
        return Err(io::Error::other(
            "the driver's list of statistics changed while it was read",
        ));
    }
    let name = |bytes: &[u8]| {
        String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or(bytes)).into()
    };
    let names = names[12..].chunks_exact(NAME_BYTES).map(name);
    let values = values[8..]
        .chunks_exact(8)
        .filter_map(|bytes| bytes.first_chunk().copied().map(u64::from_ne_bytes));
    Ok(names.zip(values).take(count as usize).collect())
}

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

/// Returns `header` as the kernel left it, and the `room` bytes after it.
fn ask(socket: &Socket, port: &str, header: &[u8], room: usize) -> io::Result<Vec<u8>> {
    let mut buffer = vec![0; header.len() + room];
    buffer[..header.len()].copy_from_slice(header);
    let mut ifr_name = [0; libc::IFNAMSIZ];
    if port.len() >= ifr_name.len() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    ifr_name
        .iter_mut()
        .zip(port.bytes())
        .for_each(|(to, byte)| *to = byte as libc::c_char);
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
