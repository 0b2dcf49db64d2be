//! The folder in which a copy's files wait until they are whole. It outlasts a copy that is cut short, so the next resumes.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};
use nix::sys::statvfs::statvfs;

use super::manifest::{Kind, Layout, STAGING_PREFIX, at};
use crate::units;

pub struct Staging {
    root: PathBuf,
    pub folder: PathBuf,
}

/// Keeps a second copy to the same place out.
pub struct Lock {
    _file: Option<Flock<File>>,
}

fn short_hash(bytes: &[u8]) -> String {
    hex::encode(&blake3::hash(bytes).as_bytes()[..12])
}

impl Staging {
    /// It is in the folder that is copied to, or else beside the file.
    pub fn of(layout: &Layout) -> Self {
        let root = &layout.paths[0];
        let mut owner = Vec::new();
        let mut parent = root.as_path();
        if layout.entries[0].kind != Kind::Folder {
            owner.extend(root.file_name().unwrap_or_default().as_bytes());
            parent = root.parent().unwrap_or(root);
        }
        Self {
            root: root.clone(),
            folder: parent.join(format!("{STAGING_PREFIX}{}", short_hash(&owner))),
        }
    }

    pub fn name_for(&self, path: &Path) -> OsString {
        let within = path.strip_prefix(&self.root).unwrap_or(path);
        short_hash(within.as_os_str().as_bytes()).into()
    }

    pub fn path_for(&self, path: &Path) -> PathBuf {
        self.folder.join(self.name_for(path))
    }

    /// The names of what an earlier copy has left.
    pub fn leftovers(&self) -> HashSet<OsString> {
        let listing = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        listing.map(|file| file.file_name()).collect()
    }

    pub fn require_room(&self, bytes: u64, files: u64) -> io::Result<()> {
        let mut ancestors = self.folder.ancestors();
        let nearest = ancestors.find(|folder| folder.exists());
        let disk = statvfs(nearest.unwrap_or(Path::new("/")))?;
        // Each file ends in a block that is part empty.
        let needed = bytes + files * disk.fragment_size();
        let free = disk.blocks_available().saturating_mul(disk.fragment_size());
        // Some file systems have no such limits, and give 0 for them.
        let lack = if disk.blocks() > 0 && needed > free {
            let needed = units::size(needed);
            format!("it needs {needed}, and {} are free", units::size(free))
        } else if disk.files() > 0 && files > disk.files_available() {
            let free = disk.files_available();
            format!("it needs {files} inodes, and {free} are free")
        } else {
            return Ok(());
        };
        let cause = format!("too little disk: {lack}. Make room, and copy again");
        Err(at(&self.root)(io::Error::other(cause)))
    }

    /// `None` if another node has opened it for the same `pass` of the same copy, and so shares this disk.
    pub fn open(&self, pass: u64) -> io::Result<Option<Lock>> {
        match DirBuilder::new().mode(0o700).create(&self.folder) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                return Err(at(&self.root)(error));
            }
            _ => {}
        }
        let found = self.folder.symlink_metadata()?;
        let is_own = found.uid() == nix::unistd::geteuid().as_raw();
        if !found.is_dir() || !is_own {
            let cause = "it is not a folder of this user's. Remove it";
            return Err(at(&self.folder)(io::Error::other(cause)));
        }
        match File::create_new(self.folder.join(format!("pass-{pass:x}"))) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(None),
            claimed => claimed.map_err(at(&self.folder))?,
        };
        let file = File::create(self.folder.join("lock")).map_err(at(&self.folder))?;
        match Flock::lock(file, FlockArg::LockExclusiveNonblock) {
            Err((_, Errno::EWOULDBLOCK)) => Err(at(&self.root)(io::Error::other(
                "another copy is writing there. Try again when that has finished",
            ))),
            // NFS may have no locks.
            locked => Ok(Some(Lock { _file: locked.ok() })),
        }
    }

    pub fn remove(&self, lock: Lock) -> io::Result<()> {
        // NFS cannot remove a file that is open.
        drop(lock);
        fs::remove_dir_all(&self.folder).map_err(at(&self.folder))
    }
}
