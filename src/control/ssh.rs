//! The system's ssh, so that `~/.ssh/config`, jump hosts and host-key checks all hold.

use std::process::Stdio;

use tokio::process::Command;

use crate::fabric::Ssh;
use crate::text::printable;

const OPTIONS: [&str; 8] = [
    "-Tax",
    "-oBatchMode=yes",
    "-oConnectTimeout=30",
    "-oServerAliveInterval=5",
    "-oServerAliveCountMax=4",
    "-oClearAllForwardings=yes",
    "-oRemoteCommand=none",
    "-oLogLevel=error",
];

/// What ssh and sudo print, and what that means.
const CAUSES: [(&str, &str); 9] = [
    ("Permission denied (", "ssh refused the key. hopring never asks for a password: load a key that the node accepts"),
    ("Host key verification failed", "its host key is unknown or has changed. Check it by logging in once with ssh"),
    ("Could not resolve hostname", "the name is unknown. Correct `host`, or add it to your ssh config"),
    ("password is required", "sudo wants a password. Allow NOPASSWD for this user, or log in as root"),
    ("sudoers", "this user may not use sudo. Allow NOPASSWD for it, or log in as root"),
    ("sudo: not found", "sudo is not installed. Install it, or log in as root"),
    ("ssh: connect to", "it is out of reach. Check that it is on, and that `ssh` gets through"),
    ("banner exchange", "it is out of reach. Check that it is on, and that `ssh` gets through"),
    ("kex_exchange_identification", "it is out of reach. Check that it is on, and that `ssh` gets through"),
];

/// Runs `script` with `sh` on `host`. The script passes through the user's login shell, whichever
/// that is, so it must be one line with no single quote, backslash or exclamation mark.
pub fn command(ssh: &Ssh, host: &str, script: &str) -> Command {
    debug_assert!(!script.contains(['\'', '\\', '!', '\n']));
    let mut command = Command::new("ssh");
    command.args(OPTIONS);
    if let Some(config) = &ssh.config {
        command.arg("-F").arg(config);
    }
    // ssh would let -l override a user given with the host.
    if let Some(user) = ssh.user.as_ref().filter(|_| !host.contains('@')) {
        command.arg("-l").arg(user);
    }
    command.args(["--", host, &format!("sh -c '{script}'")]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // Its own process group, so that Ctrl-C reaches hopring alone, which can then finish in order.
    command.process_group(0).kill_on_drop(true);
    command
}

/// Why a connection ended, from the last lines of its stderr.
pub fn explain(stderr: &[String]) -> String {
    let known =
        stderr.iter().rev().find_map(|line| Some((line, CAUSES.iter().find(|(text, _)| line.contains(text))?.1)));
    match (known, stderr.last()) {
        (Some((line, cause)), _) => format!("{cause} ({})", printable(line)),
        (None, Some(line)) => format!("the ssh connection ended ({})", printable(line)),
        (None, None) => "the ssh connection ended".into(),
    }
}
