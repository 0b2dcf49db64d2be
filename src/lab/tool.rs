//! Runs the host's programs that the lab depends on.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use sha2::{Digest, Sha256};

use crate::error::{Context, Error, Result};

/// Each program, with the Debian packages that bring it and what it needs here.
const NEEDED: [(&str, &str); 11] = [
    ("qemu-system-x86_64", "qemu-system-x86"),
    ("qemu-img", "qemu-utils"),
    ("ssh", "openssh-client"),
    ("setpriv", "util-linux"),
    (
        "mmdebstrap",
        "mmdebstrap debian-archive-keyring fakechroot uidmap",
    ),
    ("fakeroot", "fakeroot"),
    ("mke2fs", "e2fsprogs"),
    ("xz", "xz-utils"),
    ("zstd", "zstd"),
    ("make", "make"),
    ("gcc", "gcc libelf1"),
];

/// Checks that the programs are installed. It names all that is missing at once, so that one install is enough.
pub fn require_all() -> Result<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders: Vec<PathBuf> = std::env::split_paths(&path).collect();
    folders.push("/usr/sbin".into());
    let mut programs = Vec::new();
    let mut packages = Vec::new();
    for (program, its_packages) in NEEDED {
        if !folders.iter().any(|folder| folder.join(program).is_file()) {
            programs.push(program);
            packages.push(its_packages);
        }
    }
    if programs.is_empty() {
        return Ok(());
    }
    Err(Error::could_not_run(format!(
        "the lab needs {}. Run: sudo apt-get install {}",
        programs.join(", "),
        packages.join(" ")
    )))
}

/// Runs `command` to its end. A failure carries the last of what it wrote to stderr.
pub fn run(command: &mut Command, doing: &str) -> Result<()> {
    let output = command.stdin(Stdio::null()).output().context(doing)?;
    if output.status.success() {
        return Ok(());
    }
    Err(Error::could_not_run(format!(
        "{doing}: {}\n{}",
        output.status,
        last_lines(&output.stderr)
    )))
}

/// Names what is built from these texts.
pub fn key<const N: usize>(recipe: [&str; N]) -> String {
    hex::encode(&Sha256::digest(recipe.concat())[..8])
}

pub fn last_lines(log: &[u8]) -> String {
    let text = String::from_utf8_lossy(log);
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(15)..].join("\n")
}
