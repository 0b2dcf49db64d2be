//! Docker's own client, as the ssh user has it.

use std::ffi::OsStr;
use std::io;
use std::process::{Command, Stdio};

use super::host::program;

pub const PROGRAM: &str = "docker";

/// Returns what it prints. The error has the first thing that it complained of.
pub fn run(arguments: &[impl AsRef<OsStr>]) -> io::Result<String> {
    let mut command = Command::new(PROGRAM);
    program::unblock_signals(&mut command);
    let output = command
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .map_err(|error| io::Error::new(error.kind(), format!("docker cannot be run: {error}")))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let first = said.lines().next().unwrap_or_default();
        return Err(io::Error::other(format!("docker failed: {first}")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// `None` if Docker works, and lacks the image.
pub fn image_id(image: &str) -> io::Result<Option<String>> {
    match run(&["image", "inspect", "--format={{.Id}}", "--", image]) {
        Ok(id) => Ok(Some(id)),
        Err(error) if error.to_string().to_lowercase().contains("no such image") => Ok(None),
        Err(error) => Err(error),
    }
}
