//! Starts the agent on a node, copying this binary there first if the node lacks it.

use std::sync::LazyLock;

use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::remote::Login;
use crate::node::protocol::{self, AGENT_FOLDER, GREETING, MAX_MESSAGE_BYTES};
use crate::text::printable;

const LOGIN: &str = "hopring-login";
const SEND: &str = "hopring-send";
const UNUSABLE: &str = "hopring-unusable";

static BINARY: LazyLock<Vec<u8>> = LazyLock::new(|| std::fs::read("/proc/self/exe").unwrap_or_default());
static PATH: LazyLock<String> =
    LazyLock::new(|| format!("{AGENT_FOLDER}/agent-{}", hex::encode(&Sha256::digest(&*BINARY)[..12])));

/// Where a node keeps its copy of this build.
pub fn agent_path() -> &'static str {
    &PATH
}

/// An empty file would run as a script, and say nothing.
fn is_there() -> String {
    format!("[ -x {0} ] && [ -s {0} ]", agent_path())
}

/// Sets `$s` to what makes a command root's, and reports the login.
/// Root owns /proc, except in a user namespace; asking that first saves starting `id`.
fn introduce() -> String {
    format!(
        "s= m=unlimited; [ -O /proc ] || [ $(id -u) = 0 ] || s=\"sudo -n\" m=$(ulimit -l); echo; echo {LOGIN} $m $SSH_CONNECTION"
    )
}

/// The copy is kept only once it is whole, on the disk and seen to run, and where only root can write.
fn receive_and_keep() -> String {
    let store = format!(
        "umask 022; mkdir -p {AGENT_FOLDER} && cd {AGENT_FOLDER} && cat >new$$ && test -s new$$ \
         && wc -c <new$$ | grep -qx $n && chmod 755 new$$ && ./new$$ --version >/dev/null && sync new$$ \
         && rm -f agent-* && mv new$$ {} && sync .; \
         rm -f {AGENT_FOLDER}/new$$; cat >/dev/null",
        agent_path()
    );
    format!("echo {SEND} $(uname -m); read n; head -c $n | $s sh -c \"{store}\"")
}

/// Starts the agent as root.
pub fn script() -> String {
    let (agent, is_there) = (agent_path(), is_there());
    format!(
        "{}; {is_there} && exec $s {agent} agent; $s true || exit; {}; {is_there} && exec $s {agent} agent; \
         p=$(command -v hopring) && exec $s \"$p\" agent; echo {UNUSABLE} $(uname -m)",
        introduce(),
        receive_and_keep()
    )
}

/// Starts the agent as the ssh user. sudo is used only to keep a copy for the next time, and is not needed.
pub fn job_script() -> String {
    let keep = format!("{} || {{ $s true 2>/dev/null && {{ {}; }}; }}", is_there(), receive_and_keep());
    format!("{}; {keep}; {}", introduce(), unprivileged_script())
}

/// For a user who may not be root: the copy lives in a temporary file for the length of the call.
pub fn unprivileged_script() -> String {
    let (agent, is_there) = (agent_path(), is_there());
    format!(
        "{is_there} && exec {agent} agent; echo; echo {SEND} $(uname -m); read n; f=$(mktemp) || exit; \
         head -c $n >$f; chmod 700 $f; exec 3<$f; rm $f; [ $n -gt 0 ] && /proc/self/fd/3 --version >/dev/null \
         && exec /proc/self/fd/3 agent; p=$(command -v hopring) && exec \"$p\" agent; echo {UNUSABLE} $(uname -m)"
    )
}

/// One line, without its end; `None` when the stream is over.
pub async fn read_line(from: &mut (impl AsyncBufRead + Unpin)) -> Result<Option<String>, String> {
    let mut line = Vec::new();
    let read = from.take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut line).await.unwrap_or(0);
    if read == MAX_MESSAGE_BYTES {
        return Err(format!("it sent a message longer than the limit of {} MiB", MAX_MESSAGE_BYTES >> 20));
    }
    Ok((read > 0).then(|| String::from_utf8_lossy(&line).trim_end().to_owned()))
}

/// Talks to the script until the agent greets. Lines of a chatty profile are passed over.
/// `None` if the connection ends first.
pub async fn shake_hands(
    from: &mut (impl AsyncBufRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
) -> Result<Option<Login>, String> {
    let mut login = Login::default();
    while let Some(line) = read_line(from).await? {
        match line.split(' ').collect::<Vec<_>>()[..] {
            [LOGIN, memlock, ref connection @ ..] => {
                let address = |at: usize| connection.get(at)?.split('%').next()?.parse().ok();
                login =
                    Login { memlock_kib: memlock.parse().ok(), connection: address(0).zip(address(2)).map(Into::into) };
            }
            [SEND, architecture] => {
                let binary = if architecture == std::env::consts::ARCH { &BINARY[..] } else { &[] };
                tracing::info!("copying the agent ({} bytes)", binary.len());
                // Written from the one copy: a buffer for each node would be most of the controller's memory.
                let size = format!("{}\n", binary.len());
                if to.write_all(size.as_bytes()).await.is_err() || to.write_all(binary).await.is_err() {
                    break;
                }
            }
            [UNUSABLE, architecture] => {
                return Err(format!(
                    "this hopring cannot run there ({}; its C library may be older, or {AGENT_FOLDER} unwritable or noexec). \
                     Install hopring {} on the node",
                    printable(architecture),
                    env!("CARGO_PKG_VERSION")
                ));
            }
            [GREETING, ..] if line == protocol::greeting() => return Ok(Some(login)),
            [GREETING, ..] => {
                let (theirs, ours) = (printable(&line), protocol::greeting());
                return Err(format!(
                    "its installed hopring is `{theirs}`, and this is `{ours}`. Install the same version"
                ));
            }
            _ => {}
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn neighbours(lines: &[u8]) -> Result<Option<Login>, String> {
        shake_hands(&mut &*lines, &mut Vec::new()).await
    }

    #[tokio::test]
    async fn a_chatty_profile_is_passed_over() {
        let lines = [
            &b"Gr\xfc\xdfe\r\nno newline\n"[..],
            format!("{LOGIN} 64 192.0.2.1 5 192.0.2.2 22\n{}\n", protocol::greeting()).as_bytes(),
        ]
        .concat();
        let login = neighbours(&lines).await.unwrap().unwrap();
        assert_eq!((login.memlock_kib, login.connection.unwrap()[1].to_string()), (Some(64), "192.0.2.2".into()));
    }

    #[tokio::test]
    async fn an_agent_of_another_version_is_refused() {
        let refusal = neighbours(b"hopring-agent 9.9.9 protocol 9\n").await.err().unwrap();
        assert!(refusal.contains("9.9.9") && refusal.contains("same version"), "{refusal}");
    }

    #[tokio::test]
    async fn a_message_past_the_limit_is_refused() {
        assert!(neighbours(&vec![b'x'; MAX_MESSAGE_BYTES + 1]).await.err().unwrap().contains("limit of 8 MiB"));
    }
}
