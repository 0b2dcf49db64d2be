//! Starts the agent on a node, through sudo if need be, and copies it there first if the node lacks it.

use std::net::IpAddr;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

use super::agents;
use super::remote::{Answer, Login, NodeError};
use super::sudo::Attempt;
use crate::node::protocol::{self, AGENT_FOLDER, GREETING, MAX_MESSAGE_BYTES};
use crate::text::printable;
use crate::units::shortened;

// The lines by which the scripts say how far they are.
const LOGIN: &str = "hopring-login";
const SUDO: &str = "hopring-sudo";
const ROOT: &str = "hopring-root";
const SEND: &str = "hopring-send";
const WHY: &str = "hopring-why";
const UNUSABLE: &str = "hopring-unusable";

/// What sudo prints when it reads the password. It is given with the percent sign doubled, so only sudo prints this.
pub const SUDO_PROMPT: &str = "hopring-%-password";
/// A shell word for the node's own hopring. The PATH of a command run by ssh lacks what a profile adds.
pub const INSTALLED: &str =
    "\"$(PATH=$PATH:/usr/local/bin:$HOME/.cargo/bin:$HOME/.local/bin; command -v hopring)\"";

/// An empty file would run as a script, and say nothing.
fn is_there() -> String {
    format!("[ -x {0} ] && [ -s {0} ]", agents::path())
}

/// Sets `$s` to what makes a command root's, and reports the login.
/// A job may lock as much memory as the hard limit allows: SELinux lowers the soft one at a login, whatever is configured.
/// Root owns /proc, except in a user namespace; asking that first saves starting `id`.
fn introduce() -> String {
    format!(
        "s= m=unlimited; [ -O /proc ] || [ $(id -u) = 0 ] || s=\"sudo -n\" m=$(ulimit -Hl)/$(ulimit -Sl); ulimit -Sl ${{m%/*}} 2>/dev/null; echo; echo {LOGIN} $m $SSH_CONNECTION"
    )
}

/// For root to run. The copy is kept only once it is whole, on the disk and seen to run, and where only root can write.
/// Other builds go only afterwards, and this one never, since another controller may be about to start it.
fn receive_and_keep() -> String {
    format!(
        "echo {SEND} $(uname -m); read n; e=$(head -c $n | {{ umask 022; mkdir -p {AGENT_FOLDER} && cd {AGENT_FOLDER} \
         && cat >new$$ && test -s new$$ && wc -c <new$$ | grep -qx $n && chmod 755 new$$ && ./new$$ --version >/dev/null \
         && sync new$$ && mv new$$ {0} && sync . && for f in $PWD/agent-*; do [ $f = {0} ] || rm -f $f; done; \
         rm -f {AGENT_FOLDER}/new$$; cat >/dev/null; }} 2>&1); echo {WHY} $e",
        agents::path()
    )
}

/// Runs a copy from a temporary file that has no name, in the first of `folders` that allows it.
fn receive_and_run(folders: &str) -> String {
    format!(
        "for d in {folders}; do f=$(mktemp -p $d 2>/dev/null) || continue; echo {SEND} $(uname -m); read n; \
         e=$(head -c $n | {{ cat >$f; cat >/dev/null; }} 2>&1); chmod 700 $f; exec 3<$f; rm $f; \
         [ $n -gt 0 ] && [ -z \"$e\" ] && e=$(/proc/self/fd/3 --version 2>&1) && exec /proc/self/fd/3 agent; \
         echo {WHY} $d: $e; done"
    )
}

/// Starts the agent as root.
///
/// The usual login takes one `sudo -n`, whose status is 1 if it refuses; the agent's never is. A sudo that wants a
/// password is started only once the controller has one, since PAM counts a prompt that is left as a failure. It is
/// started once, whatever it remembers, and in the shell's place, so that nothing else is there to read the password.
pub fn script() -> Vec<String> {
    let agent = agents::path();
    let is_there = is_there();
    let prompt = SUDO_PROMPT.replace('%', "%%");
    let as_user = format!(
        "{}; {is_there} && {{ [ \"$s\" ] || exec {agent} agent; $s {agent} agent; e=$?; [ $e = 1 ] || exit $e; }}; \
         [ -z \"$s\" ] || e=$(LC_ALL=C $s true 2>&1) || case $e in \
         *\"is required\"*) echo {SUDO}; read e || exit; s=\"env LC_ALL=C sudo -S -p {prompt}\";; \
         *) echo \"$e\" >&2; exit 1;; esac; exec $s sh -c \"$1\" sh {INSTALLED}",
        introduce()
    );
    let as_root = format!(
        "echo; echo {ROOT}; {is_there} || {{ {}; }}; {is_there} && exec {agent} agent; {}; \
         [ \"$1\" ] && exec \"$1\" agent; echo {UNUSABLE} $(uname -m)",
        receive_and_keep(),
        receive_and_run("/dev/shm /tmp")
    );
    vec![as_user, as_root]
}

/// Starts the agent as the ssh user. sudo is used only to keep a copy for the next time, and only if it needs no password.
pub fn job_script() -> Vec<String> {
    let keep = format!(
        "{} || {{ $s true 2>/dev/null && $s sh -c \"$1\"; }}",
        is_there()
    );
    vec![
        format!("{}; {keep}; {}", introduce(), start_unprivileged()),
        receive_and_keep(),
    ]
}

/// Starts the agent as the ssh user, and leaves nothing on the node.
pub fn unprivileged_script() -> Vec<String> {
    vec![start_unprivileged()]
}

/// For a user who may not be root: the copy lives in a temporary file for the length of the call.
fn start_unprivileged() -> String {
    let agent = agents::path();
    let is_there = is_there();
    format!(
        "{is_there} && exec {agent} agent; echo; {}; p={INSTALLED}; [ \"$p\" ] && exec \"$p\" agent; \
         echo {UNUSABLE} $(uname -m)",
        receive_and_run("${TMPDIR:-/tmp} /dev/shm")
    )
}

/// One line, without its end; `None` when the stream is over.
pub async fn read_line(from: &mut (impl AsyncBufRead + Unpin)) -> Result<Option<String>, String> {
    let mut line = Vec::new();
    let read = from
        .take(MAX_MESSAGE_BYTES as u64)
        .read_until(b'\n', &mut line)
        .await
        .unwrap_or(0);
    if read == MAX_MESSAGE_BYTES {
        return Err(format!(
            "it sent a message longer than the limit of {} MiB",
            MAX_MESSAGE_BYTES >> 20
        ));
    }
    if read == 0 {
        return Ok(None);
    }
    Ok(Some(String::from_utf8_lossy(&line).trim_end().to_owned()))
}

/// The controller's side of one of these scripts.
pub struct Handshake<'a> {
    node: &'a str,
    /// Gets a message whenever [`SUDO_PROMPT`] is printed.
    sudo_prompts: mpsc::Receiver<()>,
    /// There from when the script wants the sudo password until it is root.
    pub sudo: Option<Attempt>,
}

impl<'a> Handshake<'a> {
    pub fn new(node: &'a str, sudo_prompts: mpsc::Receiver<()>) -> Self {
        Self {
            node,
            sudo_prompts,
            sudo: None,
        }
    }

    /// Talks to the script until the agent greets. Lines of a chatty profile are passed over.
    /// `None` if the connection ends first. A write that fails is left for the next read to find.
    pub async fn run(
        &mut self,
        from: &mut (impl AsyncBufRead + Unpin),
        to: &mut (impl AsyncWrite + Unpin),
    ) -> Answer<Option<Login>> {
        let mut login = Login::default();
        // Why the node was sent no agent.
        let mut lacking = None;
        // What the node said each time that a copy could not be kept or run.
        let mut complaints = Vec::new();
        while let Some(line) = self.next_line(from, to).await? {
            match line.split(' ').collect::<Vec<_>>()[..] {
                [LOGIN, memlock, ref connection @ ..] => {
                    let connection = connection_addresses(connection);
                    let (hard, soft) = memlock.split_once('/').unwrap_or((memlock, memlock));
                    login = Login {
                        memlock_kib: hard.parse().ok(),
                        soft_memlock_kib: soft.parse().ok(),
                        connection,
                    };
                }
                [SUDO] if self.sudo.is_none() => {
                    self.sudo = Some(
                        Attempt::begin(self.node)
                            .await
                            .map_err(NodeError::Refused)?,
                    );
                    let _ = to.write_all(b"\n").await;
                }
                [ROOT] => {
                    if let Some(attempt) = self.sudo.take() {
                        attempt.passed();
                    }
                }
                [SEND, architecture] => {
                    let binary = match agents::binary_for(architecture) {
                        Ok(binary) => binary,
                        Err(cause) => {
                            lacking = Some(cause);
                            &[]
                        }
                    };
                    tracing::info!("copying the agent ({} bytes)", binary.len());
                    // Written from the one copy: a buffer for each node would be most of the controller's memory.
                    let _ = to.write_all(format!("{}\n", binary.len()).as_bytes()).await;
                    let _ = to.write_all(binary).await;
                }
                [WHY, _, ..] if complaints.len() < 4 => {
                    complaints.push(shortened(&line[WHY.len() + 1..], 200))
                }
                [UNUSABLE, architecture] => {
                    return Err(lacking.map_or_else(
                        || cannot_run(architecture, &complaints),
                        NodeError::Refused,
                    ));
                }
                [GREETING, ..] if line == protocol::greeting() => return Ok(Some(login)),
                [GREETING, ..] => {
                    let theirs = printable(&line);
                    let ours = protocol::greeting();
                    let otherwise = lacking
                        .map(|cause| format!(", or send it one: {cause}"))
                        .unwrap_or_default();
                    return Err(NodeError::Unreachable(format!(
                        "its installed hopring is `{theirs}`, and this is `{ours}`. Install the same version{otherwise}"
                    )));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// Answers sudo while it waits. The password is written only to a sudo that has just prompted for it.
    async fn next_line(
        &mut self,
        from: &mut (impl AsyncBufRead + Unpin),
        to: &mut (impl AsyncWrite + Unpin),
    ) -> Answer<Option<String>> {
        let mut line = std::pin::pin!(read_line(from));
        loop {
            tokio::select! {
                biased;
                line = &mut line => return line.map_err(NodeError::Unreachable),
                Some(()) = self.sudo_prompts.recv() => if let Some(sudo) = &mut self.sudo {
                    let _ = to.write_all(sudo.answer().map_err(NodeError::Refused)?).await;
                },
            }
        }
    }
}

/// The client's and the server's address, from the words of `$SSH_CONNECTION`.
fn connection_addresses(words: &[&str]) -> Option<[IpAddr; 2]> {
    let [client, _, server, ..] = words else {
        return None;
    };
    Some([without_zone(client)?, without_zone(server)?])
}

fn without_zone(address: &str) -> Option<IpAddr> {
    address.split('%').next()?.parse().ok()
}

fn cannot_run(architecture: &str, complaints: &[String]) -> NodeError {
    let architecture = printable(architecture);
    let version = env!("CARGO_PKG_VERSION");
    let said = complaints.join("; ");
    let remedy = if said.contains("GLIBC") {
        format!(
            "Its C library is older. Add --agent FILE with bin/hopring from hopring-{version}-{architecture}.tar.gz, \
             which scripts/dist builds for glibc 2.28"
        )
    } else {
        format!("Make room in {AGENT_FOLDER} and allow programs there")
    };
    NodeError::Unreachable(format!(
        "this hopring cannot run there ({said}). {remedy}, or install hopring {version} on the node"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn neighbours(lines: &[u8]) -> Result<Option<Login>, String> {
        let mut handshake = Handshake::new("n1", mpsc::channel(1).1);
        handshake
            .run(&mut &*lines, &mut Vec::new())
            .await
            .map_err(|error| error.to_string())
    }

    #[tokio::test]
    async fn a_chatty_profile_is_passed_over() {
        let lines = [
            &b"Gr\xfc\xdfe\r\nno newline\n"[..],
            format!(
                "{LOGIN} 64 192.0.2.1 5 192.0.2.2 22\n{}\n",
                protocol::greeting()
            )
            .as_bytes(),
        ]
        .concat();
        let login = neighbours(&lines).await.unwrap().unwrap();
        assert_eq!(
            (login.memlock_kib, login.connection.unwrap()[1].to_string()),
            (Some(64), "192.0.2.2".into())
        );
    }

    #[tokio::test]
    async fn an_agent_of_another_version_is_refused() {
        let refusal = neighbours(b"hopring-agent 9.9.9 protocol 9\n")
            .await
            .err()
            .unwrap();
        assert!(
            refusal.contains("9.9.9") && refusal.contains("same version"),
            "{refusal}"
        );
    }

    #[tokio::test]
    async fn a_message_past_the_limit_is_refused() {
        assert!(
            neighbours(&vec![b'x'; MAX_MESSAGE_BYTES + 1])
                .await
                .err()
                .unwrap()
                .contains("limit of 8 MiB")
        );
    }
}
