//! The agent's side of a job: it starts supervisors, watches the job, and ends it all.

use std::ffi::OsString;
use std::io;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::stat::{Mode, umask};
use tempfile::TempDir;

use super::events::{Gatherer, Output, RanksTcp};
use super::meter::Meter;
use super::processes::{self, Whose};
use super::socket::{self, Ask};
use super::supervisor::SOCKET_VARIABLE;
use super::{container, work};
use crate::node::host::route;
use crate::node::mutex::locked;
use crate::node::protocol::ABANDONED;
use crate::node::protocol::job::{
    AGENT_PLACEHOLDER, AGENT_VARIABLE, Begin, EndMode, Ended, Ending, Event, Program, RankTimes,
    Role, Swept, Work,
};
use crate::stopwatch::Stopwatch;
use crate::store::job::End;

/// The shortest and the longest time between two looks for an open RDMA device. It grows as the job runs.
const LOOKS: Range<Duration> = Duration::from_millis(10)..Duration::from_secs(1);
/// Routes count as moved once they have stayed so for this long, so that a cable's short flap restarts nothing.
const ROUTES_SETTLED: Duration = Duration::from_secs(3);
/// After its keeper has ended the job, an agent stays this long for the conductor's last calls.
const LAST_CALLS: Duration = Duration::from_secs(3);

/// The one job that an agent runs.
pub struct Job {
    /// The user's own umask, which the agent has replaced.
    umask: Mode,
    /// A keeper has started this agent. Otherwise a controller has, and the job lasts only as long as that.
    is_kept: bool,
    work: Mutex<Work>,
    /// `None` once the job has ended.
    gatherer: Mutex<Option<Gatherer>>,
    output: Arc<Mutex<Output>>,
    events: Mutex<Receiver<Event>>,
    ranks_tcp: Arc<Mutex<RanksTcp>>,
    ranks: Arc<Mutex<Vec<RankTimes>>>,
    /// For the socket at which Open MPI's processes find the agent, or a container's id. Only the user can enter it.
    scratch: Mutex<Option<TempDir>>,
    has_begun: AtomicBool,
    meter: Mutex<Option<Meter>>,
    ended: Mutex<Option<Ended>>,
    /// Counts the controller's messages.
    heard: AtomicU64,
}

/// A path that leads to this binary for as long as it runs, even if its file is replaced.
pub fn own_binary() -> String {
    format!("/proc/{}/exe", std::process::id())
}

impl Job {
    pub fn of_controller(umask: Mode) -> Arc<Self> {
        Arc::new(Self::new(umask, Output::Tail(Vec::new()), None))
    }

    pub fn of_keeper(umask: Mode, name: &str) -> io::Result<Arc<Self>> {
        let keeper = socket::ask(name, &Ask::Serve)?;
        let job = Arc::new(Self::new(
            umask,
            Output::Keeper(keeper.try_clone()?),
            Some(name),
        ));
        job.assign(socket::receive(&keeper)?);
        let obeying = job.clone();
        thread::spawn(move || obeying.obey(&keeper));
        Ok(job)
    }

    fn new(umask: Mode, output: Output, kept: Option<&str>) -> Self {
        let (to_events, events) = channel();
        let is_kept = kept.is_some();
        let gatherer = Gatherer {
            output: Arc::new(Mutex::new(output)),
            events: to_events,
            ranks_tcp: Arc::default(),
            ranks: Arc::default(),
            kept: kept.map(Into::into),
        };
        Self {
            umask,
            is_kept,
            work: Mutex::default(),
            output: gatherer.output.clone(),
            ranks_tcp: gatherer.ranks_tcp.clone(),
            ranks: gatherer.ranks.clone(),
            gatherer: Mutex::new(Some(gatherer)),
            events: Mutex::new(events),
            scratch: Mutex::new(None),
            has_begun: AtomicBool::new(false),
            meter: Mutex::new(None),
            ended: Mutex::new(None),
            heard: AtomicU64::new(0),
        }
    }

    pub fn umask(&self) -> Mode {
        self.umask
    }

    pub fn assign(&self, work: Work) {
        *locked(&self.work) = work::placed(work);
    }

    pub fn work(&self) -> Work {
        locked(&self.work).clone()
    }

    /// Notes that the controller is alive.
    pub fn hear(&self) {
        self.heard.fetch_add(1, Ordering::Relaxed);
    }

    /// Ends the job when the keeper says so, or goes.
    fn obey(&self, keeper: &UnixStream) {
        match socket::receive::<Ending>(keeper) {
            Ok(ending) => {
                let mode = ending.mode();
                self.tell(Event::Stop(ending));
                self.end(mode);
            }
            Err(_) => {
                self.tell(Event::KeeperGone);
                self.end(EndMode::Terminate);
            }
        }
        thread::sleep(LAST_CALLS);
        self.flush();
        std::process::exit(0);
    }

    fn tell(&self, event: Event) {
        if let Some(gatherer) = &*locked(&self.gatherer) {
            let _ = gatherer.events.send(event);
        }
    }

    fn tell_keeper(&self, ask: &Ask) {
        if self.is_kept {
            // The keeper closes the connection once it has taken note.
            let told = socket::ask(&self.work().name, ask);
            let _ = told.and_then(|keeper| socket::receive::<()>(&keeper));
        }
    }

    pub fn conclude(&self, end: End) {
        self.tell_keeper(&Ask::Conclude(end));
    }

    pub fn begin(self: &Arc<Self>, begin: Begin) -> io::Result<()> {
        if self.has_begun.swap(true, Ordering::Relaxed) {
            return Err(io::Error::other("the job has begun already"));
        }
        umask(self.umask);
        nix::sys::prctl::set_child_subreaper(true)?;
        // Without one, the job's transport is unknown.
        if let Ok(meter) = Meter::start(begin.ports) {
            self.keep_meter(meter);
        }
        let job = self.clone();
        thread::spawn(move || job.watch());
        if let Some((own, peers)) = begin.routes {
            let job = self.clone();
            thread::spawn(move || job.watch_routes(own, &peers));
        }
        Ok(())
    }

    fn keep_meter(&self, meter: Meter) {
        *locked(&self.meter) = Some(meter.clone());
        self.tell_keeper(&Ask::Metered(meter));
    }

    /// Starts a program or, for an MPI rank, keeps it for each supervisor that mpirun starts.
    pub fn start(self: &Arc<Self>, program: Program) -> io::Result<()> {
        // Held throughout, so that nothing starts while the job is being ended.
        let gatherer = locked(&self.gatherer);
        let gatherer = gatherer
            .as_ref()
            .ok_or_else(|| io::Error::other("the job has ended"))?;
        let program = self.complete(program)?;
        if program.role == Role::MpiRank {
            return self.await_ranks(program);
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
        gatherer.clone().follow(ours, program);
        Ok(())
    }

    /// Adds what only this node knows: the user's own part, and the way to this agent.
    fn complete(&self, mut program: Program) -> io::Result<Program> {
        let work = self.work();
        for (_, value) in &mut program.environment {
            if let Some(text) = value.to_str() {
                *value = text.replace(AGENT_PLACEHOLDER, &own_binary()).into();
            }
        }
        program.environment.extend_from_slice(&work.environment);
        program.folder.clone_from(&work.folder);
        if let Role::Mpirun | Role::Daemon = program.role {
            let socket: OsString = self.in_scratch("agent")?.into();
            program.environment.push((SOCKET_VARIABLE.into(), socket));
            let binary = own_binary().into();
            program.environment.push((AGENT_VARIABLE.into(), binary));
            return Ok(program);
        }
        program.arguments.clone_from(&work.command);
        if let Some(container) = &work.container {
            container::remove(&work.name);
            container::wrap(&mut program, &work, container, &self.in_scratch("id")?);
        }
        Ok(program)
    }

    fn in_scratch(&self, name: &str) -> io::Result<PathBuf> {
        let mut scratch = locked(&self.scratch);
        let folder = match scratch.take() {
            Some(folder) => folder,
            None => tempfile::Builder::new()
                .prefix("hopring-job-")
                .permissions(fs::Permissions::from_mode(0o700))
                .tempdir()?,
        };
        Ok(scratch.insert(folder).path().join(name))
    }

    /// Listens for the supervisors that mpirun starts, and gives each of them `program`.
    fn await_ranks(self: &Arc<Self>, program: Program) -> io::Result<()> {
        let listener = UnixListener::bind(self.in_scratch("agent")?)?;
        let job = self.clone();
        thread::spawn(move || {
            for supervisor in listener.incoming().map_while(Result::ok) {
                let Some(gatherer) = locked(&job.gatherer).clone() else {
                    return;
                };
                gatherer.follow(supervisor, program.clone());
            }
        });
        Ok(())
    }

    /// Waits for the next events. `None` when there will be no more.
    pub fn events(&self) -> Option<Vec<Event>> {
        let queue = locked(&self.events);
        let mut events = vec![queue.recv().ok()?];
        events.extend(queue.try_iter());
        Some(events)
    }

    /// The end of the output of a job that has no keeper.
    pub fn tail(&self) -> String {
        match &*locked(&self.output) {
            Output::Tail(tail) => String::from_utf8_lossy(tail).into_owned(),
            Output::Keeper(_) => String::new(),
        }
    }

    /// A second call waits for the first, and gives the same answer.
    pub fn end(&self, mode: EndMode) -> Ended {
        let mut ended = locked(&self.ended);
        ended.get_or_insert_with(|| self.end_once(mode)).clone()
    }

    fn end_once(&self, mode: EndMode) -> Ended {
        let mut gatherer = locked(&self.gatherer);
        let mut swept = Swept::Nothing;
        if self.has_begun.load(Ordering::Relaxed) {
            swept = processes::end_all(&Whose::Descendants, mode);
            let work = self.work();
            if work.container.is_some() {
                container::remove(&work.name);
            }
        }
        *gatherer = None;
        *locked(&self.scratch) = None;
        let meter = locked(&self.meter).clone();
        Ended {
            traffic: meter.and_then(|meter| meter.read().ok()),
            ranks_tcp: locked(&self.ranks_tcp).most(),
            ranks: locked(&self.ranks).clone(),
            swept,
        }
    }

    /// Returns once the keeper has all that the job has printed.
    pub fn flush(&self) {
        while self.is_kept && self.events().is_some() {}
    }

    /// Looks for an open RDMA device. Ends a job that has no keeper if its controller falls silent.
    fn watch(&self) {
        let start = Instant::now();
        let mut is_looking = Path::new("/dev/infiniband").exists();
        let mut heard = 0;
        // A node that was itself paused has had no chance to hear.
        let mut silence = Stopwatch::start(start, 2 * LOOKS.end);
        while self.is_kept || silence.read(Instant::now()) < ABANDONED {
            let look = Instant::now();
            processes::reap(|_, _| {});
            if is_looking && self.has_rdma_open() {
                is_looking = false;
                let meter = locked(&self.meter).clone();
                if let Some(mut meter) = meter {
                    meter.opened_rdma = true;
                    self.keep_meter(meter);
                }
            }
            let pause = if is_looking {
                (start.elapsed() / 50).max(4 * look.elapsed())
            } else {
                LOOKS.end
            };
            thread::sleep(pause.clamp(LOOKS.start, LOOKS.end));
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

    fn has_rdma_open(&self) -> bool {
        if locked(&self.work).container.is_none() {
            let mut own = processes::descendants().into_iter();
            return own.any(processes::has_rdma_open);
        }
        let scratch = locked(&self.scratch);
        let id_file = scratch.as_ref().map(|folder| folder.path().join("id"));
        id_file.is_some_and(|file| container::has_rdma_open(&file))
    }

    /// Tells the conductor when the routes to the job's other nodes have moved, as a heal moves them.
    fn watch_routes(&self, own: Ipv4Addr, peers: &[Ipv4Addr]) {
        let first = routes_to(own, peers);
        let mut last = first.clone();
        loop {
            thread::sleep(ROUTES_SETTLED);
            let now = routes_to(own, peers);
            // A route that is only gone is a fault, which the job may outlast.
            if now != first && now == last && now.len() == peers.len() {
                return self.tell(Event::Stop(Ending::Rerouted));
            }
            last = now;
        }
    }
}

/// The port by which each of the `peers` that has a route is reached.
fn routes_to(own: Ipv4Addr, peers: &[Ipv4Addr]) -> Vec<String> {
    let mut ports = Vec::new();
    for peer in peers {
        ports.extend(route::egress_port(own.into(), (*peer).into()));
    }
    ports
}
