//! Carries the calls to one agent over a connection, and its replies back.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};

use super::liveness::Liveness;
use super::login::read_line;
use super::remote::{Answer, NodeError, Outgoing, Remote};
use crate::node::protocol::{Body, Call, HEARTBEAT, HEARTBEAT_ID, Message, Reply, Request, calls};

/// The calls that await their replies or, once the connection has ended, why it did.
type Waiting = Arc<Mutex<Answer<HashMap<u64, oneshot::Sender<Answer<Body>>>>>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Heartbeats {
    Always,
    /// Only while a call with a deadline waits, so that a job's fabric is otherwise left to the job.
    WhileAwaited,
}

/// `why_ended` is asked once the connection has closed.
pub fn start(
    remote: &Remote,
    requests: mpsc::UnboundedReceiver<Outgoing>,
    (from, to): (
        impl AsyncBufRead + Unpin + Send + 'static,
        impl AsyncWrite + Unpin + Send + 'static,
    ),
    heartbeats: Heartbeats,
    why_ended: impl Future<Output = String> + Send + 'static,
) {
    let waiting = Arc::new(Mutex::new(Ok(HashMap::new())));
    let liveness = remote.liveness.clone();
    tokio::spawn(read_replies(
        from,
        why_ended,
        waiting.clone(),
        liveness.clone(),
    ));
    tokio::spawn(write_calls(requests, to, waiting, heartbeats, liveness));
}

async fn write_calls(
    mut requests: mpsc::UnboundedReceiver<Outgoing>,
    mut to: impl AsyncWrite + Unpin,
    waiting: Waiting,
    heartbeats: Heartbeats,
    liveness: Arc<Liveness>,
) {
    let mut beat = tokio::time::interval(HEARTBEAT);
    beat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    beat.reset();
    for id in 1.. {
        let next = tokio::select! {
            next = requests.recv() => next,
            _ = beat.tick() => {
                if heartbeats == Heartbeats::WhileAwaited && !liveness.is_awaited() {
                    continue;
                }
                Some((Request::Node(calls::Heartbeat.into_request()), None))
            }
        };
        let Some((request, caller)) = next else {
            return;
        };
        match (&mut *waiting.lock().expect("no holder panics"), caller) {
            (Ok(waiting), Some(caller)) => drop(waiting.insert(id, caller)),
            (Ok(_), None) => {}
            (Err(ended), Some(caller)) => {
                let _ = caller.send(Err(ended.clone()));
                continue;
            }
            (Err(_), None) => continue,
        }
        let id = if request.is_heartbeat() {
            HEARTBEAT_ID
        } else {
            id
        };
        let message = Message { id, request };
        let line = serde_json::to_string(&message).expect("requests have text keys") + "\n";
        // If this fails, the reader meets the end too, and learns why.
        let _ = to.write_all(line.as_bytes()).await;
        if let Request::Copy(payload) = message.request {
            let _ = to.write_all(&payload.0).await;
        }
    }
}

async fn read_replies(
    mut from: impl AsyncBufRead + Unpin,
    why_ended: impl Future<Output = String>,
    waiting: Waiting,
    liveness: Arc<Liveness>,
) {
    let ended = loop {
        let line = match read_line(&mut from).await {
            Ok(Some(line)) => line,
            Ok(None) => break why_ended.await,
            Err(refusal) => break refusal,
        };
        // Any other line is from something that the user's profile left running.
        let Ok(mut reply) = serde_json::from_str::<Reply>(&line) else {
            continue;
        };
        if let Ok(Body::Binary(payload)) = &mut reply.result
            && from.read_exact(&mut payload.0).await.is_err()
        {
            break why_ended.await;
        }
        deliver(reply, &waiting, &liveness);
    };
    let ended = NodeError::Unreachable(ended);
    let left = std::mem::replace(
        &mut *waiting.lock().expect("no holder panics"),
        Err(ended.clone()),
    );
    for caller in left.unwrap_or_default().into_values() {
        let _ = caller.send(Err(ended.clone()));
    }
}

fn deliver(Reply { id, result }: Reply, waiting: &Waiting, liveness: &Liveness) {
    let Ok(waiting) = &mut *waiting.lock().expect("no holder panics") else {
        return;
    };
    let activity = match &result {
        Ok(Body::Json(value)) if id == HEARTBEAT_ID => serde_json::from_value(value.clone()).ok(),
        _ => None,
    };
    liveness.hear(activity);
    if let Some(caller) = waiting.remove(&id) {
        let _ = caller.send(result.map_err(NodeError::Agent));
    }
}
