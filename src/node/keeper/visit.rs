//! What the agent of any login does with this node's jobs: lists them, reads their logs, feeds them and stops them.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::time::Duration;

use super::folder::{self, Folder};
use super::process::{self, MEETING_TIMEOUT};
use super::{boot, log};
use crate::node::job::container;
use crate::node::job::processes::{self, Whose};
use crate::node::job::socket::{self, Ask};
use crate::node::mutex::locked;
use crate::node::poll::{Timeout, poll_until};
use crate::node::protocol::job::{EndMode, Ending, LONGEST_POLL, ReadLog, Reading};
use crate::node::protocol::keeper::{InputPart, JobAt, KeptJob, Live, LogPart, micros_now};
use crate::store::job::{End, JobRecord, State};

/// A keeper that has been stopped by a signal still holds its socket.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// `None` if the job's keeper has gone.
pub fn live(name: &str, id: &str) -> io::Result<Option<Live>> {
    let answer = socket::ask(name, &Ask::State).and_then(|keeper| {
        keeper.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        socket::receive::<Live>(&keeper)
    });
    match answer {
        Ok(live) => Ok(Some(live).filter(|live| live.id == id)),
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
    let mut jobs = Vec::new();
    for (folder, mut record) in folder::all(node_name)? {
        let mut now = None;
        if record.end.is_none() {
            now = live(&record.name, &record.id)?;
            // It may have ended just now.
            record = folder.record().unwrap_or(record);
        }
        jobs.push(KeptJob { record, live: now });
    }
    Ok(jobs)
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
    if live(&job.name, &job.id)?.is_some()
        && let Ok(mut keeper) = socket::ask(&job.name, &Ask::Stop(ending.clone()))
    {
        let _ = keeper.read(&mut [0]);
    }
    let folder = Folder::find(job)?;
    let mut record = folder.record()?;
    if record.end.is_some() {
        return Ok(record);
    }
    // The keeper was killed, or its node has rebooted.
    processes::end_all(&Whose::Marked(process::mark(job)), EndMode::Terminate);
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
}

impl Reader {
    /// A controller that has fallen silent, as a laptop that sleeps does, holds no job back.
    pub fn let_go(&self) {
        *locked(&self.watch) = None;
    }

    pub fn read(&self, call: &ReadLog) -> io::Result<LogPart> {
        let folder = Folder::find(&call.job)?;
        let mut part = LogPart {
            chunks: Vec::new(),
            next: call.position,
            micros: micros_now(),
            last: None,
        };
        // Asked first, so that nothing is written after the log is taken for complete.
        let mut keeper = self.watch(call)?;
        part.chunks = log::read(&folder.0, &mut part.next)?;
        if part.chunks.is_empty()
            && call.reading != Reading::SoFar
            && let Some(watch) = &mut keeper
        {
            if !await_output(watch) {
                self.let_go();
                keeper = None;
            }
            part.chunks = log::read(&folder.0, &mut part.next)?;
        }
        if part.chunks.is_empty() && keeper.is_none() {
            part.last = Some(folder.record()?);
        }
        Ok(part)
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

/// Returns false if the keeper has gone.
fn await_output(keeper: &mut UnixStream) -> bool {
    let _ = keeper.set_read_timeout(Some(LONGEST_POLL));
    match keeper.read(&mut [0; 4096]) {
        Ok(length) => length > 0,
        Err(error) => !is_gone(&error),
    }
}
