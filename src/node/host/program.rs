//! Runs the few outside programs that the agent needs: the firmware tool and the service manager's.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

/// Fixed, so that the ssh user's `PATH` cannot choose what root runs.
const FOLDERS: [&str; 6] = [
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
];

/// A program that hung would keep the node locked and half changed.
const DEADLINE: Duration = Duration::from_secs(100);

pub struct Ran {
    pub stdout: String,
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
    std::path::Path::new("/run/systemd/system").is_dir()
}

/// Returns its output. No shell is involved.
pub fn run(program: &Path, arguments: &[&str]) -> io::Result<String> {
    let Ran { stdout, complaint } = attempt(program, arguments, DEADLINE)?;
    complaint.map_or(Ok(stdout), |complaint| Err(io::Error::other(complaint)))
}

/// As [`run`], for a program whose output is of use even if it fails.
pub fn attempt(program: &Path, arguments: &[&str], deadline: Duration) -> io::Result<Ran> {
    super::activity::step();
    let output = Command::new("timeout")
        .args(["-s", "KILL", &deadline.as_secs().to_string()])
        .arg(program)
        .args(arguments)
        .env("PATH", FOLDERS.join(":"))
        .stdin(Stdio::null())
        .output()?;
    let (stdout, stderr) = (
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
    if output.status.success() {
        return Ok(Ran {
            stdout: stdout.into_owned(),
            complaint: None,
        });
    }
    // mstconfig writes its errors to stdout.
    let complaint = stdout
        .lines()
        .find(|line| line.starts_with("-E-"))
        .or(stderr.lines().next())
        .unwrap_or_default();
    let complaint = format!(
        "{} failed ({}): {complaint}",
        program.display(),
        output.status
    );
    Ok(Ran {
        stdout: stdout.into_owned(),
        complaint: Some(complaint),
    })
}

pub fn systemctl(arguments: &[&str]) -> io::Result<String> {
    run(
        &find("systemctl").ok_or_else(|| io::Error::other("systemctl is not installed"))?,
        arguments,
    )
}

/// systemd keeps this link for as long as a unit runs.
pub fn is_running(unit: &str) -> bool {
    Path::new("/run/systemd/units")
        .join(format!("invocation:{unit}"))
        .is_symlink()
}
