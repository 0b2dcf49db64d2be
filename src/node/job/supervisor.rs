//! Runs one program of a job, and tells the agent what it prints and how it ends.
#![allow(unsafe_code)]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::termios::{self, OutputFlags, SetArg};
use nix::unistd::Pid;

use super::processes::{self, Whose};
use super::profile::Profile;
use super::relay::{HOLD, Relay, send};
use super::socket::{self, Ask};
use crate::node::host::sockets;
use crate::node::protocol::job::{
    EndMode, Event, LINGER, Profiling, Program, RankTimes, Role, Stream,
};

/// Names the agent's socket to the processes that Open MPI starts.
pub const SOCKET_VARIABLE: &str = "HOPRING_SOCKET";

/// Supervises the program that the agent sends on standard input, which is a socket.
pub fn started_by_agent() -> io::Result<u8> {
    supervise(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// Supervises one MPI rank, and ends as that does.
pub fn started_by_mpirun() -> io::Result<u8> {
    supervise(connect()?)
}

/// Stands in for the ssh by which mpirun starts its daemons.
pub fn remote_shell(host: String, command: &[String]) -> io::Result<u8> {
    let agent = connect()?;
    read_program(&agent)?;
    let command = command.join(" ");
    send(&agent, &Event::RemoteShell { host, command })?;
    Ok(0)
}

fn connect() -> io::Result<UnixStream> {
    let Some(socket) = std::env::var_os(SOCKET_VARIABLE) else {
        return Err(io::Error::other("no job is running"));
    };
    UnixStream::connect(socket)
}

fn read_program(agent: &UnixStream) -> io::Result<Program> {
    let mut line = Vec::new();
    BufReader::new(agent).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}

fn supervise(agent: UnixStream) -> io::Result<u8> {
    let program = read_program(&agent)?;
    prctl::set_child_subreaper(true)?;
    // A signal to the job is for the program. This process stays, to pass on its last words.
    SigSet::all().thread_block()?;
    let children = SignalFd::with_flags(
        &Signal::SIGCHLD.into(),
        SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC,
    )?;
    let mut tcp = None;
    if program.role == Role::MpiRank {
        // Without this reading, the daemons' TCP is counted as the job's.
        tcp = sockets::Start::now().ok();
    }
    let ended = match spawn(&program) {
        Ok((child, relays)) => follow(&agent, &children, &child, relays),
        Err(error) => report_failure_to_start(&agent, &program, &error),
    };
    if let Some(Ok(segments)) = tcp.map(|start| start.sent_by_closed()) {
        // The agent may have gone, which `ended` says.
        let _ = send(&agent, &Event::SentTcp(segments));
    }
    if ended.is_err() {
        processes::end_all(&Whose::Descendants, EndMode::Terminate);
    }
    ended
}

/// Returns the status that a shell would give.
fn report_failure_to_start(
    agent: &UnixStream,
    program: &Program,
    error: &io::Error,
) -> io::Result<u8> {
    let status = if error.kind() == io::ErrorKind::NotFound {
        127
    } else {
        126
    };
    let name = program.arguments[0].display();
    let text = format!("hopring: {name} cannot be run: {error}\n");
    send(agent, &Event::output(Stream::Stderr, text.as_bytes()))?;
    let role = program.role;
    send(agent, &Event::Exit { role, status })?;
    Ok(status)
}

struct Child {
    pid: Pid,
    role: Role,
    started: Instant,
    profile: Option<Profile>,
}

impl Child {
    fn report_end(&self, agent: &UnixStream, ended: Instant, status: u8) -> io::Result<()> {
        let role = self.role;
        if let Role::Rank | Role::MpiRank = role {
            let life = ended - self.started;
            let times = match &self.profile {
                Some(profile) => profile.read(life),
                None => RankTimes::of(life),
            };
            send(agent, &Event::Timed(times))?;
        }
        send(agent, &Event::Exit { role, status })
    }
}

/// A rank that cannot be profiled still runs, and the bench says what it could not find out.
fn profile(program: &Program) -> Option<Profile> {
    if program.profiling == Profiling::Off {
        return None;
    }
    let socket = PathBuf::from(std::env::var_os(SOCKET_VARIABLE)?);
    Profile::new(socket.parent()?).ok()
}

fn spawn(program: &Program) -> io::Result<(Child, Vec<Relay>)> {
    let (stdout, their_stdout) = if program.role == Role::MpiRank {
        terminal()?
    } else {
        pipe()?
    };
    let (stderr, their_stderr) = pipe()?;
    let mut command = Command::new(&program.arguments[0]);
    command
        .args(&program.arguments[1..])
        .envs(program.environment.iter().cloned());
    command
        .stdin(input(program)?)
        .stdout(their_stdout)
        .stderr(their_stderr);
    if let Some(folder) = &program.folder {
        command.current_dir(folder).env("PWD", folder);
    }
    if program.role == Role::MpiRank {
        for name in ["RANK", "LOCAL_RANK"] {
            command.env(
                name,
                std::env::var_os(format!("OMPI_COMM_WORLD_{name}")).unwrap_or_default(),
            );
        }
    }
    let profile = profile(program);
    if let Some(profile) = &profile {
        profile.prepare(&mut command, program);
    }
    let started = Instant::now();
    // SAFETY: between fork and exec this makes three system calls, and neither allocates nor takes a lock.
    let child = unsafe { command.pre_exec(reset_signals) }.spawn()?;
    let relays = vec![
        Relay::new(program.role, Stream::Stdout, stdout),
        Relay::new(program.role, Stream::Stderr, stderr),
    ];
    let child = Child {
        pid: Pid::from_raw(child.id() as i32),
        role: program.role,
        started,
        profile,
    };
    Ok((child, relays))
}

/// A pipe and not the keeper's socket itself, which could not be opened as `/dev/stdin`.
fn input(program: &Program) -> io::Result<Stdio> {
    let is_first = program.role != Role::MpiRank
        || std::env::var_os("OMPI_COMM_WORLD_RANK").is_some_and(|rank| rank == "0");
    let Some(job) = program.input.as_ref().filter(|_| is_first) else {
        return Ok(Stdio::null());
    };
    let mut keeper = socket::ask(job, &Ask::TakeInput)?;
    let (reader, mut writer) = io::pipe()?;
    std::thread::spawn(move || pass_input_on(&mut keeper, &mut writer));
    Ok(reader.into())
}

/// Not `io::copy`, whose `splice` would hold the pipe's lock while it waits for the socket.
fn pass_input_on(keeper: &mut UnixStream, rank: &mut io::PipeWriter) -> io::Result<()> {
    let mut bytes = vec![0; 64 << 10];
    loop {
        match keeper.read(&mut bytes)? {
            0 => return Ok(()),
            length => rank.write_all(&bytes[..length])?,
        }
    }
}

/// Runs in the child, between fork and exec.
fn reset_signals() -> io::Result<()> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    // SAFETY: no handler is installed. A login that was started in the background ignores this signal.
    unsafe { signal(Signal::SIGINT, SigHandler::SigDfl) }?;
    SigSet::empty().thread_set_mask()?;
    Ok(())
}

fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    Ok((reader.into(), writer.into()))
}

/// mpirun gives a rank a terminal, so C and Fortran print each line as it comes. Its bytes pass unchanged.
fn terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let ends = nix::pty::openpty(None, None)?;
    let mut modes = termios::tcgetattr(&ends.slave)?;
    modes.output_flags.remove(OutputFlags::OPOST);
    termios::tcsetattr(&ends.slave, SetArg::TCSANOW, &modes)?;
    // The copies close on exec.
    Ok((ends.master.try_clone()?, ends.slave.try_clone()?))
}

/// Returns the program's status once it and all that it started have ended. mpirun waits for this process,
/// so a rank's is returned at once if it failed, and otherwise after [`LINGER`] at most. It is an error if the agent goes first.
fn follow(
    agent: &UnixStream,
    children: &SignalFd,
    child: &Child,
    mut relays: Vec<Relay>,
) -> io::Result<u8> {
    let mut ended: Option<(u8, Instant)> = None;
    loop {
        wait_for_news(agent, children, &relays, ended.is_some())?;
        while children.read_signal()?.is_some() {}
        let mut just_ended = None;
        let any_left = processes::reap(|pid, status| {
            if pid == child.pid && just_ended.is_none() {
                just_ended = Some((status, Instant::now()));
            }
        });

        let is_last_look = just_ended.is_some() || !any_left;
        let mut open = Vec::new();
        for mut relay in relays {
            if relay.pass_on(agent, is_last_look)? {
                open.push(relay);
            }
        }
        relays = open;

        if let Some((status, time)) = just_ended {
            child.report_end(agent, time, status)?;
            ended = just_ended;
        }
        let Some((status, since)) = ended else {
            continue;
        };
        let mpirun_is_due =
            child.role == Role::MpiRank && (status != 0 || since.elapsed() > LINGER);
        if !any_left || mpirun_is_due {
            return Ok(status);
        }
    }
}

/// Returns when a child ends or prints, and within [`HOLD`] if anything waits for time to pass.
fn wait_for_news(
    agent: &UnixStream,
    children: &SignalFd,
    relays: &[Relay],
    has_ended: bool,
) -> io::Result<()> {
    let mut watched = vec![
        PollFd::new(agent.as_fd(), PollFlags::POLLIN),
        PollFd::new(children.as_fd(), PollFlags::POLLIN),
    ];
    watched.extend(relays.iter().map(Relay::poll_fd));
    let timeout = if has_ended || relays.iter().any(Relay::is_holding) {
        PollTimeout::from(HOLD.as_millis() as u16)
    } else {
        PollTimeout::NONE
    };
    poll(&mut watched, timeout)?;
    if watched[0].any() == Some(true) {
        return Err(io::Error::other("the agent has gone"));
    }
    Ok(())
}
