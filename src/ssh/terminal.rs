//! Asks the person at the terminal, one question at a time, while the connections carry on.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::sys::termios::{
    LocalFlags, SetArg, SpecialCharacterIndices, Termios, tcgetattr, tcsetattr,
};
use nix::unistd::{getpgrp, tcgetpgrp};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::MutexGuard;
use tokio::time::{Instant, sleep};

use crate::progress;
use crate::text::printable;

/// A terminal in canonical mode holds no longer line.
const MAX_LINE_BYTES: usize = 4096;

static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
static ACTIVITY: Mutex<Activity> = Mutex::new(Activity::Never);

#[derive(Clone, Copy)]
enum Activity {
    Never,
    Asking,
    Answered(Instant),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Echo {
    On,
    Off,
}

/// Whether hopring was started by someone who can be asked. A script that redirects both streams cannot.
pub fn is_there() -> bool {
    static IS_THERE: LazyLock<bool> = LazyLock::new(|| {
        (io::stdin().is_terminal() || io::stderr().is_terminal()) && open().is_ok()
    });
    *IS_THERE
}

fn open() -> io::Result<File> {
    let terminal = File::options()
        .read(true)
        .write(true)
        .custom_flags(libc::O_NONBLOCK)
        .open("/dev/tty")?;
    // A background job that touched the terminal would be stopped.
    if tcgetpgrp(&terminal)? != getpgrp() {
        return Err(io::Error::other("hopring is in the background"));
    }
    Ok(terminal)
}

/// Returns once `timeout` has passed with no question open, since a person may take any time.
pub async fn machine_time(timeout: Duration) {
    let mut left = timeout;
    while !left.is_zero() {
        sleep(left).await;
        left = match *ACTIVITY.lock().expect("no holder panics") {
            Activity::Never => Duration::ZERO,
            Activity::Asking => timeout,
            Activity::Answered(when) => timeout.saturating_sub(when.elapsed()),
        };
    }
}

/// The sole right to ask.
pub struct Turn {
    _held: MutexGuard<'static, ()>,
}

impl Turn {
    pub async fn wait() -> Self {
        Self {
            _held: TURN.lock().await,
        }
    }

    /// The line that is typed, without its end.
    pub async fn ask(&self, question: &str, echo: Echo) -> io::Result<Vec<u8>> {
        let _paused = progress::pause();
        let mut prompt = Prompt::open(echo)?;
        let lines: Vec<String> = question.lines().map(printable).collect();
        prompt.write(&lines.join("\n")).await?;
        let mut line = vec![0; MAX_LINE_BYTES];
        let length = prompt
            .terminal
            .async_io(Interest::READABLE, |mut terminal| terminal.read(&mut line))
            .await?;
        line.truncate(length);
        let end = line.pop();
        if echo == Echo::Off || end != Some(b'\n') {
            prompt.write("\n").await?;
        }
        if end == Some(b'\n') {
            return Ok(line);
        }
        if end == Some(prompt.before.control_chars[SpecialCharacterIndices::VINTR as usize]) {
            drop(prompt);
            killpg(getpgrp(), Signal::SIGINT)?;
        }
        Err(io::Error::other("no answer was given"))
    }
}

/// The terminal, set up for one question until this is dropped.
struct Prompt {
    terminal: AsyncFd<File>,
    before: Termios,
}

impl Prompt {
    fn open(echo: Echo) -> io::Result<Self> {
        let terminal = open()?;
        #[allow(unsafe_code)]
        // SAFETY: a `File` owns its descriptor, and keeps it open until it is dropped.
        let terminal = unsafe { AsyncFd::register(terminal) }?;
        let before = tcgetattr(&terminal)?;
        let mut modes = before.clone();
        modes.local_flags.set(LocalFlags::ECHO, echo == Echo::On);
        modes.local_flags.insert(LocalFlags::ICANON);
        // Ctrl-C ends the line in place of the process, so that the echo is back on before the signal is raised.
        modes
            .local_flags
            .remove(LocalFlags::ISIG | LocalFlags::ECHONL);
        modes.control_chars[SpecialCharacterIndices::VEOL as usize] =
            before.control_chars[SpecialCharacterIndices::VINTR as usize];
        // What was typed ahead is no answer to this question.
        tcsetattr(&terminal, SetArg::TCSAFLUSH, &modes)?;
        *ACTIVITY.lock().expect("no holder panics") = Activity::Asking;
        Ok(Self { terminal, before })
    }

    async fn write(&mut self, text: &str) -> io::Result<()> {
        let mut left = text.as_bytes();
        while !left.is_empty() {
            left = &left[self
                .terminal
                .async_io(Interest::WRITABLE, |mut terminal| terminal.write(left))
                .await?..];
        }
        Ok(())
    }
}

impl Drop for Prompt {
    fn drop(&mut self) {
        // Flushed, or half a password would be left for the shell.
        let _ = tcsetattr(&self.terminal, SetArg::TCSAFLUSH, &self.before);
        *ACTIVITY.lock().expect("no holder panics") = Activity::Answered(Instant::now());
    }
}
