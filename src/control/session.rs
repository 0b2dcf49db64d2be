//! Carries the calls to one agent over an ssh connection.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tracing::Instrument;

use super::login::{self, read_line};
use super::remote::{Answer, Dialer, NodeError, Outgoing, Remote};
use super::ssh;
use crate::fabric::{Node, Ssh};
use crate::node::protocol::{Call, HEARTBEAT, NodeRequest, Reply, Request};
use crate::text::printable;

/// Includes copying the binary.
const LOGIN_DEADLINE: Duration = Duration::from_secs(120);
const STDERR_LINES: usize = 8;

/// The calls that await their replies or, once the connection has ended, why it did.
type Waiting = Arc<Mutex<Answer<HashMap<u64, oneshot::Sender<Answer<Value>>>>>>;

#[derive(Clone)]
pub struct SshDialer {
    pub ssh: Ssh,
    /// What starts the agent: one of the scripts in [`login`].
    pub script: String,
}

impl Dialer for SshDialer {
    fn dial(&self, node: &Node) -> BoxFuture<'static, Answer<Remote>> {
        self.clone().connect(node.clone()).map(|remote| remote.map_err(NodeError::Unreachable)).boxed()
    }
}

impl SshDialer {
    async fn connect(self, node: Node) -> Result<Remote, String> {
        let span = tracing::error_span!("node", name = node.name);
        let mut child = ssh::command(&self.ssh, &node.host, &self.script)
            .spawn()
            .map_err(|error| format!("ssh cannot be run: {error}"))?;
        let mut to = child.stdin.take().expect("piped");
        let mut from = BufReader::new(child.stdout.take().expect("piped"));
        let stderr = tokio::spawn(last_lines(child.stderr.take().expect("piped")).instrument(span.clone()));
        let login = timeout(LOGIN_DEADLINE, login::shake_hands(&mut from, &mut to).instrument(span.clone())).await;
        let Some(login) = login.map_err(|_| format!("the login took more than {} s", LOGIN_DEADLINE.as_secs()))??
        else {
            return Err(explain(stderr).await);
        };
        span.in_scope(|| tracing::info!("connected"));
        let (remote, requests) = Remote::new(login, span, child);
        let waiting = Arc::new(Mutex::new(Ok(HashMap::new())));
        tokio::spawn(write_calls(requests, to, waiting.clone()));
        tokio::spawn(read_replies(from, stderr, waiting));
        Ok(remote)
    }
}

async fn write_calls(mut requests: mpsc::UnboundedReceiver<Outgoing>, mut to: ChildStdin, waiting: Waiting) {
    let mut beat = tokio::time::interval(HEARTBEAT);
    beat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    beat.reset();
    for id in 1.. {
        let next = tokio::select! {
            next = requests.recv() => next,
            _ = beat.tick() => Some((Request::Node(NodeRequest::Heartbeat), None)),
        };
        let Some((request, caller)) = next else { return };
        match (&mut *waiting.lock().expect("no holder panics"), caller) {
            (Ok(waiting), caller) => waiting.extend(caller.map(|caller| (id, caller))),
            (Err(ended), caller) => {
                let _ = caller.map(|caller| caller.send(Err(ended.clone())));
                continue;
            }
        }
        let line = serde_json::to_string(&Call { id, request }).expect("requests have text keys") + "\n";
        // If this fails, the reader meets the end too, and learns why.
        let _ = to.write_all(line.as_bytes()).await;
    }
}

async fn read_replies(mut from: BufReader<ChildStdout>, stderr: JoinHandle<Vec<String>>, waiting: Waiting) {
    let ended = loop {
        match read_line(&mut from).await {
            // Anything else is from something that the user's profile left running.
            Ok(Some(line)) => {
                if let (Ok(Reply { id, result }), Ok(waiting)) =
                    (serde_json::from_str(&line), &mut *waiting.lock().expect("no holder panics"))
                {
                    let _ = waiting.remove(&id).map(|caller| caller.send(result.map_err(NodeError::Agent)));
                }
            }
            Ok(None) => break explain(stderr).await,
            Err(refusal) => break refusal,
        }
    };
    let ended = NodeError::Unreachable(ended);
    let left = std::mem::replace(&mut *waiting.lock().expect("no holder panics"), Err(ended.clone()));
    left.into_iter().flatten().for_each(|(_, caller)| drop(caller.send(Err(ended.clone()))));
}

async fn last_lines(stderr: ChildStderr) -> Vec<String> {
    let (mut stderr, mut lines) = (BufReader::new(stderr), Vec::new());
    while let Ok(Some(mut line)) = read_line(&mut stderr).await {
        line = line.chars().take(300).collect();
        match line.trim_start().strip_prefix("WARN ") {
            Some(warning) => tracing::warn!("{}", printable(warning)),
            None => tracing::debug!("{}", printable(&line)),
        }
        lines.extend(Some(line).filter(|line| !line.is_empty()));
        lines.drain(..lines.len().saturating_sub(STDERR_LINES));
    }
    lines
}

async fn explain(stderr: JoinHandle<Vec<String>>) -> String {
    // An ssh control master may keep stderr open.
    ssh::explain(&timeout(Duration::from_secs(2), stderr).await.ok().and_then(Result::ok).unwrap_or_default())
}
