//! Runs the few outside programs that the agent needs: those of the firmware, the firewalls, the network
//! managers, systemd and BIRD. Each has a deadline.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use nix::sys::signal::SigSet;

/// Fixed, so that the ssh user's `PATH` cannot choose what root runs.
const FOLDERS: [&str; 6] = [
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
];

/// The service's copy of hopring.
pub const INSTALLED: &str = "/usr/local/libexec/hopring";

/// A program that hung would keep the node locked and half changed.
pub const DEADLINE: Duration = Duration::from_secs(100);

/// How long after its deadline a program's output is still waited for.
const KILL_GRACE: Duration = Duration::from_secs(5);

pub struct Ran {
    pub stdout: String,
    pub stderr: String,
    /// Why it failed, if it did.
    pub complaint: Option<String>,
}

pub fn find(name: &str) -> Option<PathBuf> {
    FOLDERS
        .iter()
        .map(|folder| Path::new(folder).join(name))
        .find(|path| path.is_file())
}

pub fn has_systemd() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

/// Returns the program's output. No shell is involved.
pub fn run(program: &Path, arguments: &[&str]) -> io::Result<String> {
    let ran = attempt(program, arguments, DEADLINE)?;
    match ran.complaint {
        Some(complaint) => Err(io::Error::other(complaint)),
        None => Ok(ran.stdout),
    }
}

/// As [`run`], for a program whose output is of use even if it fails.
pub fn attempt(program: &Path, arguments: &[&str], deadline: Duration) -> io::Result<Ran> {
    let mut command = Command::new("timeout");
    command
        .args(["-s", "KILL", &deadline.as_secs().to_string()])
        .arg(program)
        .args(arguments)
        .env("PATH", FOLDERS.join(":"))
        .stdin(Stdio::null());
    let output = super::activity::wait_for(|| output_within(command, deadline + KILL_GRACE))?;
    let Some(output) = output else {
        let cause = format!(
            "{} did not end within {} s",
            program.display(),
            deadline.as_secs()
        );
        return Ok(Ran {
            stdout: String::new(),
            stderr: String::new(),
            complaint: Some(cause),
        });
    };
    let mut ran = Ran {
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        complaint: None,
    };
    if !output.status.success() {
        // mstconfig writes its errors to stdout.
        let on_stdout = ran.stdout.lines().find(|line| line.starts_with("-E-"));
        let said = on_stdout.or(ran.stderr.lines().next()).unwrap_or_default();
        ran.complaint = Some(format!(
            "{} failed ({}): {said}",
            program.display(),
            output.status
        ));
    }
    Ok(ran)
}

/// `None` if the output is still open after `longest`. A kill does not close it where the program is stuck in a
/// driver, or has left a daemon that holds it. The thread that reads it then stays behind.
fn output_within(mut command: Command, longest: Duration) -> io::Result<Option<Output>> {
    let (sender, receiver) = mpsc::channel();
    unblock_signals(&mut command);
    thread::Builder::new().spawn(move || sender.send(command.output()))?;
    receiver.recv_timeout(longest).ok().transpose()
}

/// The agent blocks the signals that would end it. A daemon that inherited that could not be stopped.
#[allow(unsafe_code)]
pub fn unblock_signals(command: &mut Command) {
    // SAFETY: between fork and exec this makes one system call, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
}

pub fn systemctl(arguments: &[&str]) -> io::Result<String> {
    let Some(systemctl) = find("systemctl") else {
        return Err(io::Error::other("systemctl is not installed"));
    };
    run(&systemctl, arguments)
}

/// Starts a program as a passing unit, with these options of systemd-run's. Returns false where there is no systemd.
pub fn start_unit(
    unit: &str,
    options: &[&str],
    program: &Path,
    arguments: &[&str],
) -> io::Result<bool> {
    let Some(systemd_run) = find("systemd-run") else {
        return Ok(false);
    };
    if !has_systemd() {
        return Ok(false);
    }
    // It fails unless an earlier one is still there, as while that waits to be restarted.
    let _ = systemctl(&["stop", unit]);
    let program = program.to_string_lossy();
    let words = [
        &["--unit", unit, "--collect"],
        options,
        &[&program],
        arguments,
    ]
    .concat();
    run(&systemd_run, &words)?;
    Ok(true)
}

/// systemd keeps this link for as long as a unit runs.
pub fn is_running(unit: &str) -> bool {
    Path::new("/run/systemd/units")
        .join(format!("invocation:{unit}"))
        .is_symlink()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_runs_within_its_deadline_does_not_look_like_a_stall() {
        let running = std::thread::spawn(|| run(&find("sleep").unwrap(), &["1"]));
        let mut was_waiting = false;
        while !running.is_finished() {
            was_waiting |= super::super::activity::read().1;
            std::thread::sleep(Duration::from_millis(10));
        }
        running.join().unwrap().unwrap();
        assert!(was_waiting);
    }

    fn complaint_of(script: &str) -> String {
        let ran = attempt(Path::new("sh"), &["-c", script], Duration::from_secs(1));
        ran.unwrap().complaint.unwrap()
    }

    #[test]
    fn a_program_that_hangs_is_killed_at_its_deadline() {
        assert!(complaint_of("sleep 60").starts_with("sh failed ("));
    }

    #[test]
    fn a_daemon_that_keeps_the_output_open_is_not_waited_for() {
        assert_eq!(
            complaint_of("setsid sleep 20 &"),
            "sh did not end within 1 s"
        );
    }
}
