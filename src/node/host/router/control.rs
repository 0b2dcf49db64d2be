//! BIRD's control socket. A reply's lines begin with a code, and its last has a space after that (`doc/reply_codes`).

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use socket2::{Domain, SockAddr, Socket, Type};

const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// A daemon that runs at all greets at once.
const GREETING_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Control(BufReader<UnixStream>);

/// Whether a daemon has the socket, whether or not it answers.
pub fn is_listening(socket: &Path) -> io::Result<bool> {
    match connect(socket) {
        Ok(stream) => Ok(stream.is_some()),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(true),
        Err(error) => Err(error),
    }
}

/// It does not wait for room in the queue of a daemon that has stopped.
fn connect(path: &Path) -> io::Result<Option<UnixStream>> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    if let Err(error) = socket.connect(&SockAddr::unix(path)?) {
        return match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => Ok(None),
            _ => Err(error),
        };
    }
    socket.set_nonblocking(false)?;
    Ok(Some(socket.into()))
}

impl Control {
    /// `None` if no daemon listens there.
    pub fn open(socket: &Path) -> io::Result<Option<Self>> {
        Self::greeted(socket).map_err(|error| {
            if error.kind() != io::ErrorKind::WouldBlock {
                return error;
            }
            io::Error::other(format!(
                "BIRD runs, but does not answer. End it there with `sudo pkill -KILL -f '^[^ ]*bird .*{}'`",
                socket.display()
            ))
        })
    }

    fn greeted(socket: &Path) -> io::Result<Option<Self>> {
        let Some(stream) = connect(socket)? else {
            return Ok(None);
        };
        stream.set_read_timeout(Some(GREETING_TIMEOUT))?;
        let mut control = Self(BufReader::new(stream));
        let Err(error) = control.reply() else {
            control.0.get_ref().set_read_timeout(Some(REPLY_TIMEOUT))?;
            return Ok(Some(control));
        };
        match error.kind() {
            // It was just ending.
            io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => Ok(None),
            _ => Err(error),
        }
    }

    /// The reply's lines, without their codes.
    pub fn ask(&mut self, command: &str) -> io::Result<Vec<String>> {
        writeln!(self.0.get_mut(), "{command}")?;
        self.reply()
    }

    fn reply(&mut self) -> io::Result<Vec<String>> {
        let mut lines = Vec::new();
        for line in (&mut self.0).lines() {
            let line = line.map_err(|error| {
                io::Error::new(error.kind(), format!("BIRD does not answer: {error}"))
            })?;
            let coded = line
                .split_at_checked(5)
                .filter(|(code, _)| code.starts_with(|c: char| c.is_ascii_digit()));
            let (code, text) = coded.unwrap_or(("", &line));
            if code.starts_with(['8', '9']) {
                return Err(io::Error::other(format!("BIRD refuses: {text}")));
            }
            lines.push(text.trim().to_owned());
            if code.ends_with(' ') {
                return Ok(lines);
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}
