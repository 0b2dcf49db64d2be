//! Gathers what a job's supervisors say.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::thread;

use super::socket::{self, Ask};
use crate::node::mutex::locked;
use crate::node::protocol::job::{Event, Program, RankTimes, Role};
use crate::node::protocol::keeper::{Chunk, Exit};

/// At least this much of the end of the output is held for a job that has no keeper.
const TAIL_BYTES: usize = 512 << 10;

/// Where a job's output goes.
pub enum Output {
    Keeper(UnixStream),
    Tail(Vec<u8>),
}

impl Output {
    /// Waits for as long as the keeper holds the job back.
    fn write(&mut self, chunk: &Chunk) {
        match self {
            // If the keeper has gone, the job is being ended.
            Self::Keeper(keeper) => drop(socket::send(keeper, chunk)),
            Self::Tail(tail) => {
                tail.extend_from_slice(&chunk.bytes);
                if tail.len() > 2 * TAIL_BYTES {
                    tail.drain(..tail.len() - TAIL_BYTES);
                }
            }
        }
    }
}

/// What the supervisors of MPI ranks have said of TCP. Each reading covers the ranks that ended before it too.
#[derive(Default)]
pub struct RanksTcp {
    ranks: usize,
    readings: Vec<u64>,
}

impl RanksTcp {
    /// `None` unless every rank that has ended has given a reading.
    pub fn most(&self) -> Option<u64> {
        if self.readings.len() < self.ranks {
            return None;
        }
        self.readings.iter().copied().max()
    }
}

#[derive(Clone)]
pub struct Gatherer {
    pub output: Arc<Mutex<Output>>,
    pub events: Sender<Event>,
    pub ranks_tcp: Arc<Mutex<RanksTcp>>,
    pub ranks: Arc<Mutex<Vec<RankTimes>>>,
    /// The name of the job, if it has a keeper.
    pub kept: Option<String>,
}

impl Gatherer {
    /// Gives a supervisor its program, and passes its events on from a thread of its own.
    pub fn follow(self, supervisor: UnixStream, program: Program) {
        thread::spawn(move || self.gather(supervisor, &program));
    }

    /// Where the fabric is cut, a controller can learn of it there.
    fn tell_keeper(&self, role: Role, status: u8) {
        if let (Some(name), Role::Rank | Role::Mpirun) = (&self.kept, role) {
            let is_of_mpirun = role == Role::Mpirun;
            let _ = socket::ask(
                name,
                &Ask::Exited(Exit {
                    is_of_mpirun,
                    status,
                }),
            );
        }
    }

    fn gather(&self, mut supervisor: UnixStream, program: &Program) {
        let _ = supervisor.write_all((serde_json::json!(program).to_string() + "\n").as_bytes());
        let number = fastrand::u32(..);
        let mut is_accounted_for = false;
        for line in BufReader::new(supervisor).lines().map_while(Result::ok) {
            match serde_json::from_str(&line) {
                Err(_) => break,
                Ok(Event::Output { stream, bytes }) => {
                    locked(&self.output).write(&Chunk::now(number, stream, bytes));
                }
                Ok(Event::SentTcp(segments)) => locked(&self.ranks_tcp).readings.push(segments),
                Ok(Event::Timed(times)) => locked(&self.ranks).push(times),
                Ok(event) => {
                    if program.role == Role::MpiRank && matches!(event, Event::Exit { .. }) {
                        locked(&self.ranks_tcp).ranks += 1;
                    }
                    if let Event::Exit { role, status } = event {
                        self.tell_keeper(role, status);
                    }
                    is_accounted_for = true;
                    let _ = self.events.send(event);
                }
            }
        }
        // One that ends without a word was killed.
        if !is_accounted_for {
            let _ = self.events.send(Event::Exit {
                role: program.role,
                status: 128 + libc::SIGKILL as u8,
            });
        }
    }
}
