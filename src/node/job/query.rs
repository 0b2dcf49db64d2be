//! Asks a program a question, as the job's user and with a deadline.

use std::env;
use std::ffi::OsString;
use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use crate::node::host::program;
use crate::node::poll::{Timeout, poll_until};
use crate::node::protocol::job::Environment;

/// For each program. Two fit in the deadline of the call that runs them.
const TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A variable as the job will have it.
pub fn variable(environment: &Environment, name: &str) -> Option<OsString> {
    match environment.iter().rfind(|(other, _)| other == name) {
        Some((_, value)) => Some(value.clone()),
        None => env::var_os(name),
    }
}

/// What a program prints, if it succeeds in time.
pub fn output(command: &mut Command) -> io::Result<String> {
    output_within(command, TIMEOUT)
}

/// A program that takes longer than `timeout` is killed.
fn output_within(command: &mut Command, timeout: Duration) -> io::Result<String> {
    program::unblock_signals(command);
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut stdout = child.stdout.take().expect("it is piped");
    let reader = thread::spawn(move || {
        let mut bytes = Vec::new();
        stdout.read_to_end(&mut bytes).map(|_| bytes)
    });
    let ended = poll_until(&mut Timeout::after(timeout), POLL_INTERVAL, || {
        if !reader.is_finished() {
            return None;
        }
        child.try_wait().transpose()
    });
    let Some(status) = ended else {
        child.kill()?;
        // On a thread, as a process that is stuck on a dead file server may never end.
        thread::spawn(move || child.wait());
        return Err(io::Error::other(format!(
            "it did not end within {timeout:?}"
        )));
    };
    let status = status?;
    if !status.success() {
        return Err(io::Error::other(format!("it failed ({status})")));
    }
    let bytes = reader.join().expect("reading does not panic")?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, timeout: Duration) -> Result<String, String> {
        output_within(Command::new("sh").args(["-c", script]), timeout)
            .map_err(|error| error.to_string())
    }

    #[test]
    fn a_program_gives_all_its_output_or_the_reason_why_not() {
        let more_than_a_pipe_holds = shell("head -c 200000 /dev/zero", TIMEOUT);
        assert_eq!(more_than_a_pipe_holds.unwrap().len(), 200_000);
        assert_eq!(
            shell("echo half; exit 3", TIMEOUT).unwrap_err(),
            "it failed (exit status: 3)"
        );
    }

    #[test]
    fn a_program_that_hangs_is_given_up_on_whether_or_not_it_has_closed_its_output() {
        for script in ["exec sleep 900", "exec sleep 900 >&-"] {
            assert_eq!(
                shell(script, Duration::from_millis(100)).unwrap_err(),
                "it did not end within 100ms"
            );
        }
    }
}
