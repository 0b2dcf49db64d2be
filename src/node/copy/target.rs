//! The end of a copy that writes the files. Each is gathered in the [`Staging`] folder, and renamed once it is whole.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::block::{self, Blocks, Hash, Unpacked};
use super::manifest::{Entry, Kind, Layout, Time, at};
use super::scan::safe_mode;
use super::staging::{Lock, Staging};
use super::survey::{self, Found};
use crate::node::mutex::locked;

/// Up to this many files are flushed one by one. Flushing the whole disk would wait for other programs' files too.
const FLUSHED_SINGLY: usize = 32;

/// What a target does not have yet.
#[derive(Default, Serialize, Deserialize)]
pub struct Lack {
    pub blocks: Blocks,
    pub bytes: u64,
    /// How many blocks have come with a wrong hash.
    pub damaged: u64,
}

/// How a target has ended.
#[derive(Serialize, Deserialize)]
pub struct Finished {
    /// How many files are not whole.
    pub unfinished: usize,
    /// The [`survey::pair`] of each file that is.
    pub known: Vec<u64>,
}

pub struct Target {
    pub layout: Arc<Layout>,
    staging: Staging,
    found: Mutex<Vec<Found>>,
    /// The [`survey::pair`] of each entry, as it was found.
    pairs: Vec<u64>,
    /// The mode of the folder that the user has named, if that was there.
    root_mode: Option<u32>,
    /// The entries of which an earlier copy has left a part.
    begun: HashSet<usize>,
    /// For each block, whether it is still to come.
    lacks: Vec<AtomicBool>,
    lock: Mutex<Option<Lock>>,
    written: AtomicU64,
    damaged: AtomicU64,
    /// Why nothing more is written.
    failure: OnceLock<String>,
}

impl Target {
    /// Looks at what is there, and changes nothing.
    pub fn new(layout: Layout, known: Vec<u64>) -> io::Result<Self> {
        let surveyed = survey::survey(&layout, &known.into_iter().collect())?;
        let (found, pairs) = surveyed.into_iter().unzip();
        let root = layout.paths[0].metadata().ok().filter(|root| root.is_dir());
        let staging = Staging::of(&layout);
        let leftovers = staging.leftovers();
        let mut begun = HashSet::new();
        if !leftovers.is_empty() {
            for (entry, path) in layout.paths.iter().enumerate() {
                if !layout.blocks_of(entry).is_empty()
                    && leftovers.contains(&staging.name_for(path))
                {
                    begun.insert(entry);
                }
            }
        }
        Ok(Self {
            lacks: (0..layout.block_count()).map(|_| false.into()).collect(),
            layout: Arc::new(layout),
            staging,
            found: Mutex::new(found),
            pairs,
            root_mode: root.map(|root| root.mode()),
            begun,
            lock: Mutex::default(),
            written: AtomicU64::default(),
            damaged: AtomicU64::default(),
            failure: OnceLock::new(),
        })
    }

    /// The entries for which [`Self::begin`] needs the source's hashes.
    pub fn doubts(&self) -> Vec<usize> {
        let mut doubts = Vec::new();
        for (entry, found) in locked(&self.found).iter().enumerate() {
            if matches!(found, Found::Doubtful { .. })
                || (is_replaced(*found) && self.begun.contains(&entry))
            {
                doubts.push(entry);
            }
        }
        doubts
    }

    /// Works out what is lacking, and makes the folders if there is room for all of that.
    /// `None` if another node is writing to the same disk in this `pass`.
    pub fn begin(
        &self,
        pass: u64,
        hashes: &HashMap<usize, Vec<Option<Hash>>>,
    ) -> io::Result<Option<Lack>> {
        let mut found = locked(&self.found);
        found
            .par_iter_mut()
            .enumerate()
            .for_each(|(entry, found)| self.settle_doubt(entry, found, hashes.get(&entry)));
        let lack = self.lack()?;
        let new = (0..found.len()).filter(|entry| is_replaced(found[*entry]));
        let not_begun = new.clone().filter(|entry| !self.begun.contains(entry));
        if new.count() == 0 && !self.staging.folder.exists() {
            return Ok(Some(lack));
        }
        self.staging
            .require_room(lack.bytes, not_begun.count() as u64)?;
        self.make_folders(&mut found)?;
        let Some(lock) = self.staging.open(pass)? else {
            return Ok(None);
        };
        *locked(&self.lock) = Some(lock);
        for &entry in &self.begun {
            self.reopen(entry)?;
        }
        Ok(Some(lack))
    }

    fn settle_doubt(&self, entry: usize, found: &mut Found, wanted: Option<&Vec<Option<Hash>>>) {
        let path = &self.layout.paths[entry];
        let wanted = wanted.map_or(&[][..], Vec::as_slice);
        if let Found::Doubtful { is_stamped } = *found {
            let there = block::hashes(&self.layout, entry, path);
            *found = if there != wanted || there.contains(&None) {
                Found::Other
            } else if is_stamped {
                Found::Same
            } else {
                Found::Outdated
            };
        }
        if !is_replaced(*found) {
            return;
        }
        let mut staged = Vec::new();
        if self.begun.contains(&entry) {
            staged = block::hashes(&self.layout, entry, &self.staging.path_for(path));
        }
        for (position, number) in self.layout.blocks_of(entry).enumerate() {
            let has = staged.get(position).filter(|hash| hash.is_some());
            let has_it = has.is_some() && has == wanted.get(position);
            self.lacks[number as usize].store(!has_it, Relaxed);
        }
    }

    /// A folder that its owner may not write to gets its own mode at the end.
    fn make_folders(&self, found: &mut [Found]) -> io::Result<()> {
        let root = &self.layout.paths[0];
        if let Some(parent) = root.parent() {
            fs::create_dir_all(parent).map_err(at(parent))?;
        }
        for (position, entry) in self.layout.entries.iter().enumerate() {
            let path = &self.layout.paths[position];
            if entry.kind == Kind::Folder {
                make_folder(path, safe_mode(entry) | 0o700).map_err(at(path))?;
                if found[position] == Found::Same {
                    found[position] = Found::Outdated;
                }
            }
        }
        Ok(())
    }

    /// Readies what an earlier copy left of a file, which may have been longer then.
    fn reopen(&self, entry: usize) -> io::Result<()> {
        let path = self.staging.path_for(&self.layout.paths[entry]);
        let metadata = path.symlink_metadata()?;
        if !metadata.is_file() {
            return fs::remove_file(path);
        }
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        let bytes = metadata.len().min(self.layout.entries[entry].bytes());
        File::options().write(true).open(path)?.set_len(bytes)
    }

    /// Writes the blocks of a batch that are lacking and sound. Returns false if any was damaged.
    pub fn take(&self, mut batch: &[u8]) -> bool {
        let mut is_sound = true;
        while self.failure.get().is_none() && !batch.is_empty() {
            let Some(unpacked) = block::unpack(&self.layout, &mut batch) else {
                self.damaged.fetch_add(1, Relaxed);
                return false;
            };
            let lacks = &self.lacks[unpacked.number as usize];
            if !lacks.load(Relaxed) {
                continue;
            }
            if !unpacked.is_sound() {
                self.damaged.fetch_add(1, Relaxed);
                is_sound = false;
                continue;
            }
            if let Err(error) = self.write(&unpacked) {
                let path = &self.layout.paths[unpacked.block.entry];
                let _ = self.failure.set(at(path)(error).to_string());
                break;
            }
            lacks.store(false, Relaxed);
            self.written.fetch_add(unpacked.bytes.len() as u64, Relaxed);
        }
        is_sound
    }

    fn write(&self, unpacked: &Unpacked) -> io::Result<()> {
        let path = &self.layout.paths[unpacked.block.entry];
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(self.staging.path_for(path))?;
        file.write_all_at(unpacked.bytes, unpacked.block.offset)?;
        // NFS tells of a full disk only now.
        Ok(nix::unistd::close(file)?)
    }

    pub fn written(&self) -> u64 {
        self.written.load(Relaxed)
    }

    /// It is an error once a write has failed.
    pub fn lack(&self) -> io::Result<Lack> {
        if let Some(failure) = self.failure.get() {
            return Err(io::Error::other(failure.clone()));
        }
        let mut lack = Lack {
            damaged: self.damaged.load(Relaxed),
            ..Lack::default()
        };
        for number in 0..self.layout.block_count() {
            if self.lacks[number as usize].load(Relaxed) {
                lack.blocks.push(number..number + 1);
                lack.bytes += self.layout.block(number).map_or(0, |block| block.length) as u64;
            }
        }
        lack.blocks = block::union(lack.blocks);
        Ok(lack)
    }

    /// Puts each file that is whole in its place.
    pub fn finish(&self) -> io::Result<Finished> {
        let mut found = locked(&self.found);
        self.spare_edited_files(&mut found);
        let mut whole = Vec::new();
        let mut links = Vec::new();
        let mut unfinished = 0;
        for (position, entry) in self.layout.entries.iter().enumerate() {
            if entry.kind == Kind::Folder || !is_replaced(found[position]) {
                continue;
            }
            if entry.is_link() {
                links.push(position);
            } else if !self.is_whole(position) {
                unfinished += 1;
            } else {
                whole.push(position);
            }
        }
        self.flush(&whole)?;
        // Links come last, so that none leads to a file that is not there yet.
        for positions in [whole, links] {
            positions.par_iter().try_for_each(|entry| {
                self.install(*entry).map_err(at(&self.layout.paths[*entry]))
            })?;
        }
        if let Some(lock) = locked(&self.lock).take()
            && unfinished == 0
        {
            self.staging.remove(lock)?;
        }
        self.stamp_the_rest(&found)?;
        let positions = (0..found.len()).into_par_iter();
        let known = positions.filter_map(|position| self.pair_now(position, found[position]));
        Ok(Finished {
            unfinished,
            known: known.collect(),
        })
    }

    /// A file that was edited here after it was compared must not get the source's time, and so pass for its copy.
    /// It keeps the pair that it was found with, which it will never have again.
    fn spare_edited_files(&self, found: &mut [Found]) {
        for (position, entry) in self.layout.entries.iter().enumerate() {
            if found[position] == Found::Outdated
                && entry.kind != Kind::Folder
                && let Ok(there) = self.layout.paths[position].symlink_metadata()
                && survey::pair(entry, &there) != self.pairs[position]
            {
                found[position] = Found::Same;
            }
        }
    }

    fn is_whole(&self, entry: usize) -> bool {
        let mut blocks = self.layout.blocks_of(entry);
        !blocks.any(|number| self.lacks[number as usize].load(Relaxed))
    }

    /// `None` unless the entry is a file that is equal to its source.
    fn pair_now(&self, position: usize, found: Found) -> Option<u64> {
        if self.layout.blocks_of(position).is_empty() || !self.is_whole(position) {
            return None;
        }
        if found == Found::Same {
            return Some(self.pairs[position]);
        }
        let entry = &self.layout.entries[position];
        let there = self.layout.paths[position].symlink_metadata().ok()?;
        // It may have been written to since.
        if Time::modified(&there).0 != entry.modified.0 || there.len() != entry.bytes() {
            return None;
        }
        Some(survey::pair(entry, &there))
    }

    /// Without this, a power cut could leave a file's new name with none of its bytes.
    fn flush(&self, entries: &[usize]) -> io::Result<()> {
        if entries.len() > FLUSHED_SINGLY {
            return Ok(nix::unistd::syncfs(File::open(&self.staging.folder)?)?);
        }
        for &entry in entries {
            let path = &self.layout.paths[entry];
            let file = File::open(self.staging.path_for(path));
            file.and_then(|file| file.sync_all()).map_err(at(path))?;
        }
        Ok(())
    }

    fn install(&self, position: usize) -> io::Result<()> {
        let entry = &self.layout.entries[position];
        let path = &self.layout.paths[position];
        let staged = self.staging.path_for(path);
        if let Kind::Link { to } = &entry.kind {
            let _ = fs::remove_file(&staged);
            std::os::unix::fs::symlink(to, &staged)?;
        }
        stamp(&staged, entry, safe_mode(entry))?;
        fs::rename(staged, path)
    }

    /// Gives the folders, and the files that were there already, their modes and times.
    fn stamp_the_rest(&self, found: &[Found]) -> io::Result<()> {
        for (position, entry) in self.layout.entries.iter().enumerate().rev() {
            let path = &self.layout.paths[position];
            let is_new_file = entry.kind != Kind::Folder && is_replaced(found[position]);
            if found[position] == Found::Same || is_new_file {
                continue;
            }
            let mut mode = safe_mode(entry);
            // A folder that the user named keeps its mode. It may be the home, which sshd insists on.
            if position == 0 {
                mode = self.root_mode.unwrap_or(mode);
            }
            let stamped = stamp(path, entry, mode);
            match stamped {
                // It is another user's, or on a disk that is shared for reading.
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem
                    ) => {}
                stamped => stamped.map_err(at(path))?,
            }
        }
        Ok(())
    }
}

fn is_replaced(found: Found) -> bool {
    matches!(found, Found::Nothing | Found::Other)
}

fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    let Err(error) = DirBuilder::new().mode(mode).create(path) else {
        return Ok(());
    };
    match path.symlink_metadata() {
        Ok(there) if there.is_dir() && there.mode() & 0o700 == 0o700 => Ok(()),
        Ok(there) if there.is_dir() => {
            fs::set_permissions(path, Permissions::from_mode(there.mode() | 0o700))
        }
        _ => Err(error),
    }
}

fn stamp(path: &Path, entry: &Entry, mode: u32) -> io::Result<()> {
    if !entry.is_link() {
        fs::set_permissions(path, Permissions::from_mode(mode))?;
    }
    let modified = TimeSpec::new(entry.modified.0, entry.modified.1);
    let flags = UtimensatFlags::NoFollowSymlink;
    utimensat(AT_FDCWD, path, &TimeSpec::UTIME_OMIT, &modified, flags)?;
    Ok(())
}
