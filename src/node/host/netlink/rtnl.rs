//! rtnetlink behind blocking calls. Each has its own socket, since a socket serves one dump at a time.

use std::io;

use futures_util::StreamExt;
use netlink_packet_core::{NLM_F_ACK, NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_route::RouteNetlinkMessage;
use netlink_sys::AsyncSocket;
use tokio::runtime::Runtime;

use super::{HEADER_BYTES, refusal};

pub struct Rtnl {
    handle: rtnetlink::Handle,
    runtime: Runtime,
}

impl Rtnl {
    /// Must be called, and used, off the threads that run async tasks.
    pub fn open() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let (mut connection, handle, _) = runtime.block_on(async { rtnetlink::new_connection() })?;
        let socket = connection.socket_mut().socket_mut();
        socket.set_cap_ack(true)?;
        socket.set_ext_ack(true)?;
        runtime.spawn(connection);
        Ok(Self { handle, runtime })
    }

    pub fn dump(&self, message: RouteNetlinkMessage) -> io::Result<Vec<RouteNetlinkMessage>> {
        self.exchange(message, NLM_F_DUMP)
    }

    pub fn change(&self, message: RouteNetlinkMessage, flags: u16) -> io::Result<()> {
        self.exchange(message, flags | NLM_F_ACK).map(drop)
    }

    fn exchange(&self, message: RouteNetlinkMessage, flags: u16) -> io::Result<Vec<RouteNetlinkMessage>> {
        let mut request = NetlinkMessage::from(message);
        request.header.flags = flags | NLM_F_REQUEST;
        let stream = self.handle.clone().request(request).map_err(io::Error::other)?;
        let mut replies = Vec::new();
        for reply in self.runtime.block_on(stream.collect::<Vec<_>>()) {
            match reply.payload {
                NetlinkPayload::InnerMessage(message) => replies.push(message),
                NetlinkPayload::Error(error) if error.code.is_some() => {
                    return Err(refusal(error.raw_code(), error.header.get(HEADER_BYTES..).unwrap_or_default()));
                }
                _ => {}
            }
        }
        Ok(replies)
    }
}
