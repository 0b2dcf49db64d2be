//! Starts a job's keeper, apart from the login that asks for it.
//!
//! It is put in a scope of systemd's, and not made a service. So it has the login's limits, groups and variables, which
//! are those that the job was checked against.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use nix::sys::stat::Mode;

use super::login;
use super::process::MEETING_TIMEOUT;
use crate::node::host::program;
use crate::node::job::server::own_binary;
use crate::node::job::socket::{self, Ask, Login};
use crate::node::poll::{Timeout, poll_until};
use crate::node::protocol::keeper::Order;

/// Returns what the user should know.
pub fn keeper(order: Order, umask: Mode) -> io::Result<Vec<String>> {
    let name = order.record.name.clone();
    let unit = format!("--unit=hopring-job-{name}-{}", order.record.id);
    let login = Login {
        umask: umask.bits(),
        environment: std::env::vars_os().collect(),
    };
    let ask = Ask::Keep(Box::new(order), login);

    let mut warnings = Vec::new();
    let mut answer = None;
    if let Some(manager) = manager()
        && let Some(systemd_run) = program::find("systemd-run")
    {
        let mut scope = Command::new(systemd_run);
        scope.args([manager, "--scope", "--quiet", "--collect", &unit, "--"]);
        scope.arg(own_binary());
        answer = launch(scope, &name, &ask)?;
    }
    if answer.is_none() {
        if login::is_in_a_session() && login::kills_at_logout() {
            warnings.push(format!(
                "systemd will end the job when this login ends (KillUserProcesses). {}",
                login::advice()
            ));
        }
        let mut plain = Command::new(own_binary());
        plain.arg0("hopring");
        answer = launch(plain, &name, &ask)?;
    }
    let answer = answer.ok_or_else(|| io::Error::other("the job's keeper did not start"))?;
    warnings.extend(answer.map_err(io::Error::other)?);
    Ok(warnings)
}

/// The systemd that can hold a scope. A user's own stops with their last login, unless it lingers.
fn manager() -> Option<&'static str> {
    if !program::has_systemd() {
        return None;
    }
    if nix::unistd::geteuid().is_root() {
        return Some("--system");
    }
    if login::is_in_a_session()
        && (login::lingers() || (login::kills_at_logout() && login::linger()))
    {
        return Some("--user");
    }
    None
}

/// The keeper's warnings or its refusal; `None` if the command has ended without starting one.
fn launch(
    mut command: Command,
    name: &str,
    ask: &Ask,
) -> io::Result<Option<Result<Vec<String>, String>>> {
    program::unblock_signals(&mut command);
    let mut child = command
        .args(["job", "keep", name])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let waiting = thread::spawn(move || child.wait());
    let mut timeout = Timeout::after(MEETING_TIMEOUT / 2);
    let reached = poll_until(&mut timeout, Duration::from_millis(2), || {
        let has_ended = waiting.is_finished();
        match socket::ask(name, ask) {
            Err(error) if error.kind() != io::ErrorKind::ConnectionRefused => Some(Err(error)),
            Err(_) if !has_ended => None,
            keeper => Some(Ok(keeper.ok())),
        }
    });
    match reached.transpose()?.flatten() {
        Some(keeper) => socket::receive(&keeper).map(Some),
        None => Ok(None),
    }
}
