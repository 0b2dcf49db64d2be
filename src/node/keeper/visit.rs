//! What the agent of any login does with this node's jobs: lists them, reads their logs, feeds them and stops them.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::time::Duration;

use nix::fcntl::Flock;

use super::folder::{self, Folder};
use super::process::{self, MEETING_TIMEOUT};
use super::{boot, log};
use crate::node::job::container;
use crate::node::job::socket::{self, Ask};
use crate::node::mutex::locked;
use crate::node::poll::{Timeout, poll_until};
use crate::node::protocol::job::{Ending, LONGEST_POLL, ReadLog, Reading};
use crate::node::protocol::keeper::{Exit, InputPart, JobAt, KeptJob, Live, LogPart, micros_now};
use crate::store::job::{End, JobRecord, State};

/// A keeper that has been stopped by a signal still holds its socket.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// `None` if the job's keeper has gone.
fn live(name: &str, id: &str) -> io::Result<Option<Live>> {
    Ok(live_by_name(name)?.filter(|live| live.id == id))
}

fn live_by_name(name: &str) -> io::Result<Option<Live>> {
    let answer = socket::ask(name, &Ask::State).and_then(|keeper| {
        keeper.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        socket::receive::<Live>(&keeper)
    });
    match answer {
        Ok(live) => Ok(Some(live)),
        Err(error) if is_gone(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Whether the error shows that no keeper of this user's has the name.
fn is_gone(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(
        error.kind(),
        ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof | PermissionDenied
    )
}

pub fn jobs(node_name: &str) -> io::Result<Vec<KeptJob>> {
    // The keepers come first, so that one which ends meanwhile has written its record.
    let mut jobs = Vec::new();
    for name in socket::running()? {
        if let Some(mut live) = live_by_name(&name)?
            && let Some(record) = live.record.take()
        {
            let live = Some(live);
            jobs.push(KeptJob { record, live });
        }
    }
    for (_, record) in folder::all(node_name)? {
        if !jobs.iter().any(|job| job.record.id == record.id) {
            jobs.push(KeptJob { record, live: None });
        }
    }
    Ok(jobs)
}

fn folder_of(job: &JobAt) -> io::Result<Folder> {
    match live(&job.name, &job.id)? {
        Some(live) => Ok(Folder(live.folder.into())),
        None => Folder::find(job),
    }
}

/// Returns once the job's programs have been started, or it has ended.
pub fn await_start(job: &JobAt) -> io::Result<Option<Live>> {
    let mut timeout = Timeout::after(2 * MEETING_TIMEOUT);
    let settled = poll_until(&mut timeout, Duration::from_millis(10), || {
        match live(&job.name, &job.id) {
            Ok(Some(live)) if !live.has_started && live.waiting.is_none() => None,
            other => Some(other),
        }
    });
    settled.unwrap_or_else(|| Err(io::Error::other("the job has not started")))
}

/// Waits a while for room. Returns whether the part was taken; a job that has ended takes anything.
pub fn put_input(name: &str, part: InputPart) -> io::Result<bool> {
    let ask = Ask::PutInput(part);
    let mut timeout = Timeout::after(LONGEST_POLL);
    let taken = poll_until(
        &mut timeout,
        Duration::from_millis(100),
        || match socket::ask(name, &ask).and_then(|keeper| socket::receive(&keeper)) {
            Ok(false) => None,
            Err(error) if is_gone(&error) => Some(Ok(true)),
            other => Some(other),
        },
    );
    taken.unwrap_or(Ok(false))
}

/// Returns the job's record once nothing of it is left on this node.
pub fn stop(job: &JobAt, ending: Ending) -> io::Result<JobRecord> {
    let folder = folder_of(job)?;
    if live(&job.name, &job.id)?.is_some()
        && let Ok(mut keeper) = socket::ask(&job.name, &Ask::Stop(ending.clone()))
    {
        let _ = keeper.read(&mut [0]);
    }
    let mut record = folder.record()?;
    if record.end.is_some() {
        return Ok(record);
    }
    // The keeper was killed, or its node has rebooted.
    process::sweep(job);
    if record.image.is_some() && !socket::running()?.contains(&job.name) {
        container::remove(&job.name);
    }
    boot::forget(&folder);
    folder.release_reserve();
    if record.restart {
        record.end = Some(End {
            state: State::Stopped,
            status: 128 + libc::SIGTERM as u8,
            seconds: 0.0,
            report: None,
            lines: Vec::new(),
            unconfirmed: Vec::new(),
        });
        folder.write(&record)?;
    }
    Ok(record)
}

/// Reads one job's log for a controller.
#[derive(Default)]
pub struct Reader {
    /// The connection by which the keeper tells of new output, and with which this reader holds the job back.
    watch: Mutex<Option<UnixStream>>,
    /// The job's folder, and what keeps it from being cleared away.
    folder: Mutex<Option<(Folder, Option<Flock<File>>)>>,
}

impl Reader {
    /// A controller that has fallen silent, as a laptop that sleeps does, holds no job back.
    pub fn let_go(&self) {
        *locked(&self.watch) = None;
    }

    pub fn read(&self, call: &ReadLog) -> io::Result<LogPart> {
        let folder = self.folder(&call.job)?;
        let mut part = LogPart {
            chunks: Vec::new(),
            next: call.position,
            micros: micros_now(),
            exit: None,
            last: None,
        };
        // Asked first, so that nothing is written after the log is taken for complete.
        let mut keeper = self.watch(call)?;
        part.chunks = log::read(&folder.0, &mut part.next)?;
        if part.chunks.is_empty()
            && call.reading != Reading::SoFar
            && let Some(watch) = &mut keeper
        {
            if call.reading == Reading::HoldingBack {
                let _ = socket::send(watch, &part.next.segment);
            }
            match await_output(watch) {
                Ok(0) => {
                    self.let_go();
                    keeper = None;
                }
                Ok(_) => {}
                Err(_) => part.exit = exit(&call.job.name),
            }
            part.chunks = log::read(&folder.0, &mut part.next)?;
        }
        if part.chunks.is_empty() && keeper.is_none() {
            part.last = Some(folder.record()?);
        }
        Ok(part)
    }

    fn folder(&self, job: &JobAt) -> io::Result<Folder> {
        let mut held = locked(&self.folder);
        if let Some((folder, _)) = &*held {
            return Ok(folder.clone());
        }
        let folder = folder_of(job)?;
        *held = Some((folder.clone(), folder.hold()));
        Ok(folder)
    }

    /// `None` if the keeper has gone.
    fn watch(&self, call: &ReadLog) -> io::Result<Option<UnixStream>> {
        let JobAt { name, id, .. } = &call.job;
        let mut watch = locked(&self.watch);
        if watch.is_none() && live(name, id)?.is_some() {
            *watch = socket::ask(name, &Ask::Watch).ok();
        }
        let Some(keeper) = &*watch else {
            return Ok(None);
        };
        if call.reading == Reading::HoldingBack {
            // If the keeper has gone, the next wait shows that.
            let _ = socket::send(keeper, &call.position.segment);
        }
        keeper.try_clone().map(Some)
    }
}

/// Returns 0 if the keeper has gone. It is an error if nothing has come in time.
fn await_output(keeper: &mut UnixStream) -> io::Result<usize> {
    keeper.set_read_timeout(Some(LONGEST_POLL))?;
    match keeper.read(&mut [0; 4096]) {
        Err(error) if is_gone(&error) => Ok(0),
        read => read,
    }
}

fn exit(name: &str) -> Option<Exit> {
    socket::receive(&socket::ask(name, &Ask::Exit).ok()?).ok()?
}
