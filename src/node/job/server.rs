//! The agent's side of a job: it starts supervisors, gathers their events, and ends it all.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Write};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, channel, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::stat::{Mode, umask};
use tempfile::TempDir;

use super::processes;
use super::supervisor::SOCKET_VARIABLE;
use crate::node::protocol::ABANDONED;
use crate::node::protocol::job::{
    AGENT_VARIABLE, EndMode, Ended, Event, LONGEST_POLL, Prepared, Program, Role, Swept,
};
use crate::stopwatch::Stopwatch;

/// So many events wait for the controller, and go in one reply. A program that prints faster then has to wait.
const QUEUED: usize = 16;
/// The shortest and the longest time between two looks for an open RDMA device. It grows as the job runs.
const LOOKS: Range<Duration> = Duration::from_millis(10)..Duration::from_secs(1);

/// The one job that an agent runs.
pub struct Job {
    /// The user's own umask, which the agent has replaced.
    umask: Mode,
    /// Where supervisors' events go; `None` once the job has ended.
    sender: Mutex<Option<Queues>>,
    output: Mutex<Receiver<Event>>,
    events: Mutex<Receiver<Event>>,
    /// The folder of the socket at which Open MPI's processes find the agent. Only the user can enter it.
    socket_folder: Mutex<Option<TempDir>>,
    has_started: AtomicBool,
    opened_rdma: AtomicBool,
    ranks_tcp: Arc<Mutex<RanksTcp>>,
    /// Counts the controller's messages.
    heard: AtomicU64,
}

#[derive(Clone)]
struct Queues {
    output: SyncSender<Event>,
    events: Sender<Event>,
    ranks_tcp: Arc<Mutex<RanksTcp>>,
}

/// What the supervisors of MPI ranks have said of TCP. Each reading covers the ranks that ended before it too.
#[derive(Default)]
struct RanksTcp {
    ranks: usize,
    readings: Vec<u64>,
}

impl RanksTcp {
    /// `None` unless every rank that has ended has given a reading.
    fn most(&self) -> Option<u64> {
        if self.readings.len() < self.ranks {
            return None;
        }
        self.readings.iter().copied().max()
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

/// A path that leads to this binary for as long as it runs, even if its file is replaced.
fn own_binary() -> String {
    format!("/proc/{}/exe", std::process::id())
}

pub fn prepare(folder: Option<&OsStr>) -> io::Result<Prepared> {
    Ok(Prepared {
        agent: own_binary(),
        shell: std::env::var_os("SHELL").unwrap_or_else(|| "/bin/sh".into()),
        has_folder: folder.is_some_and(|folder| fs::metadata(Path::new(folder).join(".")).is_ok()),
    })
}

impl Job {
    pub fn new(umask: Mode) -> Self {
        let (to_output, output) = sync_channel(QUEUED);
        let (to_events, events) = channel();
        let ranks_tcp = Arc::<Mutex<RanksTcp>>::default();
        Self {
            umask,
            sender: Mutex::new(Some(Queues {
                output: to_output,
                events: to_events,
                ranks_tcp: ranks_tcp.clone(),
            })),
            output: Mutex::new(output),
            events: Mutex::new(events),
            socket_folder: Mutex::new(None),
            has_started: AtomicBool::new(false),
            opened_rdma: AtomicBool::new(false),
            ranks_tcp,
            heard: AtomicU64::new(0),
        }
    }

    /// Notes that the controller is alive.
    pub fn hear(&self) {
        self.heard.fetch_add(1, Ordering::Relaxed);
    }

    /// Starts a program or, for an MPI rank, keeps it for each supervisor that mpirun starts.
    pub fn start(self: &Arc<Self>, mut program: Program) -> io::Result<()> {
        // Held throughout, so that nothing starts while the job is being ended.
        let sender = locked(&self.sender);
        let sender = sender
            .as_ref()
            .ok_or_else(|| io::Error::other("the job has ended"))?;
        if !self.has_started.swap(true, Ordering::Relaxed) {
            umask(self.umask);
            nix::sys::prctl::set_child_subreaper(true)?;
            let job = self.clone();
            thread::spawn(move || job.watch());
        }
        if program.role == Role::MpiRank {
            return self.await_ranks(program);
        }
        if let Some(folder) = &*locked(&self.socket_folder) {
            program
                .environment
                .push((SOCKET_VARIABLE.into(), folder.path().join("agent").into()));
            program
                .environment
                .push((AGENT_VARIABLE.into(), own_binary().into()));
        }
        let (ours, theirs) = UnixStream::pair()?;
        let mut supervisor = Command::new(own_binary());
        supervisor
            .arg0("hopring")
            .args(["job", "supervise"])
            .process_group(0);
        supervisor
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()?;
        gather(ours, program, sender.clone());
        Ok(())
    }

    /// Listens for the supervisors that mpirun starts, and gives each of them `program`.
    fn await_ranks(self: &Arc<Self>, program: Program) -> io::Result<()> {
        let folder = tempfile::Builder::new()
            .prefix("hopring-job-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()?;
        let listener = UnixListener::bind(folder.path().join("agent"))?;
        *locked(&self.socket_folder) = Some(folder);
        let job = self.clone();
        thread::spawn(move || {
            for supervisor in listener.incoming().map_while(Result::ok) {
                let Some(sender) = locked(&job.sender).clone() else {
                    return;
                };
                gather(supervisor, program.clone(), sender);
            }
        });
        Ok(())
    }

    pub fn output(&self) -> Option<Vec<Event>> {
        fetch(&locked(&self.output))
    }

    pub fn events(&self) -> Option<Vec<Event>> {
        fetch(&locked(&self.events))
    }

    pub fn end(&self, mode: EndMode) -> Ended {
        let mut sender = locked(&self.sender);
        let swept = if self.has_started.load(Ordering::Relaxed) {
            processes::end_all(mode)
        } else {
            Swept::Nothing
        };
        *sender = None;
        *locked(&self.socket_folder) = None;
        Ended {
            opened_rdma: self.opened_rdma.load(Ordering::Relaxed),
            ranks_tcp: locked(&self.ranks_tcp).most(),
            swept,
        }
    }

    /// Looks for an open RDMA device, and ends the job if the controller falls silent.
    fn watch(&self) {
        let start = Instant::now();
        let has_rdma = Path::new("/dev/infiniband").exists();
        let mut heard = 0;
        // A node that was itself paused has had no chance to hear.
        let mut silence = Stopwatch::start(start, 2 * LOOKS.end);
        while silence.read(Instant::now()) < ABANDONED {
            let look = Instant::now();
            processes::reap(|_, _| {});
            let is_looking = has_rdma && !self.opened_rdma.load(Ordering::Relaxed);
            if is_looking
                && processes::descendants()
                    .into_iter()
                    .any(processes::has_rdma_open)
            {
                self.opened_rdma.store(true, Ordering::Relaxed);
            }
            let pause = if is_looking {
                (start.elapsed() / 50).max(4 * look.elapsed())
            } else {
                LOOKS.end
            };
            let pause = pause.clamp(LOOKS.start, LOOKS.end);
            thread::sleep(pause);
            let now = self.heard.load(Ordering::Relaxed);
            if now != heard {
                heard = now;
                silence.restart(Instant::now());
            }
        }
        self.end(EndMode::Terminate);
        // The connection may be dead with its buffers full, which would hold the other threads for good.
        tracing::warn!("the job was ended, as the controller had been silent too long");
        std::process::exit(1);
    }
}

/// What has come since the last call, after a wait if that is nothing. `None` when there will be no more.
fn fetch(queue: &Receiver<Event>) -> Option<Vec<Event>> {
    match queue.recv_timeout(LONGEST_POLL) {
        Ok(first) => {
            let mut events = vec![first];
            events.extend(queue.try_iter().take(QUEUED - 1));
            Some(events)
        }
        Err(RecvTimeoutError::Timeout) => Some(Vec::new()),
        Err(RecvTimeoutError::Disconnected) => None,
    }
}

/// Gives a supervisor its program, and queues its events. One that ends without a word was killed.
fn gather(mut supervisor: UnixStream, program: Program, sender: Queues) {
    thread::spawn(move || {
        let _ = supervisor.write_all((serde_json::json!(program).to_string() + "\n").as_bytes());
        let mut is_accounted_for = false;
        for line in BufReader::new(supervisor).lines().map_while(Result::ok) {
            let Ok(event) = serde_json::from_str::<Event>(&line) else {
                break;
            };
            if matches!(event, Event::Output { .. }) {
                let _ = sender.output.send(event);
            } else if let Event::SentTcp(segments) = event {
                locked(&sender.ranks_tcp).readings.push(segments);
            } else {
                if matches!(
                    event,
                    Event::Exit {
                        role: Role::MpiRank,
                        ..
                    }
                ) {
                    locked(&sender.ranks_tcp).ranks += 1;
                }
                is_accounted_for = true;
                let _ = sender.events.send(event);
            }
        }
        if !is_accounted_for {
            let _ = sender.events.send(Event::Exit {
                role: program.role,
                status: 128 + libc::SIGKILL as u8,
            });
        }
    });
}
