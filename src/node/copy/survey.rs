//! What is already at the place where a copy is to go.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;

use rayon::prelude::*;

use super::manifest::{self, Entry, Kind, Layout, Time, at};
use super::scan::safe_mode;

#[derive(Clone, Copy, PartialEq)]
pub enum Found {
    Nothing,
    /// A file or a link that is to be replaced.
    Other,
    /// A file of the right size, whose bytes only hashes can vouch for. It may have its mode and time already.
    Doubtful {
        is_stamped: bool,
    },
    /// The right thing, with another mode or time.
    Outdated,
    Same,
}

/// Stands for a file and its source, as both are just now.
pub fn pair(entry: &Entry, there: &Metadata) -> u64 {
    manifest::number_for((entry.version, manifest::version(there)))
}

/// What is at each entry's path, with its [`pair`]. Those that are `known` are equal to their sources.
/// It is an error if the copy could be made only by deleting something.
pub fn survey(layout: &Layout, known: &HashSet<u64>) -> io::Result<Vec<(Found, u64)>> {
    if look(layout, 0)?.is_none() {
        return Ok(vec![(Found::Nothing, 0); layout.entries.len()]);
    }
    let positions = (0..layout.entries.len()).into_par_iter();
    let found: Vec<io::Result<(Found, u64)>> = positions
        .map(|position| match look(layout, position)? {
            Some(there) => {
                let pair = pair(&layout.entries[position], &there);
                Ok((
                    judge(layout, position, &there, known.contains(&pair))?,
                    pair,
                ))
            }
            None => Ok((Found::Nothing, 0)),
        })
        .collect();
    // In order, so that a folder's conflict comes before what follows from it.
    found.into_iter().collect()
}

fn look(layout: &Layout, position: usize) -> io::Result<Option<Metadata>> {
    let path = &layout.paths[position];
    match fs::symlink_metadata(path) {
        Ok(metadata) => Ok(Some(metadata)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(at(path)(error)),
    }
}

fn judge(layout: &Layout, position: usize, there: &Metadata, is_known: bool) -> io::Result<Found> {
    let entry = &layout.entries[position];
    let path = &layout.paths[position];
    if let Some(conflict) = conflict(entry, there) {
        return Err(at(path)(io::Error::other(conflict)));
    }
    // On the source's own node, or on a disk that is shared with it, this may be the source itself.
    if is_known || manifest::version(there) == entry.version {
        return Ok(Found::Same);
    }
    let is_stamped =
        Time::modified(there) == entry.modified && there.mode() & 0o7777 == safe_mode(entry);
    Ok(match &entry.kind {
        Kind::Link { to } if fs::read_link(path).is_ok_and(|old| old.as_os_str() == to) => {
            Found::Same
        }
        Kind::Link { .. } => Found::Other,
        Kind::File { bytes } if !there.is_file() || there.len() != *bytes => Found::Other,
        // Its other names may be outside the copy, and are to keep their mode and time.
        Kind::File { .. } if there.nlink() > 1 && !is_stamped => Found::Other,
        Kind::File { .. } => Found::Doubtful { is_stamped },
        Kind::Folder if is_stamped => Found::Same,
        Kind::Folder => Found::Outdated,
    })
}

fn conflict(entry: &Entry, there: &Metadata) -> Option<&'static str> {
    let is_folder = entry.kind == Kind::Folder;
    if there.is_dir() && !is_folder {
        Some(
            "it is a folder, and the source has a file or a link there. Move it away, or name another DEST",
        )
    } else if is_folder && there.is_symlink() {
        Some("it is a link, and the source has a folder there. Move it away, or name another DEST")
    } else if is_folder && !there.is_dir() {
        Some("it is a file, and the source has a folder there. Move it away, or name another DEST")
    } else if !there.is_dir() && !there.is_file() && !there.is_symlink() {
        Some("it is a device, a pipe or a socket. Name another DEST")
    } else {
        None
    }
}
