//! The list of what a copy is made of. Its files are cut into blocks, which are numbered through the whole list.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub const BLOCK_BYTES: u64 = 256 << 10;
pub const MAX_ENTRIES: usize = 2_000_000;
/// 2 TiB. The hashes of that many blocks fit in one message.
pub const MAX_BYTES: u64 = 1 << 41;
/// Begins the name of a folder in which a copy gathers its files. Such folders are never copied themselves.
pub const STAGING_PREFIX: &str = ".hopring-partial-";

/// The first entry is the file or folder that is copied. Each other comes after its folder.
#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest(pub Vec<Entry>);

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    /// The position of its folder.
    pub parent: usize,
    #[serde(with = "serde_bytes")]
    pub name: Vec<u8>,
    pub kind: Kind,
    pub mode: u32,
    pub modified: Time,
    /// Its [`version`].
    pub version: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Folder,
    File { bytes: u64 },
    Link { to: std::ffi::OsString },
}

/// Seconds and nanoseconds.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Time(pub i64, pub i64);

impl Time {
    pub fn modified(metadata: &Metadata) -> Self {
        Self(metadata.mtime(), metadata.mtime_nsec())
    }
}

/// Stands for one file as it is just now. It rests on the change time, which any write alters and no program can set.
pub fn version(metadata: &Metadata) -> u64 {
    let changed = (metadata.ctime(), metadata.ctime_nsec());
    let modified = (metadata.mtime(), metadata.mtime_nsec());
    number_for((metadata.ino(), metadata.len(), changed, modified))
}

pub fn number_for(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Entry {
    pub fn is_link(&self) -> bool {
        matches!(self.kind, Kind::Link { .. })
    }

    pub fn bytes(&self) -> u64 {
        match self.kind {
            Kind::File { bytes } => bytes,
            _ => 0,
        }
    }

    /// An empty file has one block too, which makes it.
    fn blocks(&self) -> u64 {
        match self.kind {
            Kind::File { bytes } => bytes.div_ceil(BLOCK_BYTES).max(1),
            _ => 0,
        }
    }
}

impl Manifest {
    pub fn files(&self) -> usize {
        self.0.iter().filter(|entry| entry.blocks() > 0).count()
    }

    pub fn bytes(&self) -> u64 {
        let sizes = self.0.iter().map(Entry::bytes);
        sizes.fold(0, u64::saturating_add)
    }

    pub fn is_folder(&self) -> bool {
        self.0[0].kind == Kind::Folder
    }

    /// Refuses a list that is too large, or has a path that would lead out of its root.
    pub fn check(&self) -> io::Result<()> {
        if self.0.len() > MAX_ENTRIES || self.bytes() > MAX_BYTES {
            return Err(too_large());
        }
        let mut is_sound = self.0.first().is_some_and(|root| !root.is_link());
        for (position, entry) in self.0.iter().enumerate().skip(1) {
            is_sound &= entry.parent < position
                && self.0[entry.parent].kind == Kind::Folder
                && !matches!(&entry.name[..], b"" | b"." | b"..")
                && !entry.name.contains(&b'/')
                && !entry.name.starts_with(STAGING_PREFIX.as_bytes());
        }
        if !is_sound {
            return Err(io::Error::other("the list of files makes no sense"));
        }
        Ok(())
    }
}

pub fn too_large() -> io::Error {
    io::Error::other("it is past the limit of 2,000,000 files or 2 TiB. Copy it in parts")
}

/// A manifest at one place on a disk.
pub struct Layout {
    pub entries: Vec<Entry>,
    pub paths: Vec<PathBuf>,
    /// The first block of each entry, and then the number of all blocks.
    first_blocks: Vec<u64>,
}

/// Where a block lies.
pub struct Block {
    pub entry: usize,
    pub offset: u64,
    pub length: usize,
}

impl Layout {
    pub fn new(manifest: Manifest, root: &Path) -> io::Result<Self> {
        manifest.check()?;
        let entries = manifest.0;
        let mut paths = vec![root.to_owned()];
        for entry in &entries[1..] {
            paths.push(paths[entry.parent].join(OsStr::from_bytes(&entry.name)));
        }
        let mut first_blocks = vec![0];
        for (position, entry) in entries.iter().enumerate() {
            first_blocks.push(first_blocks[position] + entry.blocks());
        }
        Ok(Self {
            entries,
            paths,
            first_blocks,
        })
    }

    pub fn block_count(&self) -> u64 {
        self.first_blocks[self.entries.len()]
    }

    pub fn blocks_of(&self, entry: usize) -> Range<u64> {
        self.first_blocks[entry]..self.first_blocks[entry + 1]
    }

    pub fn block(&self, number: u64) -> Option<Block> {
        let entry = self.first_blocks.partition_point(|first| *first <= number) - 1;
        let offset = (number - self.first_blocks[entry]).checked_mul(BLOCK_BYTES)?;
        let length = (self.entries.get(entry)?.bytes() - offset).min(BLOCK_BYTES);
        Some(Block {
            entry,
            offset,
            length: length as usize,
        })
    }
}

/// Puts the path before the cause.
pub fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(parent: usize, name: &str, kind: Kind) -> Entry {
        Entry {
            parent,
            name: name.into(),
            kind,
            mode: 0o755,
            modified: Time::default(),
            version: 0,
        }
    }

    #[test]
    fn no_path_of_a_list_can_lead_out_of_its_root() {
        let link = Kind::Link { to: "/etc".into() };
        let start = [entry(0, "", Kind::Folder), entry(0, "link", link)];
        let with = |parent, name| {
            let last = entry(parent, name, Kind::File { bytes: 1 });
            Manifest([&start[..], &[last]].concat()).check().is_ok()
        };
        assert!(with(0, "..file"));
        for (parent, name) in [(1, "a"), (2, "a"), (0, ".."), (0, "link/a"), (0, "/a")] {
            assert!(!with(parent, name), "{parent} {name}");
        }
        assert!(Manifest(Vec::new()).check().is_err());
    }

    #[test]
    fn blocks_are_numbered_through_all_files_and_an_empty_file_has_one() {
        let sizes = [BLOCK_BYTES + 1, 0, BLOCK_BYTES];
        let mut entries = vec![entry(0, "", Kind::Folder)];
        for bytes in sizes {
            entries.push(entry(0, "file", Kind::File { bytes }));
            entries.push(entry(0, "folder", Kind::Folder));
        }
        let layout = Layout::new(Manifest(entries), Path::new("/")).unwrap();
        let found: Vec<_> = (0..)
            .map_while(|number| layout.block(number))
            .map(|block| (block.entry, block.offset, block.length as u64))
            .collect();
        let expected = [
            (1, 0, BLOCK_BYTES),
            (1, BLOCK_BYTES, 1),
            (3, 0, 0),
            (5, 0, BLOCK_BYTES),
        ];
        assert_eq!(found, expected);
        assert!(layout.block(u64::MAX).is_none());
    }
}
