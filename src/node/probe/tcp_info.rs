//! The TCP socket options that no library wraps: the kernel's account of a connection, and its low-water mark.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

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

/// The time since anything came from the peer.
pub fn silence(socket: BorrowedFd<'_>) -> Option<Duration> {
    let info = read(socket)?;
    let millis = info.tcpi_last_ack_recv.min(info.tcpi_last_data_recv);
    Some(Duration::from_millis(millis.into()))
}

/// Grows the receive buffer to hold at least this much. Raising the low-water mark for a moment does that,
/// and unlike `SO_RCVBUF` it leaves the kernel free to grow the buffer further.
pub fn grow_receive_buffer(socket: BorrowedFd<'_>, bytes: usize) -> io::Result<()> {
    set_low_water_mark(socket, bytes as libc::c_int)?;
    set_low_water_mark(socket, 1)
}

fn set_low_water_mark(socket: BorrowedFd<'_>, bytes: libc::c_int) -> io::Result<()> {
    let length = size_of_val(&bytes) as libc::socklen_t;
    let place = (&raw const bytes).cast();
    // SAFETY: the kernel reads `length` bytes at `place`, which is that long.
    let status = unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_RCVLOWAT,
            place,
            length,
        )
    };
    if status != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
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
