//! The folder in which a node keeps a job's record and log. Each node has its own, since nodes may share a home.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::fcntl::{Flock, FlockArg};

use crate::files;
use crate::node::job::socket;
use crate::node::protocol::keeper::JobAt;
use crate::store::document::{Document, JOB};
use crate::store::job::JobRecord;

const RECORD: &str = "record.json";
/// Holds room for the job's last words and its record, in case the disk fills.
const RESERVE: &str = "reserve";
const RESERVE_BYTES: u64 = 2 << 20;

/// Of the jobs that have ended, a node keeps this many, this much, and none that is older than this.
const MOST_KEPT: usize = 100;
const MOST_KEPT_BYTES: u64 = 1 << 30;
const LONGEST_KEPT: Duration = Duration::from_secs(30 * 86_400);
/// Its `run` may not have begun to read it yet.
const SHORTEST_KEPT: Duration = Duration::from_secs(60);
/// A job that succeeded within this time is cleared away before any other.
const BRIEF_SECONDS: f64 = 10.0;

#[derive(Clone)]
pub struct Folder(pub PathBuf);

/// The folders of all this node's jobs: one in the home, and one in memory for when that is full.
fn shelves(node_name: &str) -> Vec<PathBuf> {
    let in_home = files::user_folder("XDG_STATE_HOME", ".local/state");
    let in_memory = files::absolute_path_in("XDG_RUNTIME_DIR").map(|run| run.join("hopring"));
    let name = format!("{node_name}@{}", hostname()).replace('/', "_");
    let bases = in_home.into_iter().chain(in_memory);
    bases.map(|base| base.join("jobs").join(&name)).collect()
}

/// Each place at which a job's folder may be.
fn places(job: &JobAt) -> Vec<Folder> {
    let name = format!("{}.{}", job.name, job.id).replace('/', "_");
    let shelves = shelves(&job.node_name).into_iter();
    shelves.map(|shelf| Folder(shelf.join(&name))).collect()
}

pub fn hostname() -> String {
    let name = nix::sys::utsname::uname().map(|system| system.nodename().to_owned());
    name.unwrap_or_default().to_string_lossy().into_owned()
}

/// This node's jobs, each with its record. One whose record cannot be read may be a later release's, and is left alone.
pub fn all(node_name: &str) -> io::Result<Vec<(Folder, JobRecord)>> {
    let mut jobs = Vec::new();
    for shelf in shelves(node_name) {
        let listing = match fs::read_dir(shelf) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            listing => listing?,
        };
        for entry in listing {
            let folder = Folder(entry?.path());
            if let Ok(record) = folder.record() {
                jobs.push((folder, record));
            }
        }
    }
    Ok(jobs)
}

impl Folder {
    pub fn find(job: &JobAt) -> io::Result<Self> {
        let found = places(job).into_iter().find(|folder| folder.0.exists());
        found.ok_or_else(|| io::Error::other("it has no record of the job"))
    }

    /// Returns a warning too if the folder is not in the home.
    pub fn create(job: &JobAt, record: &JobRecord) -> io::Result<(Self, Option<String>)> {
        let mut failure = None;
        for folder in places(job) {
            let Err(error) = folder.make(record) else {
                let so = "so it is kept in memory, until the job and your logins are over";
                return Ok((folder, failure.map(|cause| format!("{cause}, {so}"))));
            };
            let _ = fs::remove_dir_all(&folder.0);
            let shelf = folder.0.parent().unwrap_or(&folder.0).display();
            failure.get_or_insert(format!("the job's log cannot be kept in {shelf}: {error}"));
        }
        let cause = failure.unwrap_or("the login has no home folder".into());
        Err(io::Error::other(cause))
    }

    fn make(&self, record: &JobRecord) -> io::Result<()> {
        self.write(record)?;
        // A disk that is all but full still takes a job.
        let reserve = File::create(self.0.join(RESERVE));
        let _ = reserve.map(|file| nix::fcntl::posix_fallocate(file, 0, RESERVE_BYTES as i64));
        Ok(())
    }

    pub fn release_reserve(&self) {
        let _ = fs::remove_file(self.0.join(RESERVE));
    }

    /// Makes the folder if need be, for the user alone.
    pub fn write(&self, record: &JobRecord) -> io::Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.0)?;
        let json = Document::new(JOB, record).to_json();
        files::swap_in(&self.0.join(RECORD), 0o600, json.as_bytes())
    }

    pub fn record(&self) -> io::Result<JobRecord> {
        let json: serde_json::Value = serde_json::from_slice(&fs::read(self.0.join(RECORD))?)?;
        if json["version"] != JOB.version {
            return Err(io::Error::other("a later hopring has written its record"));
        }
        Ok(serde_json::from_value(json)?)
    }

    /// Keeps the job from being cleared away, for as long as the lock is held.
    pub fn hold(&self) -> Option<Flock<File>> {
        Flock::lock(File::open(&self.0).ok()?, FlockArg::LockShared).ok()
    }

    pub fn is_in_use(&self) -> bool {
        let locking =
            File::open(&self.0).map(|own| Flock::lock(own, FlockArg::LockExclusiveNonblock));
        self.age() < SHORTEST_KEPT || matches!(locking, Ok(Err((_, nix::Error::EWOULDBLOCK))))
    }

    fn bytes(&self) -> u64 {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten();
        files
            .filter_map(|file| file.metadata().ok())
            .map(|file| file.len())
            .sum()
    }

    /// The time since the record was last written.
    fn age(&self) -> Duration {
        files::age(&self.0.join(RECORD)).unwrap_or_default()
    }
}

/// The earlier jobs of the `new` one's name, and those past the limits.
pub fn outdated(new: &JobAt) -> io::Result<Vec<(Folder, JobRecord)>> {
    let running = socket::running()?;
    let mut ended = all(&new.node_name)?;
    ended.retain(|(_, record)| {
        if record.name == new.name {
            return record.id != new.id;
        }
        let may_come_back = record.restart && record.end.is_none();
        !running.contains(&record.name) && !may_come_back
    });
    ended.sort_by_cached_key(|(folder, record)| (is_brief(record), folder.age()));
    let mut outdated = Vec::new();
    let mut kept = 0;
    let mut kept_bytes = 0;
    for (folder, record) in ended {
        let bytes = folder.bytes();
        let has_room = kept < MOST_KEPT && kept_bytes + bytes <= MOST_KEPT_BYTES;
        if has_room && record.name != new.name && folder.age() <= LONGEST_KEPT {
            kept += 1;
            kept_bytes += bytes;
        } else {
            outdated.push((folder, record));
        }
    }
    Ok(outdated)
}

fn is_brief(record: &JobRecord) -> bool {
    let end = record.end.as_ref();
    end.is_some_and(|end| end.status == 0 && end.seconds < BRIEF_SECONDS)
}
