//! Files by which hopring's processes on one node take turns.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// For what must not outlive a boot.
pub const RUN: &str = "/run/hopring";

/// Only root can open it, since whoever can open a file can keep it locked.
pub fn file(name: &str) -> io::Result<File> {
    let path = Path::new(RUN).join(name);
    open(&path).map_err(|error| {
        io::Error::new(error.kind(), format!("opening {}: {error}", path.display()))
    })
}

fn open(path: &Path) -> io::Result<File> {
    fs::create_dir_all(RUN)?;
    File::options()
        .mode(0o600)
        .read(true)
        .append(true)
        .create(true)
        .open(path)
}
