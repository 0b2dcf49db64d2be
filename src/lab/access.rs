//! The way into a lab: its keys and its `ssh_config`.

use std::fs;
use std::process::Command;

use super::dir::LabDir;
use super::hardware::{Guest, Hardware};
use super::tool;
use crate::error::{Context, Result};

/// Makes the keys, in the current folder, and an `ssh_config` for guests that listen on these loopback ports.
pub fn write_ssh(dir: &LabDir, hardware: &Hardware, ports: &[u16]) -> Result<()> {
    keygen("login.key")?;
    let mut config = String::new();
    let mut known_hosts = String::new();
    let mut names = String::new();
    for (guest, port) in hardware.guests().zip(ports) {
        let name = &hardware.node(guest).name;
        known_hosts += &format!("{guest} {}", keygen(&format!("{guest}.key"))?);
        config += &format!("Host {name}\n    Port {port}\n    HostKeyAlias {guest}\n");
        names += &format!(" {name}");
    }
    let state = dir
        .state()
        .to_string_lossy()
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('%', "%%");
    config += &format!(
        "Host{names}
    HostName 127.0.0.1
    User admin
    IdentityFile \"{state}/login.key\"
    IdentitiesOnly yes
    IdentityAgent none
    UserKnownHostsFile \"{state}/known_hosts\"
    GlobalKnownHostsFile /dev/null
    StrictHostKeyChecking yes
    UpdateHostKeys no
    # The cheapest choices under emulation.
    KexAlgorithms curve25519-sha256
    Ciphers chacha20-poly1305@openssh.com
"
    );
    fs::write("known_hosts", known_hosts).context("writing the lab's known_hosts")?;
    fs::write(dir.ssh_config(), config).context(format!("writing {}", dir.ssh_config().display()))
}

/// Returns the public key's line.
fn keygen(file: &str) -> Result<String> {
    let mut command = Command::new("ssh-keygen");
    tool::run(
        command.args(["-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", file]),
        "running ssh-keygen",
    )?;
    fs::read_to_string(format!("{file}.pub")).context("reading a new key")
}

/// An ssh command that runs `words`, unchanged by the guest's shell, as root.
///
/// A login costs an emulated guest about a second, so these commands share one connection, which ends with the guest.
pub fn as_root(dir: &LabDir, guest: Guest, name: &str, words: &[impl AsRef<str>]) -> Command {
    let quoted: Vec<String> = words
        .iter()
        .map(|word| format!("'{}'", word.as_ref().replace('\'', r"'\''")))
        .collect();
    let mut ssh = Command::new("ssh");
    // The socket's path is relative because such a path holds at most 108 bytes.
    ssh.current_dir(dir.state())
        .arg("-F")
        .arg(dir.ssh_config())
        .args(["-S", &format!("{guest}.ssh")]);
    ssh.args([
        "-T",
        "-lroot",
        "-oBatchMode=yes",
        "-oLogLevel=error",
        "-oConnectTimeout=60",
    ]);
    ssh.args([
        "-oControlMaster=auto",
        "-oControlPersist=600",
        "-oServerAliveInterval=20",
    ]);
    ssh.arg(name).arg(quoted.join(" "));
    ssh
}
