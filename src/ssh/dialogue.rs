//! Answers one ssh's questions: from memory if they have been answered before, and otherwise from the terminal.
//!
//! A login that has asked keeps the terminal until it is over, so that one node's questions come together, and
//! a password is known to be right before another login uses it.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use nix::unistd::Pid;

use super::askpass::{Listener, Question};
use super::terminal::{Echo, Turn};
use crate::text::printable;

static ANSWERS: Mutex<BTreeMap<Key, Vec<u8>>> = Mutex::new(BTreeMap::new());
/// By host, why nothing more is asked or tried for it.
static GIVEN_UP: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

/// Since 8.5, ssh puts `(user@host)` before a question that the server wrote. Before, a node could pose any as ssh's own.
static MARKS_SERVERS_QUESTIONS: LazyLock<bool> = LazyLock::new(|| {
    let output = std::process::Command::new("ssh").arg("-V").output();
    output
        .ok()
        .and_then(|output| version(&String::from_utf8_lossy(&output.stderr)))
        >= Some((8, 5))
});

fn version(banner: &str) -> Option<(u32, u32)> {
    let mut numbers = banner
        .split_once("OpenSSH_")?
        .1
        .split(|c: char| !c.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

/// What an answer is remembered under.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    question: String,
    /// The only host whose logins may use it. Nodes behind forwarded ports all ask in the same words.
    host: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Subject {
    HostKey,
    Passphrase,
    Password,
    /// Such as a one-time code or a token's PIN.
    Other,
}

impl Subject {
    fn of(question: &str) -> Self {
        if question.starts_with("Enter passphrase for ") {
            Self::Passphrase
        } else if question.trim_end().to_lowercase().ends_with("password:") {
            Self::Password
        } else if !question.starts_with('(') && question.contains("continue connecting (yes/no") {
            Self::HostKey
        } else {
            Self::Other
        }
    }

    fn key(
        self,
        question: &str,
        host: &str,
        is_for_jump_host: bool,
        is_marked: bool,
    ) -> Option<Key> {
        let is_shared = match self {
            Self::HostKey => true,
            Self::Passphrase if is_marked => true,
            Self::Password if is_marked => is_for_jump_host,
            Self::Password if !is_for_jump_host => false,
            _ => return None,
        };
        Some(Key {
            question: question.into(),
            host: if is_shared { None } else { Some(host.into()) },
        })
    }
}

/// Whether a login may stop to ask the person.
#[derive(Clone, Copy, PartialEq)]
pub enum Asking {
    Allowed,
    Never,
}

pub struct Dialogue {
    listener: Listener,
    ssh: Pid,
    host: String,
    asking: Asking,
    turn: Option<Turn>,
    /// The last answer to each question that can be remembered.
    given: BTreeMap<Key, (Subject, Vec<u8>)>,
    has_answered: bool,
}

impl Dialogue {
    pub fn new(listener: Listener, ssh: Pid, host: &str, asking: Asking) -> Self {
        Self {
            listener,
            ssh,
            host: host.into(),
            asking,
            turn: None,
            given: BTreeMap::new(),
            has_answered: false,
        }
    }

    /// Answers until a question cannot be, and returns why.
    pub async fn serve(&mut self) -> String {
        loop {
            let (question, helper) = match self.listener.next(self.ssh).await {
                Ok(asked) => asked,
                Err(error) => return format!("ssh's question could not be read: {error}"),
            };
            match self.answer(&question).await {
                Ok(answer) => helper.answer(&answer).await,
                Err(cause) => return cause,
            }
        }
    }

    async fn answer(&mut self, question: &Question) -> Result<Vec<u8>, String> {
        if question.hint.as_deref() == Some("none") {
            tracing::warn!("{}", printable(&question.text));
            return Ok(Vec::new());
        }
        if let Some(cause) = GIVEN_UP.lock().expect("no holder panics").get(&self.host) {
            return Err(cause.clone());
        }
        self.has_answered = true;
        let subject = Subject::of(&question.text);
        let is_for_jump_host = question.asker != self.ssh.as_raw();
        let key = subject.key(
            &question.text,
            &self.host,
            is_for_jump_host,
            *MARKS_SERVERS_QUESTIONS,
        );
        let wrong = key
            .as_ref()
            .and_then(|key| self.given.remove(key))
            .map(|(_, answer)| answer);
        if recall(key.as_ref(), wrong.as_ref()).is_none()
            && self.turn.is_none()
            && self.asking == Asking::Allowed
        {
            self.turn = Some(Turn::wait().await);
        }
        // Another login may have had the answer in the meantime.
        let answer = match recall(key.as_ref(), wrong.as_ref()) {
            Some(answer) => answer,
            None => self.ask(question, subject, wrong.is_some()).await?,
        };
        if let Some(key) = key {
            self.given.insert(key, (subject, answer.clone()));
        }
        Ok(answer)
    }

    async fn ask(
        &self,
        question: &Question,
        subject: Subject,
        is_again: bool,
    ) -> Result<Vec<u8>, String> {
        let turn = self
            .turn
            .as_ref()
            .ok_or("ssh has a question, which was not asked for this node")?;
        let is_plain = subject == Subject::HostKey
            || question.hint.is_some()
            || question.text.starts_with("Please type");
        let again = if is_again {
            "That was not accepted.\n"
        } else {
            ""
        };
        let whose = if *MARKS_SERVERS_QUESTIONS {
            String::new()
        } else {
            format!("({}) ", self.host)
        };
        let echo = if is_plain { Echo::On } else { Echo::Off };
        let answer = turn
            .ask(&format!("{again}{whose}{}", question.text), echo)
            .await;
        answer.map_err(|error| self.give_up(format!("ssh had a question, but {error}")))
    }

    fn give_up(&self, cause: String) -> String {
        GIVEN_UP
            .lock()
            .expect("no holder panics")
            .insert(self.host.clone(), cause.clone());
        cause
    }

    /// Whether the login has waited for a person, which may have been longer than its server allows.
    pub fn has_waited(&self) -> bool {
        self.turn.is_some()
    }

    /// The login was refused, for `cause`. Returns whether that was in spite of an answer, and so is final.
    pub fn refused(&mut self, cause: &str) -> bool {
        self.given
            .retain(|_, (subject, _)| *subject != Subject::Password);
        if self.has_answered {
            self.give_up(cause.into());
        }
        self.has_answered
    }
}

/// The answer that is remembered under `key`. If that is the `wrong` one, it is forgotten.
fn recall(key: Option<&Key>, wrong: Option<&Vec<u8>>) -> Option<Vec<u8>> {
    let key = key?;
    let mut answers = ANSWERS.lock().expect("no holder panics");
    if answers.get(key) == wrong {
        answers.remove(key);
    }
    answers.get(key).cloned()
}

impl Drop for Dialogue {
    /// Remembers the answers, before the next login has its turn.
    fn drop(&mut self) {
        let mut answers = ANSWERS.lock().expect("no holder panics");
        for (key, (subject, answer)) in std::mem::take(&mut self.given) {
            if subject != Subject::HostKey || matches!(&answer[..], b"yes" | b"no") {
                answers.insert(key, answer);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSPHRASE: &str = "Enter passphrase for key '/home/a/.ssh/id_ed25519': ";

    /// `None` if the answer is forgotten, and otherwise whether other hosts' logins get it.
    fn is_shared(question: &str, is_for_jump_host: bool, is_marked: bool) -> Option<bool> {
        Subject::of(question)
            .key(question, "n1", is_for_jump_host, is_marked)
            .map(|key| key.host.is_none())
    }

    #[test]
    fn a_password_goes_only_to_the_host_that_it_was_typed_for() {
        for question in ["a@localhost's password: ", "(a@localhost) Password: "] {
            assert_eq!(is_shared(question, false, true), Some(false));
            assert_eq!(is_shared(question, true, true), Some(true));
        }
    }

    #[test]
    fn a_one_time_code_is_never_used_again() {
        assert_eq!(is_shared("(a@n1) Verification code: ", false, true), None);
    }

    #[test]
    fn a_passphrase_is_remembered_only_where_no_server_can_ask_for_it() {
        assert_eq!(is_shared(PASSPHRASE, false, true), Some(true));
        assert_eq!(
            is_shared(&format!("(a@n1) {PASSPHRASE}"), false, true),
            None
        );
        assert_eq!(is_shared(PASSPHRASE, false, false), None);
        assert_eq!(version("OpenSSH_8.0p1, OpenSSL 1.1.1k"), Some((8, 0)));
        assert_eq!(version("OpenSSH_10.0p2 Debian-7"), Some((10, 0)));
    }
}
