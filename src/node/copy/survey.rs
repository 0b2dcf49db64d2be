//! What is already at the place where a copy is to go.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;

use rayon::prelude::*;

use super::manifest::{Entry, Kind, Layout, Time, at};
use super::scan::safe_mode;

#[derive(Clone, Copy, PartialEq)]
pub enum Found {
    Nothing,
    /// A file or a link that is to be replaced.
    Other,
    /// A file of the right size, whose bytes only hashes can vouch for.
    Doubtful,
    /// The right thing, with another mode or time.
    Outdated,
    Same,
}

/// What is at each entry's path. It is an error if the copy could be made only by deleting something.
pub fn survey(layout: &Layout, doubts_all: bool) -> io::Result<Vec<Found>> {
    let Some(root) = look(layout, 0)? else {
        return Ok(vec![Found::Nothing; layout.entries.len()]);
    };
    let mut last_copy = None;
    if root.is_dir() && !doubts_all {
        last_copy = Some(Time::changed(&root));
    }
    let positions = (0..layout.entries.len()).into_par_iter();
    let found: Vec<io::Result<Found>> = positions
        .map(|position| match look(layout, position)? {
            Some(metadata) => judge(layout, position, &metadata, last_copy),
            None => Ok(Found::Nothing),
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

fn judge(
    layout: &Layout,
    position: usize,
    there: &Metadata,
    last_copy: Option<Time>,
) -> io::Result<Found> {
    let entry = &layout.entries[position];
    let path = &layout.paths[position];
    if let Some(conflict) = conflict(entry, there) {
        return Err(at(path)(io::Error::other(conflict)));
    }
    let has_its_time = Time::modified(there) == entry.modified;
    let has_its_mode = there.mode() & 0o7777 == safe_mode(entry);
    Ok(match &entry.kind {
        Kind::Link { to } if fs::read_link(path).is_ok_and(|old| old.as_os_str() == to) => {
            Found::Same
        }
        Kind::Link { .. } => Found::Other,
        Kind::File { bytes } if !there.is_file() || there.len() != *bytes => Found::Other,
        Kind::File { .. } if !has_its_time || !is_untouched(entry, there, last_copy) => {
            Found::Doubtful
        }
        _ if has_its_time && has_its_mode => Found::Same,
        _ => Found::Outdated,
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

/// Whether neither file has changed since the last copy, even with its time put back. Each copy ends by setting the
/// time of its root folder. A file that last changed at the very same time as the source is the source.
fn is_untouched(entry: &Entry, there: &Metadata, last_copy: Option<Time>) -> bool {
    let changed = Time::changed(there);
    last_copy.is_some_and(|last_copy| {
        changed == entry.changed || (entry.changed < changed && changed <= last_copy)
    })
}
