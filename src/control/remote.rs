//! One node's agent, seen from the controller: calls go out at once and are answered in any order.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tracing::Instrument;

use super::login::{self, Login, read_line};
use super::ssh;
use crate::fabric::topology::Ssh;
use crate::node::protocol::{Call, HEARTBEAT, NodeRequest, Reply, Request};
use crate::text::printable;

/// Includes copying the binary.
const LOGIN_DEADLINE: Duration = Duration::from_secs(120);
const STDERR_LINES: usize = 8;

/// Why a call failed, as a clause about the node.
pub type Answer<T> = Result<T, String>;
/// The calls that await their replies or, once the connection has ended, why it did.
type Waiting = Arc<Mutex<Answer<HashMap<u64, oneshot::Sender<Answer<Value>>>>>>;

pub struct Remote {
    pub login: Login,
    calls: mpsc::UnboundedSender<Call>,
    waiting: Waiting,
    next: AtomicU64,
    span: tracing::Span,
    _ssh: Child,
}

impl Remote {
    pub async fn connect(name: &str, ssh: &Ssh, host: &str, script: &str) -> Answer<Self> {
        let span = tracing::error_span!("node", name);
        let mut child =
            ssh::command(ssh, host, script).spawn().map_err(|error| format!("ssh cannot be run: {error}"))?;
        let (mut to, mut from) =
            (child.stdin.take().expect("piped"), BufReader::new(child.stdout.take().expect("piped")));
        let stderr = tokio::spawn(last_lines(child.stderr.take().expect("piped")).instrument(span.clone()));
        let login = timeout(LOGIN_DEADLINE, login::shake_hands(&mut from, &mut to).instrument(span.clone())).await;
        let Some(login) = login.map_err(|_| format!("the login took more than {} s", LOGIN_DEADLINE.as_secs()))??
        else {
            return Err(explain(stderr).await);
        };
        span.in_scope(|| tracing::info!("connected"));
        let ((calls, outbox), waiting) = (mpsc::unbounded_channel(), Arc::new(Mutex::new(Ok(HashMap::new()))));
        tokio::spawn(write_calls(outbox, to));
        tokio::spawn(read_replies(from, stderr, waiting.clone()));
        Ok(Self { login, calls, waiting, next: AtomicU64::new(1), span, _ssh: child })
    }

    pub async fn ask<T: DeserializeOwned>(&self, request: NodeRequest) -> Answer<T> {
        self.call(Request::Node(request)).await
    }

    pub async fn call<T: DeserializeOwned>(&self, request: Request) -> Answer<T> {
        let (id, deadline, (sender, reply)) = (self.number(), request.deadline(), oneshot::channel());
        self.waiting.lock().expect("no holder panics").as_mut().map_err(|ended| ended.clone())?.insert(id, sender);
        self.span.in_scope(|| tracing::debug!("{:.200}", format!("{request:?}")));
        let _ = self.calls.send(Call { id, request });
        let reply = timeout(deadline, reply).await.map_err(|_| format!("no answer within {} s", deadline.as_secs()))?;
        let value = reply.map_err(|_| "the ssh connection ended")??;
        serde_json::from_value(value).map_err(|error| format!("its agent's answer makes no sense: {error}"))
    }

    /// Sends a request whose answer is of no interest.
    pub fn tell(&self, request: Request) {
        let _ = self.calls.send(Call { id: 0, request });
    }

    /// A number that no other call or probe on this connection has.
    pub fn number(&self) -> u64 {
        self.next.fetch_add(1, Ordering::Relaxed)
    }

    pub fn log(&self, step: &str) {
        self.span.in_scope(|| tracing::info!("{step}"));
    }
}

async fn write_calls(mut outbox: mpsc::UnboundedReceiver<Call>, mut to: ChildStdin) {
    let mut beat = tokio::time::interval(HEARTBEAT);
    beat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    beat.reset();
    loop {
        let call = tokio::select! {
            call = outbox.recv() => call,
            _ = beat.tick() => Some(Call { id: 0, request: Request::Node(NodeRequest::Heartbeat) }),
        };
        let Some(line) = call.and_then(|call| serde_json::to_string(&call).ok()) else { return };
        if to.write_all((line + "\n").as_bytes()).await.is_err() {
            return;
        }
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
                    let _ = waiting.remove(&id).map(|caller| caller.send(result.map_err(|error| error.to_string())));
                }
            }
            Ok(None) => break explain(stderr).await,
            Err(refusal) => break refusal,
        }
    };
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
