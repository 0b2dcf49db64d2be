//! Collects the managers' files, and keeps those that could not be read apart from those that are not there.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::claim::File;
use crate::node::host::sysfs;
use crate::plan::state::Manager;

#[derive(Default)]
pub struct Found {
    pub files: Vec<File>,
    /// Each file or folder that could not be read, and why.
    pub unread: Vec<(PathBuf, io::Error)>,
}

const ASIDE: &str = ".before-hopring";

/// Where a take-over keeps a file's original. The name is hidden, so no manager reads it.
pub fn aside(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().display();
    path.with_file_name(format!(".{name}{ASIDE}"))
}

/// The files that have been moved aside whole in this folder, by the paths that they had.
pub fn moved_aside(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for name in sysfs::names(folder) {
        if let Some(hidden) = name.strip_suffix(ASIDE)
            && let Some(original) = hidden.strip_prefix('.')
            && !folder.join(original).exists()
        {
            paths.push(folder.join(original));
        }
    }
    paths
}

impl Found {
    /// The paths in a folder, less the hidden ones, which no manager reads.
    pub fn within(&mut self, folder: &Path) -> Vec<PathBuf> {
        self.note(folder, listing(folder)).unwrap_or_default()
    }

    /// The path without the links in it.
    pub fn resolve(&mut self, path: &Path) -> Option<PathBuf> {
        self.note(path, path.canonicalize())
    }

    /// Adds the file, and returns it.
    pub fn read(&mut self, manager: Manager, path: PathBuf) -> Option<&File> {
        let text = self.note(&path, contents(&path))?;
        self.files.push(File {
            manager,
            path,
            text,
        });
        self.files.last()
    }

    /// The reading, unless the path does not exist or the reading failed. A failure is noted.
    pub fn note<T>(&mut self, path: &Path, reading: io::Result<T>) -> Option<T> {
        let error = match reading {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let is_absent = matches!(
            error.kind(),
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
        );
        if !is_absent && self.unread.iter().all(|(noted, _)| noted != path) {
            self.unread.push((path.into(), error));
        }
        None
    }
}

fn listing(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

/// A link to `/dev/null` masks a file, and a pipe would never end.
fn contents(path: &Path) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() && !metadata.is_dir() {
        return Ok(Vec::new());
    }
    fs::read(path)
}
