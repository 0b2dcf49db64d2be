//! The system's ssh, so that `~/.ssh/config`, jump hosts and host-key checks all hold.

use std::io;
use std::net::Ipv4Addr;
use std::process::Stdio;

use nix::unistd::Pid;
use tokio::process::{Child, Command};

use super::askpass::Listener;
use super::dialogue::{Asking, Dialogue};
use super::terminal;
use crate::fabric::Ssh;
use crate::text::printable;

const OPTIONS: [&str; 7] = [
    "-Tax",
    "-oConnectTimeout=30",
    "-oServerAliveInterval=5",
    "-oServerAliveCountMax=4",
    "-oClearAllForwardings=yes",
    "-oRemoteCommand=none",
    "-oLogLevel=error",
];

const DENIED: &str = "Permission denied (";
const UNVERIFIED: &str = "Host key verification failed";

/// What ssh prints when it could not ask, and what that means.
const CAUSES_WITHOUT_TERMINAL: [(&str, &str); 2] = [
    (
        DENIED,
        "ssh refused the key, and there is no terminal to ask for a password or passphrase on. \
         Run hopring from one, or load a key that the node accepts with ssh-add",
    ),
    (
        UNVERIFIED,
        "its host key is unknown or has changed, and there is no terminal to ask on. Check it by logging in once with ssh",
    ),
];

/// What ssh and sudo print, and what that means.
const CAUSES: [(&str, &str); 11] = [
    (
        DENIED,
        "ssh refused the login. Check the user, and its key or password",
    ),
    (
        UNVERIFIED,
        "its host key was not accepted, or has changed. Check it by logging in once with ssh",
    ),
    (
        "Could not resolve hostname",
        "the name is unknown. Correct `host`, or add it to your ssh config",
    ),
    (
        "sudoers",
        "this user may not use sudo. Allow that, or log in as root",
    ),
    (
        "afraid I can't do that",
        "this user may not use sudo. Allow that, or log in as root",
    ),
    (
        "must have a tty",
        "sudo insists on a terminal. Turn off `requiretty` for this user, or log in as root",
    ),
    (
        "sudo: command not found",
        "sudo is not installed. Install it, or log in as root",
    ),
    (
        "sudo: not found",
        "sudo is not installed. Install it, or log in as root",
    ),
    (
        "ssh: connect to",
        "it is out of reach. Check that it is on, and that `ssh` gets through",
    ),
    (
        "banner exchange",
        "it is out of reach. Check that it is on, and that `ssh` gets through",
    ),
    (
        "kex_exchange_identification",
        "it is out of reach. Check that it is on, and that `ssh` gets through",
    ),
];

/// The questions of one ssh. Without a terminal it has none.
pub struct Questions(pub Option<Dialogue>);

impl Questions {
    /// Answers them while `work` runs. The error is why one could not be answered.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> Result<T, String> {
        let Some(dialogue) = &mut self.0 else {
            return Ok(work.await);
        };
        tokio::select! {
            done = work => Ok(done),
            cause = dialogue.serve() => Err(cause),
        }
    }
}

/// Runs the first of `script` with `sh` on `host`, with the others as `$1` and so on. They pass through the user's
/// login shell, whichever that is, so each must be one line with no single quote, backslash or exclamation mark.
pub fn start(
    ssh: &Ssh,
    host: &str,
    options: &[String],
    script: &[String],
    asking: Asking,
) -> io::Result<(Child, Questions)> {
    debug_assert!(!script.concat().contains(['\'', '\\', '!', '\n']));
    let mut command = Command::new("ssh");
    command.args(options).args(OPTIONS);
    // Either way it has its own process group, so that Ctrl-C reaches hopring alone, which can then finish in order.
    let listener = if terminal::is_there() {
        Some(Listener::attach(&mut command)?)
    } else {
        command.arg("-oBatchMode=yes").process_group(0);
        None
    };
    let arguments: String = script[1..]
        .iter()
        .map(|argument| format!(" '{argument}'"))
        .collect();
    aim(&mut command, ssh, host).arg(format!("sh -c '{}' sh{arguments}", script[0]));
    let child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let pid = Pid::from_raw(child.id().expect("it has not been waited for") as i32);
    Ok((
        child,
        Questions(listener.map(|listener| Dialogue::new(listener, pid, host, asking))),
    ))
}

fn aim<'a>(command: &'a mut Command, ssh: &Ssh, host: &str) -> &'a mut Command {
    if let Some(config) = &ssh.config {
        command.arg("-F").arg(config);
    }
    // ssh would let -l override a user given with the host.
    if let Some(user) = &ssh.user
        && !host.contains('@')
    {
        command.arg("-l").arg(user);
    }
    command.args(["--", host])
}

/// Options that take ssh to `host` at another address, with `neighbour` as a jump host. The host key must be the one
/// that it has always had. Its usual port may be a forwarded one, so the second try is sshd's own.
pub async fn ways_through(
    ssh: &Ssh,
    host: &str,
    address: Ipv4Addr,
    neighbour: &str,
) -> Vec<Vec<String>> {
    let mut query = Command::new("ssh");
    let output = aim(query.arg("-G"), ssh, host)
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await;
    let settings = output
        .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
        .unwrap_or_default();
    let Some((name, port)) = setting(&settings, "hostname").zip(setting(&settings, "port")) else {
        return Vec::new();
    };
    let known_as = if port == "22" {
        name.to_owned()
    } else {
        format!("[{name}]:{port}")
    };
    let known_as = setting(&settings, "hostkeyalias").unwrap_or(&known_as);
    let jump = jump_host(ssh, neighbour);
    let mut ports = vec![port];
    if port != "22" {
        ports.push("22");
    }
    let mut ways = Vec::new();
    for port in ports {
        ways.push(vec![
            format!("-oProxyJump={jump}"),
            format!("-oHostName={address}"),
            format!("-oPort={port}"),
            format!("-oHostKeyAlias={known_as}"),
            "-oControlPath=none".into(),
            "-oCheckHostIP=no".into(),
            "-oConnectTimeout=10".into(),
        ]);
    }
    ways
}

/// The value of `key` in what `ssh -G` prints.
fn setting<'a>(settings: &'a str, key: &str) -> Option<&'a str> {
    settings
        .lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(' '))
}

/// `host` as `ProxyJump` takes it.
fn jump_host(ssh: &Ssh, host: &str) -> String {
    let (user, machine) = match host.rsplit_once('@') {
        Some((user, machine)) => (Some(user), machine),
        None => (ssh.user.as_deref(), host),
    };
    let user = user.map(|user| format!("{user}@")).unwrap_or_default();
    if machine.contains(':') {
        format!("{user}[{machine}]")
    } else {
        format!("{user}{machine}")
    }
}

/// Whether ssh ended because one side would not have the other, and not because the connection failed.
pub fn is_refusal(stderr: &[String]) -> bool {
    let refusals = [DENIED, UNVERIFIED, "Too many authentication failures"];
    stderr
        .iter()
        .any(|line| refusals.iter().any(|refusal| line.contains(refusal)))
}

/// Why a connection ended, from the last lines of its stderr.
pub fn explain(stderr: &[String]) -> String {
    let unasked = if terminal::is_there() {
        &[][..]
    } else {
        &CAUSES_WITHOUT_TERMINAL
    };
    for line in stderr.iter().rev() {
        for (text, cause) in unasked.iter().chain(&CAUSES) {
            if line.contains(text) {
                return format!("{cause} ({})", printable(line));
            }
        }
    }
    match stderr.last() {
        Some(line) => format!("the ssh connection ended ({})", printable(line)),
        None => "the ssh connection ended".into(),
    }
}
