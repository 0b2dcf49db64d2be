//! A generic netlink family, found by name.

use std::io;

use super::attributes::{Attributes, Builder};
use super::socket::Socket;

const HEADER_BYTES: usize = 4;

pub struct Family {
    socket: Socket,
    id: u16,
}

impl Family {
    pub fn open(name: &str) -> io::Result<Self> {
        let control = Self {
            socket: Socket::open(libc::NETLINK_GENERIC)?,
            id: libc::GENL_ID_CTRL as u16,
        };
        let request = Builder::default().text(libc::CTRL_ATTR_FAMILY_NAME as u16, name);
        let reply = control.request(libc::CTRL_CMD_GETFAMILY as u8, &request)?;
        let id = Attributes::new(&reply).number(libc::CTRL_ATTR_FAMILY_ID as u16);
        Ok(Self {
            id: id.ok_or(io::ErrorKind::Unsupported)? as u16,
            ..control
        })
    }

    /// The attributes of the reply; empty if there was only an acknowledgement.
    pub fn request(&self, command: u8, attributes: &Builder) -> io::Result<Vec<u8>> {
        let replies = self
            .socket
            .request(self.id, 0, &message(command, attributes))?;
        Ok(bodies(replies).pop().unwrap_or_default())
    }

    pub fn dump(&self, command: u8) -> io::Result<Vec<Vec<u8>>> {
        self.socket
            .dump(self.id, &message(command, &Builder::default()))
            .map(bodies)
    }
}

fn message(command: u8, attributes: &Builder) -> Builder {
    Builder::after(&[command, 1, 0, 0]).append(attributes)
}

fn bodies(replies: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    replies
        .iter()
        .map(|reply| reply.get(HEADER_BYTES..).unwrap_or_default().to_vec())
        .collect()
}
