//! Lists a file or a folder that is to be copied.

use std::fs::{self, DirEntry, Metadata};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::manifest::{self, Entry, Kind, MAX_ENTRIES, Manifest, STAGING_PREFIX, Time, at};

/// Setuid and setgid are dropped, since the copy has another owner.
const FILE_MODE: u32 = 0o1777;
const FOLDER_MODE: u32 = 0o3777;

#[derive(Serialize, Deserialize)]
pub struct Scanned {
    pub manifest: Manifest,
    /// The devices, pipes and sockets, which are not copied.
    pub special: Vec<String>,
    /// The relative links that lead out of what is copied, and so may lead nowhere in the copy.
    pub stray_links: Vec<String>,
}

/// `root` is no link. Links within it are listed as links.
pub fn scan(root: &Path) -> io::Result<Scanned> {
    let metadata = fs::metadata(root).map_err(at(root))?;
    let Some(first) = describe(root, &metadata)? else {
        return Err(at(root)(io::Error::other("it is no file or folder")));
    };
    let mut folders = Vec::new();
    if first.kind == Kind::Folder {
        folders.push((0, root.to_owned()));
    }
    let mut scanned = Scanned {
        manifest: Manifest(vec![first]),
        special: Vec::new(),
        stray_links: Vec::new(),
    };
    let mut depth = 0;
    while !folders.is_empty() {
        let listing = folders.par_iter().map(|(_, folder)| list(folder));
        let listed: Vec<_> = listing.collect::<io::Result<_>>()?;
        let mut below = Vec::new();
        for ((parent, _), children) in folders.iter().zip(listed) {
            for (path, entry) in children {
                let Some(mut entry) = entry else {
                    scanned.special.push(path.display().to_string());
                    continue;
                };
                match &entry.kind {
                    Kind::Link { to } if climbs_above(Path::new(to), depth) => {
                        scanned.stray_links.push(path.display().to_string());
                    }
                    Kind::Folder => below.push((scanned.manifest.0.len(), path)),
                    _ => {}
                }
                entry.parent = *parent;
                scanned.manifest.0.push(entry);
            }
        }
        if scanned.manifest.0.len() > MAX_ENTRIES {
            return Err(at(root)(manifest::too_large()));
        }
        folders = below;
        depth += 1;
    }
    scanned.manifest.check().map_err(at(root))?;
    Ok(scanned)
}

/// Each thing in a folder, with `None` for one that cannot be copied.
fn list(folder: &Path) -> io::Result<Vec<(PathBuf, Option<Entry>)>> {
    let listing = fs::read_dir(folder).and_then(Iterator::collect);
    let mut children: Vec<DirEntry> = listing.map_err(at(folder))?;
    children.retain(|child| {
        let name = child.file_name();
        !name.as_bytes().starts_with(STAGING_PREFIX.as_bytes())
    });
    children.par_iter().map(describe_child).collect()
}

fn describe_child(child: &DirEntry) -> io::Result<(PathBuf, Option<Entry>)> {
    let path = child.path();
    let entry = describe(&path, &child.metadata().map_err(at(&path))?)?;
    Ok((path, entry))
}

fn describe(path: &Path, metadata: &Metadata) -> io::Result<Option<Entry>> {
    let mut mode = metadata.mode() & FILE_MODE;
    let kind = if metadata.is_dir() {
        mode = metadata.mode() & FOLDER_MODE;
        Kind::Folder
    } else if metadata.is_file() {
        let bytes = metadata.len();
        Kind::File { bytes }
    } else if metadata.is_symlink() {
        let to = fs::read_link(path).map_err(at(path))?.into();
        Kind::Link { to }
    } else {
        return Ok(None);
    };
    Ok(Some(Entry {
        parent: 0,
        name: path.file_name().unwrap_or_default().to_owned().into_vec(),
        kind,
        mode,
        modified: Time::modified(metadata),
        version: manifest::version(metadata),
    }))
}

/// The mode that a copy of this entry gets, whatever the list says.
pub fn safe_mode(entry: &Entry) -> u32 {
    match entry.kind {
        Kind::Folder => entry.mode & FOLDER_MODE,
        _ => entry.mode & FILE_MODE,
    }
}

/// Whether a link that lies `depth` folders below the root leads above that.
fn climbs_above(to: &Path, depth: usize) -> bool {
    let parts = to.components();
    parts
        .take_while(|part| *part == Component::ParentDir)
        .count()
        > depth
}
