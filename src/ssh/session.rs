//! Logs in to a node over ssh, and starts its agent.

use std::net::Ipv4Addr;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tracing::Instrument;

use super::carrier::{self, Heartbeats};
use super::dialogue::{Asking, Dialogue};
use super::login::{Handshake, SUDO_PROMPT};
use super::remote::{Answer, Dialer, NodeError, Remote};
use super::{client, terminal};
use crate::fabric::{Node, Ssh};
use crate::text::printable;

/// Includes copying the binary, but not the time that a person takes to answer.
const LOGIN_DEADLINE: Duration = Duration::from_secs(120);
const STDERR_LINES: usize = 8;
const STDERR_LINE_BYTES: usize = 4096;
/// How many connections one login may use, if the server hangs up while a person is typing.
const TRIES: usize = 3;

#[derive(Clone)]
pub struct SshDialer {
    pub ssh: Ssh,
    /// What starts the agent: one of the scripts in [`super::login`].
    pub script: Vec<String>,
}

impl Dialer for SshDialer {
    fn dial(&self, node: &Node) -> BoxFuture<'static, Answer<Remote>> {
        self.clone()
            .connect(node.clone(), Asking::Allowed, Vec::new())
            .boxed()
    }

    fn dial_without_asking(&self, node: &Node) -> BoxFuture<'static, Answer<Remote>> {
        self.clone()
            .connect(node.clone(), Asking::Never, Vec::new())
            .boxed()
    }

    fn dial_over_fabric(
        &self,
        node: &Node,
        address: Ipv4Addr,
        neighbour: &Node,
    ) -> BoxFuture<'static, Answer<Remote>> {
        self.clone()
            .connect_through(node.clone(), address, neighbour.host.clone())
            .boxed()
    }
}

enum Failure {
    /// The server hung up while ssh waited for an answer, as sshd does after `LoginGraceTime`. The answer is known now.
    TooLate(NodeError),
    Other(NodeError),
}

impl From<NodeError> for Failure {
    fn from(error: NodeError) -> Self {
        Self::Other(error)
    }
}

impl SshDialer {
    async fn connect_through(self, node: Node, address: Ipv4Addr, jump: String) -> Answer<Remote> {
        let mut failure = NodeError::Unreachable("ssh does not say how it knows the node".into());
        for options in client::ways_through(&self.ssh, &node.host, address, &jump).await {
            match self
                .clone()
                .connect(node.clone(), Asking::Never, options)
                .await
            {
                Ok(remote) => return Ok(remote),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    async fn connect(self, node: Node, asking: Asking, options: Vec<String>) -> Answer<Remote> {
        let span = tracing::error_span!("node", name = node.name);
        let mut tries = 0;
        loop {
            tries += 1;
            let result = tokio::select! {
                result = self.log_in(&node, asking, &options).instrument(span.clone()) => result,
                () = terminal::machine_time(LOGIN_DEADLINE) => {
                    Err(NodeError::Unreachable(format!("the login took more than {} s", LOGIN_DEADLINE.as_secs())).into())
                }
            };
            match result {
                Ok(remote) => return Ok(remote),
                Err(Failure::TooLate(_)) if tries < TRIES => {}
                Err(Failure::TooLate(error) | Failure::Other(error)) => return Err(error),
            }
        }
    }

    async fn log_in(
        &self,
        node: &Node,
        asking: Asking,
        options: &[String],
    ) -> Result<Remote, Failure> {
        let (mut child, mut questions) =
            client::start(&self.ssh, &node.host, options, &self.script, asking)
                .map_err(|error| NodeError::Unreachable(format!("ssh cannot be run: {error}")))?;
        let mut to = child.stdin.take().expect("piped");
        let mut from = BufReader::new(child.stdout.take().expect("piped"));
        let (on_sudo_prompt, sudo_prompts) = mpsc::channel(2);
        let stderr = tokio::spawn(
            last_lines(child.stderr.take().expect("piped"), on_sudo_prompt).in_current_span(),
        );

        // Whatever comes on stdout shows that ssh is in.
        let first_bytes = questions
            .during(from.fill_buf())
            .await
            .map_err(NodeError::Refused)?;
        if first_bytes.unwrap_or_default().is_empty() {
            return Err(not_let_in(&collect(stderr).await, questions.0));
        }
        drop(questions);

        let mut handshake = Handshake::new(&node.name, sudo_prompts);
        let Some(login) = handshake.run(&mut from, &mut to).await? else {
            let stderr = collect(stderr).await;
            let cause = client::explain(&stderr);
            let refusal = handshake.sudo.and_then(|sudo| sudo.ended(&stderr, &cause));
            return Err(refusal
                .map_or(NodeError::Unreachable(cause), NodeError::Refused)
                .into());
        };
        tracing::info!("connected");
        let (remote, requests) = Remote::new(login, tracing::Span::current(), child);
        let why_ended = async { client::explain(&collect(stderr).await) };
        carrier::start(&remote, requests, (from, to), Heartbeats::Always, why_ended);
        Ok(remote)
    }
}

fn not_let_in(stderr: &[String], dialogue: Option<Dialogue>) -> Failure {
    let cause = client::explain(stderr);
    let Some(mut dialogue) = dialogue else {
        return NodeError::Unreachable(cause).into();
    };
    if client::is_refusal(stderr) {
        if dialogue.refused(&cause) {
            return NodeError::Refused(cause).into();
        }
    } else if dialogue.has_waited() {
        return Failure::TooLate(NodeError::Unreachable(cause));
    }
    NodeError::Unreachable(cause).into()
}

async fn last_lines(stderr: ChildStderr, on_sudo_prompt: mpsc::Sender<()>) -> Vec<String> {
    let mut stderr = BufReader::new(stderr);
    let mut lines = Vec::new();
    while let Some(mut line) = next_stderr_line(&mut stderr).await {
        if line.ends_with(SUDO_PROMPT) {
            // What sudo said before, such as that it wants a password, explains no later failure.
            lines.clear();
            let _ = on_sudo_prompt.try_send(());
            continue;
        }
        line = line.chars().take(300).collect();
        match line.trim_start().strip_prefix("WARN ") {
            Some(warning) => tracing::warn!("{}", printable(warning)),
            None => tracing::debug!("{}", printable(&line)),
        }
        if !line.is_empty() {
            lines.push(line);
        }
        lines.drain(..lines.len().saturating_sub(STDERR_LINES));
    }
    lines
}

/// sudo's prompt ends a line too, though no newline follows it.
async fn next_stderr_line(stderr: &mut BufReader<ChildStderr>) -> Option<String> {
    let mut line = Vec::new();
    while line.len() < STDERR_LINE_BYTES && !line.ends_with(SUDO_PROMPT.as_bytes()) {
        match stderr.read_u8().await {
            Err(_) if line.is_empty() => return None,
            Ok(b'\n') | Err(_) => break,
            Ok(byte) => line.push(byte),
        }
    }
    Some(String::from_utf8_lossy(&line).trim_end().to_owned())
}

async fn collect(stderr: JoinHandle<Vec<String>>) -> Vec<String> {
    // An ssh control master may keep stderr open.
    timeout(Duration::from_secs(2), stderr)
        .await
        .ok()
        .and_then(Result::ok)
        .unwrap_or_default()
}
