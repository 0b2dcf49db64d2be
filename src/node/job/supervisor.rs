//! Runs one program of a job, and tells the agent what it prints and how it ends.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::termios::{self, OutputFlags, SetArg};
use nix::unistd::Pid;

use super::processes;
use crate::node::protocol::job::{Event, LINGER, Manner, Program, Role, Stream};

/// Names the agent's socket to the processes that Open MPI starts.
pub const SOCKET_VARIABLE: &str = "HOPRING_SOCKET";
const CHUNK_BYTES: usize = 64 << 10;
/// The start of a line is held this long for its end, so that lines of several programs do not mix.
const HOLD: Duration = Duration::from_millis(300);
/// A pipe holds at most this many chunks (`/proc/sys/fs/pipe-max-size`). Any more come from a process that lives on.
const DRAINED_CHUNKS: usize = 32;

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
    send(
        &agent,
        &Event::RemoteShell {
            host,
            command: command.join(" "),
        },
    )
    .map(|()| 0)
}

fn connect() -> io::Result<UnixStream> {
    UnixStream::connect(
        std::env::var_os(SOCKET_VARIABLE).ok_or_else(|| io::Error::other("no job is running"))?,
    )
}

fn read_program(agent: &UnixStream) -> io::Result<Program> {
    let mut line = Vec::new();
    BufReader::new(agent).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}

fn send(mut agent: &UnixStream, event: &Event) -> io::Result<()> {
    agent.write_all((serde_json::to_string(event)? + "\n").as_bytes())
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
    let ended = match spawn(&program) {
        Ok((child, relays)) => relay(&agent, &children, child, relays, program.role),
        Err(error) => {
            let status = if error.kind() == io::ErrorKind::NotFound {
                127
            } else {
                126
            };
            let text = format!(
                "hopring: {} cannot be run: {error}\n",
                program.arguments[0].display()
            );
            send(&agent, &Event::output(Stream::Stderr, text.as_bytes()))?;
            send(
                &agent,
                &Event::Exit {
                    role: program.role,
                    status,
                },
            )
            .map(|()| status)
        }
    };
    if ended.is_err() {
        processes::end_all(Manner::Nothing);
    }
    ended
}

fn spawn(program: &Program) -> io::Result<(Pid, Vec<Relay>)> {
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
        .stdin(Stdio::null())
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
    let prepare = || {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        // SAFETY: no handler is installed. A login that was started in the background ignores this signal.
        unsafe { signal(Signal::SIGINT, SigHandler::SigDfl) }?;
        Ok(SigSet::empty().thread_set_mask()?)
    };
    // SAFETY: between fork and exec this makes three system calls, and neither allocates nor takes a lock.
    let child = unsafe { command.pre_exec(prepare) }.spawn()?;
    let relay = |(stream, from): (Stream, OwnedFd)| Relay {
        stream,
        from: from.into(),
        held: Vec::new(),
        since: Instant::now(),
    };
    Ok((
        Pid::from_raw(child.id() as i32),
        [(Stream::Stdout, stdout), (Stream::Stderr, stderr)]
            .map(relay)
            .into(),
    ))
}

fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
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
fn relay(
    agent: &UnixStream,
    children: &SignalFd,
    child: Pid,
    mut relays: Vec<Relay>,
    role: Role,
) -> io::Result<u8> {
    let mut status: Option<(u8, Instant)> = None;
    loop {
        let mut watched = vec![agent.as_fd(), children.as_fd()];
        watched.extend(relays.iter().map(|relay| relay.from.as_fd()));
        let mut watched = Vec::from_iter(
            watched
                .into_iter()
                .map(|fd| PollFd::new(fd, PollFlags::POLLIN)),
        );
        let is_holding = relays.iter().any(|relay| !relay.held.is_empty()) || status.is_some();
        poll(
            &mut watched,
            PollTimeout::from(is_holding.then_some(HOLD.as_millis() as u16)),
        )?;
        if watched[0].any() == Some(true) {
            return Err(io::Error::other("the agent has gone"));
        }
        while children.read_signal()?.is_some() {}
        let mut just_ended = None;
        let any_left = processes::reap(|pid, status| {
            just_ended = just_ended.or((pid == child).then_some(status))
        });
        let is_last_look = just_ended.is_some() || !any_left;
        let mut open = Vec::new();
        for mut relay in relays {
            if relay.pass_on(agent, is_last_look)? {
                open.push(relay);
            }
        }
        relays = open;
        if let Some(ended) = just_ended {
            send(
                agent,
                &Event::Exit {
                    role,
                    status: ended,
                },
            )?;
            status = Some((ended, Instant::now()));
        }
        match status {
            Some((status, _)) if !any_left => return Ok(status),
            Some((status, since))
                if role == Role::MpiRank && (status != 0 || since.elapsed() > LINGER) =>
            {
                return Ok(status);
            }
            _ => {}
        }
    }
}

struct Relay {
    stream: Stream,
    from: File,
    held: Vec<u8>,
    since: Instant,
}

impl Relay {
    /// Sends the whole lines that have come or, to `drain`, everything. Returns whether the stream is still open.
    fn pass_on(&mut self, agent: &UnixStream, drain: bool) -> io::Result<bool> {
        let mut chunk = vec![0; CHUNK_BYTES];
        let mut is_open = true;
        let mut budget = if drain {
            DRAINED_CHUNKS * CHUNK_BYTES
        } else {
            1
        };
        while is_open
            && budget > 0
            && poll(
                &mut [PollFd::new(self.from.as_fd(), PollFlags::POLLIN)],
                PollTimeout::ZERO,
            )? > 0
        {
            // A terminal reports its end as an error.
            let length = self.from.read(&mut chunk).unwrap_or(0);
            is_open = length > 0;
            budget = budget.saturating_sub(length);
            if self.held.is_empty() {
                self.since = Instant::now();
            }
            self.held.extend(&chunk[..length]);
            let lines = self
                .held
                .iter()
                .rposition(|byte| b"\n\r".contains(byte))
                .map_or(0, |end| end + 1);
            self.send(
                agent,
                if self.held.len() - lines >= CHUNK_BYTES {
                    self.held.len()
                } else {
                    lines
                },
            )?;
        }
        if drain || !is_open || self.since.elapsed() >= HOLD {
            self.send(agent, self.held.len())?;
        }
        Ok(is_open)
    }

    fn send(&mut self, agent: &UnixStream, length: usize) -> io::Result<()> {
        if length > 0 {
            send(
                agent,
                &Event::output(self.stream, self.held.drain(..length).as_slice()),
            )?;
            self.since = Instant::now();
        }
        Ok(())
    }
}
