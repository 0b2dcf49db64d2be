//! rtnetlink's typed messages.

use std::io;

use netlink_packet_core::{Emitable, ParseableParametrized};
use netlink_packet_route::RouteNetlinkMessage as Message;

use super::attributes::Builder;
use super::socket::Socket;

/// The number that marks hopring's routes, rules, addresses and neighbours. No daemon listed in
/// iproute2's `rt_protos` uses it.
pub const PROTOCOL: u8 = 177;

pub fn socket() -> io::Result<Socket> {
    Socket::open(libc::NETLINK_ROUTE)
}

/// An entry that the library cannot decode is left out, so that one exotic device does not stop all work on the node.
pub fn dump(request: &Message) -> io::Result<Vec<Message>> {
    let replies = socket()?.dump(request.message_type(), &body(request))?;
    // Each kind of object has its types in one order: NEW, DEL, GET (`rtnetlink.h`).
    let kind = request.message_type() - (libc::RTM_GETLINK - libc::RTM_NEWLINK);
    let decode = |reply: &Vec<u8>| {
        Message::parse_with_param(&reply[..], kind)
            .inspect_err(|error| tracing::info!("left out of a dump: {error}"))
            .ok()
    };
    Ok(replies.iter().filter_map(decode).collect())
}

pub fn change(request: &Message, flags: u16) -> io::Result<()> {
    socket()?
        .request(request.message_type(), flags, &body(request))
        .map(drop)
}

fn body(message: &Message) -> Builder {
    let mut bytes = vec![0; message.buffer_len()];
    message.emit(&mut bytes);
    Builder::after(&bytes)
}
