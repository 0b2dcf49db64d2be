//! The one sudo password: where it comes from, and which nodes may be given it.
//!
//! Every wrong attempt counts towards locking an account, which the nodes may share. So one node tries the
//! password before any other does, and a node that has refused it never gets it again.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Mutex;

use tokio::sync::{MutexGuard, OnceCell};

use super::terminal::{self, Echo, Turn};

/// Some releases of sudo read at most 255 bytes, and would take the rest of the line for a second attempt.
const MAX_BYTES: usize = 254;
const NO_TERMINAL: &str = "sudo wants a password, and there is no terminal to ask on. \
    Pipe it to --sudo-password-stdin, allow NOPASSWD for this user, or log in as root";
const REFUSED: &str =
    "sudo refused the password, which was tried once. Run the command again with the right one";

static PASSWORD: OnceCell<Result<Password, String>> = OnceCell::const_new();
static FIRST_TRIAL: tokio::sync::Mutex<FirstTrial> =
    tokio::sync::Mutex::const_new(FirstTrial::Pending);
/// By node: that its sudo took the password, or why it is not to be sent there again.
static VERDICTS: Mutex<BTreeMap<String, Result<(), String>>> = Mutex::new(BTreeMap::new());

enum FirstTrial {
    Pending,
    Passed,
    FailedOn(String),
}

/// With its newline. It has neither `Debug` nor `Display`, so that it cannot reach a log.
struct Password(Vec<u8>);

impl Password {
    fn new(line: &[u8]) -> Result<Self, String> {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.is_empty() {
            Err("the sudo password is empty".into())
        } else if line.len() > MAX_BYTES {
            Err(format!(
                "the sudo password is longer than the limit of {MAX_BYTES} bytes"
            ))
        } else if line.contains(&b'\r') || line.contains(&0) {
            Err(
                "the sudo password has a carriage return or a NUL in it, where sudo would cut it"
                    .into(),
            )
        } else {
            Ok(Self([line, b"\n"].concat()))
        }
    }

    /// Takes one line from `input`, and not a byte more.
    fn read(mut input: impl Read) -> Result<Self, String> {
        let mut line = Vec::new();
        let mut byte = [0];
        while line.len() <= MAX_BYTES + 1 {
            match input.read_exact(&mut byte) {
                Ok(()) if byte != *b"\n" => line.extend(byte),
                Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
                    return Err(error.to_string());
                }
                _ => break,
            }
        }
        Self::new(&line)
    }

    async fn ask() -> Result<Self, String> {
        if !terminal::is_there() {
            return Err(NO_TERMINAL.into());
        }
        let line = Turn::wait()
            .await
            .ask("sudo password for the nodes: ", Echo::Off)
            .await;
        Self::new(&line.map_err(|error| format!("sudo wants a password, but {error}"))?)
    }
}

/// Takes the password from `input`, so that it is never asked for.
pub fn read_password(input: impl Read) -> Result<(), String> {
    let _ = PASSWORD.set(Ok(Password::read(input)?));
    Ok(())
}

/// One node's leave to use the password on one connection.
pub struct Attempt {
    node: String,
    password: Option<&'static Password>,
    /// Keeps the other nodes waiting, if this is the first.
    first: Option<MutexGuard<'static, FirstTrial>>,
}

impl Attempt {
    pub async fn begin(node: &str) -> Result<Self, String> {
        if let Some(Err(cause)) = VERDICTS.lock().expect("no holder panics").get(node) {
            return Err(cause.clone());
        }
        let password = PASSWORD.get_or_init(Password::ask).await.as_ref()?;
        let trial = FIRST_TRIAL.lock().await;
        let first = match &*trial {
            FirstTrial::Pending => Some(trial),
            FirstTrial::Passed => None,
            FirstTrial::FailedOn(other) => {
                return Err(format!(
                    "the sudo password was not tried, as {other} refused it"
                ));
            }
        };
        Ok(Self {
            node: node.into(),
            password: Some(password),
            first,
        })
    }

    /// What to write to sudo, which has prompted. It prompts again only if the password was wrong.
    pub fn answer(&mut self) -> Result<&'static [u8], String> {
        self.password
            .take()
            .map(|password| &password.0[..])
            .ok_or_else(|| self.refused())
    }

    /// sudo has started the command.
    pub fn passed(mut self) {
        if self.password.is_none() {
            self.record(Ok(()));
            if let Some(trial) = &mut self.first {
                **trial = FirstTrial::Passed;
            }
        }
    }

    /// The connection has ended, for `cause`. Returns why, if the node is not to get the password again.
    pub fn ended(mut self, stderr: &[String], cause: &str) -> Option<String> {
        if self.password.is_some() {
            return None;
        }
        // With `passwd_tries=1` there is no second prompt. These are the words of sudo and of sudo-rs.
        if stderr.iter().any(|line| {
            line.contains("incorrect password") || line.contains("incorrect authentication")
        }) {
            return Some(self.refused());
        }
        // A node that took it before is only going down.
        let mut verdicts = VERDICTS.lock().expect("no holder panics");
        verdicts
            .entry(self.node.clone())
            .or_insert_with(|| Err(cause.into()))
            .clone()
            .err()
    }

    fn refused(&mut self) -> String {
        self.record(Err(REFUSED.into()));
        if let Some(trial) = &mut self.first {
            **trial = FirstTrial::FailedOn(self.node.clone());
        }
        REFUSED.into()
    }

    fn record(&self, verdict: Result<(), String>) {
        VERDICTS
            .lock()
            .expect("no holder panics")
            .insert(self.node.clone(), verdict);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_line_is_read_and_the_rest_is_left() {
        for (given, left) in [
            (" a b \nrest", "rest"),
            (" a b \r\nrest", "rest"),
            (" a b ", ""),
        ] {
            let mut input = given.as_bytes();
            assert_eq!(Password::read(&mut input).ok().unwrap().0, b" a b \n");
            assert_eq!(input, left.as_bytes());
        }
    }

    #[test]
    fn a_line_that_sudo_would_take_for_two_attempts_or_none_is_refused() {
        let refusal = |input: &[u8]| Password::read(input).err().unwrap_or_default();
        assert!(refusal(b"\nsecret").contains("empty"));
        assert!(refusal(b"one\rtwo\n").contains("carriage return"));
        assert!(refusal(&[b'x'; MAX_BYTES + 1]).contains("limit"));
        assert_eq!(refusal(&[b'x'; MAX_BYTES]), "");
        assert!(Password::read(io::repeat(b'x')).is_err());
    }
}
