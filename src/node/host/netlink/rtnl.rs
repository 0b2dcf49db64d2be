//! rtnetlink. Changes are the library's typed messages. Lists are read as raw attributes: the library refuses a whole
//! entry over one attribute that it cannot decode, such as an alias that is not UTF-8, and hopring needs only a few.

use std::io;

use netlink_packet_core::Emitable;
use netlink_packet_route::RouteNetlinkMessage as Message;

use super::attributes::{Attributes, Builder};
use super::socket::Socket;

/// The number that marks hopring's routes, rules, addresses and neighbours. No daemon listed in
/// iproute2's `rt_protos` uses it.
pub const PROTOCOL: u8 = 177;

/// An entry of one of the kernel's lists.
pub trait Listed: Sized {
    /// The list's name in messages, as `links`.
    const NAME: &str;
    /// The type of the message that asks for the list.
    const GET: u16;
    const HEADER_BYTES: usize;

    /// `header` has [`Self::HEADER_BYTES`]. `None` if the entry lacks something that all of its kind have.
    fn decode(header: &[u8], attributes: Attributes<'_>) -> Option<Self>;
}

pub fn socket() -> io::Result<Socket> {
    Socket::open(libc::NETLINK_ROUTE)
}

/// The entries of one address family or, with `AF_UNSPEC`, of all. An entry that cannot be decoded fails the list,
/// since it may be the very default route that shows a port to be the management port.
pub fn dump<T: Listed>(family: i32) -> io::Result<Vec<T>> {
    let mut request = vec![0; T::HEADER_BYTES];
    request[0] = family as u8;
    let mut entries = Vec::new();
    for reply in socket()?.dump(T::GET, &Builder::after(&request))? {
        // A kernel that lacks the family, as one without IPv6, lists all the others.
        if family != libc::AF_UNSPEC && reply.first() != request.first() {
            continue;
        }
        let Some(entry) = decode(&reply) else {
            return Err(io::Error::other(format!(
                "the kernel's list of {} has an entry that cannot be decoded",
                T::NAME
            )));
        };
        entries.push(entry);
    }
    Ok(entries)
}

fn decode<T: Listed>(reply: &[u8]) -> Option<T> {
    let (header, rest) = reply.split_at_checked(T::HEADER_BYTES)?;
    let attributes = Attributes::new(rest);
    if !attributes.is_well_formed() {
        return None;
    }
    T::decode(header, attributes)
}

pub fn change(request: &Message, flags: u16) -> io::Result<()> {
    let mut body = vec![0; request.buffer_len()];
    request.emit(&mut body);
    socket()?.request(request.message_type(), flags, &Builder::after(&body))?;
    Ok(())
}
