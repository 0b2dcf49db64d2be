//! The agent: this same binary on a node, started by ssh, speaking the protocol on stdin and stdout.

pub mod copies;
mod jobs;
mod probes;
mod queries;
mod reply;
mod requests;

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::thread;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::stat::{Mode, umask};

use super::job::server::Job;
use super::keeper::visit::Reader;
use super::protocol::{self, Body, MAX_MESSAGE_BYTES, Message, Payload, Request, calls};

/// Serves one controller until it hangs up, or else the conductor of the `kept` job. An unfinished transaction is undone,
/// and the programs that this agent has started are ended, before this returns.
pub fn serve(kept: Option<&str>) -> io::Result<()> {
    let users_umask = umask(Mode::from_bits_truncate(0o022));
    let signals: SigSet = [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT]
        .into_iter()
        .collect();
    signals.thread_block()?;
    let job = match kept {
        Some(name) => {
            nix::sys::prctl::set_name(c"hopring-job")?;
            Job::of_keeper(users_umask, name)?
        }
        None => Job::of_controller(users_umask),
    };
    writeln!(io::stdout(), "\n{}", protocol::greeting())?;
    let log_reader = Arc::<Reader>::default();

    let (to_node, inbox) = channel();
    let on_signal = to_node.clone();
    thread::spawn(move || signals.wait().is_ok() && on_signal.send(None).is_ok());
    let readers_job = job.clone();
    let logs = log_reader.clone();
    let reader = thread::spawn(move || {
        let mut probes = probes::Probes::default();
        let copy = Arc::default();
        let ended = read_calls(io::stdin().lock(), |Message { id, request }| {
            readers_job.hear();
            if request.is_heartbeat() {
                reply::reply(id, reply::respond(calls::Heartbeat, queries::heartbeat));
            }
            match request {
                Request::Node(request) => drop(to_node.send(Some((id, request)))),
                Request::Probe(number, request) => probes.hand(number, id, request),
                Request::Job(request) => jobs::hand(&readers_job, &logs, id, request),
                Request::Copy(request) => hand_copy(&copy, id, request),
            }
        });
        let _ = to_node.send(None);
        ended
    });
    let served = requests::serve(&inbox, || log_reader.let_go());
    job.end(protocol::job::EndMode::Terminate);
    job.flush();
    served.map_err(io::Error::other)?;
    // After a signal the reader is still waiting, and ends with the process.
    if reader.is_finished() {
        reader.join().expect("reading does not panic")
    } else {
        Ok(())
    }
}

fn hand_copy(session: &Arc<copies::Session>, id: u64, request: Payload) {
    let session = session.clone();
    thread::spawn(move || {
        let answer = session.answer(&request.0).map(Payload).map(Body::Binary);
        reply::reply(id, answer.map_err(Into::into));
    });
}

fn read_calls(mut input: impl BufRead, mut handle: impl FnMut(Message)) -> io::Result<()> {
    let mut line = Vec::new();
    while input
        .by_ref()
        .take(MAX_MESSAGE_BYTES as u64)
        .read_until(b'\n', &mut line)?
        > 0
    {
        if line.pop() != Some(b'\n') {
            return Err(io::Error::other(format!(
                "a message was cut short, or is longer than {MAX_MESSAGE_BYTES} bytes"
            )));
        }
        let mut message: Message = serde_json::from_slice(&line)?;
        if let Request::Copy(payload) = &mut message.request {
            input.read_exact(&mut payload.0)?;
        }
        handle(message);
        line.clear();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL: &str = "{\"id\":7,\"request\":{\"Node\":{\"Apply\":\"Guard\"}}}\n";

    fn ids(input: impl BufRead) -> (Vec<u64>, bool) {
        let mut ids = Vec::new();
        let ended = read_calls(input, |call| ids.push(call.id));
        (ids, ended.is_ok())
    }

    #[test]
    fn a_call_that_was_cut_short_is_never_carried_out() {
        assert_eq!(ids(CALL.repeat(2).as_bytes()), (vec![7, 7], true));
        for cut in 1..CALL.len() {
            assert_eq!(
                ids([CALL, &CALL[..cut]].concat().as_bytes()),
                (vec![7], false)
            );
        }
    }

    #[test]
    fn an_endless_line_is_refused() {
        assert_eq!(ids(io::BufReader::new(io::repeat(b' '))), (vec![], false));
    }

    #[test]
    fn nothing_after_a_damaged_call_is_carried_out() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..20_000 {
            let mut bytes = CALL.repeat(2).into_bytes();
            bytes[random.usize(..CALL.len())] = random.u8(..);
            let (ids, clean) = ids(&bytes[..]);
            assert!(
                if clean {
                    ids.len() == 2
                } else {
                    ids.is_empty()
                },
                "{}",
                bytes.escape_ascii()
            );
        }
    }
}
