//! Writes and removes files so that a crash leaves the old contents or the new.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use crate::files::{swap_in, sync_folder};

pub fn write(path: impl AsRef<Path>, mode: u32, contents: impl Read) -> io::Result<()> {
    let path = path.as_ref();
    let written = fs::create_dir_all(folder_of(path)).and_then(|()| swap_in(path, mode, contents));
    written.map_err(|error| {
        io::Error::new(error.kind(), format!("writing {}: {error}", path.display()))
    })
}

pub fn remove(path: impl AsRef<Path>) -> io::Result<()> {
    let path = path.as_ref();
    let removed = fs::remove_file(path).and_then(|()| sync_folder(folder_of(path)));
    unless_gone(path, removed)
}

pub fn rename(from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
    let from = from.as_ref();
    let to = to.as_ref();
    let renamed = fs::rename(from, to).and_then(|()| sync_folder(folder_of(to)));
    renamed.map_err(|error| io::Error::other(format!("renaming {}: {error}", from.display())))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub fn is_disk_full(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
    )
}

/// A mount point is only emptied.
pub fn remove_folder(path: impl AsRef<Path>) -> io::Result<()> {
    let path = path.as_ref();
    let removed = fs::remove_dir_all(path);
    if removed.is_err() && fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) {
        return Ok(());
    }
    unless_gone(path, removed)
}

fn unless_gone(path: &Path, removed: io::Result<()>) -> io::Result<()> {
    match removed {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(io::Error::other(format!(
            "removing {}: {error}",
            path.display()
        ))),
        _ => Ok(()),
    }
}
