//! Sockets for whole Ethernet frames.

use std::io;
use std::os::fd::AsRawFd;

use socket2::{Domain, SockAddr, SockAddrStorage, Socket, Type};

/// The shortest frame.
pub const FRAME_BYTES: usize = 60;

/// Opens a socket that never blocks, for one EtherType on one port. It has the port take frames for these group addresses.
#[allow(unsafe_code)]
pub fn open(index: u32, ether_type: u16, groups: &[[u8; 6]]) -> io::Result<Socket> {
    let socket = Socket::new(Domain::PACKET, Type::RAW, None)?;
    socket.set_nonblocking(true)?;
    let index = index as i32;
    let mut storage = SockAddrStorage::zeroed();
    // SAFETY: the storage is zeroed and large enough for any socket address.
    let local = unsafe {
        let link = storage.view_as::<libc::sockaddr_ll>();
        link.sll_family = libc::AF_PACKET as u16;
        link.sll_protocol = ether_type.to_be();
        link.sll_ifindex = index;
        SockAddr::new(storage, size_of::<libc::sockaddr_ll>() as u32)
    };
    socket.bind(&local)?;
    for address in groups {
        let mut group = libc::packet_mreq {
            mr_ifindex: index,
            mr_type: libc::PACKET_MR_MULTICAST as u16,
            mr_alen: 6,
            mr_address: [0; 8],
        };
        group.mr_address[..6].copy_from_slice(address);
        let option = (&raw const group).cast();
        let length = size_of_val(&group) as u32;
        // SAFETY: the option points at a `packet_mreq` of the length given.
        let code = unsafe {
            libc::setsockopt(
                socket.as_raw_fd(),
                libc::SOL_PACKET,
                libc::PACKET_ADD_MEMBERSHIP,
                option,
                length,
            )
        };
        nix::Error::result(code)?;
    }
    Ok(socket)
}
