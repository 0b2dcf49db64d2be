//! The kernel's account of a TCP connection.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd};

/// The segments that were sent again, less those that the peer then said it had twice.
/// Before Linux 4.19 the latter are not counted, and stay zero.
pub fn resent(socket: BorrowedFd<'_>) -> Option<u64> {
    let info = read(socket)?;
    Some(
        info.tcpi_total_retrans
            .saturating_sub(info.tcpi_dsack_dups)
            .into(),
    )
}

/// The path's MTU, and the most that the connection puts in one segment just now.
pub fn mtu_and_segment(socket: BorrowedFd<'_>) -> Option<(usize, usize)> {
    let info = read(socket)?;
    Some((info.tcpi_pmtu as usize, info.tcpi_snd_mss as usize))
}

fn read(socket: BorrowedFd<'_>) -> Option<libc::tcp_info> {
    // SAFETY: the struct is plain numbers.
    let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
    let mut length = size_of_val(&info) as libc::socklen_t;
    let place = (&raw mut info).cast();
    // SAFETY: the kernel writes no more of the struct than `length` allows.
    let status = unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::IPPROTO_TCP,
            libc::TCP_INFO,
            place,
            &mut length,
        )
    };
    if status == 0 { Some(info) } else { None }
}
