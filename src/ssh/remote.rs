//! One node's agent, seen from the controller: calls go out at once and are answered in any order.
//!
//! [`Dialer`] is the controller's only way to the nodes, so a test can put made-up nodes behind it.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};

use super::liveness::Liveness;
use crate::fabric::Node;
use crate::node::protocol::calls::NodeRequest;
use crate::node::protocol::job::JobRequest;
use crate::node::protocol::probe::ProbeRequest;
use crate::node::protocol::{AgentError, Body, Call, Payload, Request};
use crate::plan::probe::spec::ProbeFailure;

pub trait Dialer {
    fn dial(&self, node: &Node) -> BoxFuture<'static, Answer<Remote>>;

    /// For a node that is not worth a question to the person at the terminal.
    fn dial_without_asking(&self, node: &Node) -> BoxFuture<'static, Answer<Remote>> {
        self.dial(node)
    }

    /// Reaches `node` at one of its fabric addresses, through a neighbour that has a cable to that.
    fn dial_over_fabric(
        &self,
        node: &Node,
        address: Ipv4Addr,
        neighbour: &Node,
    ) -> BoxFuture<'static, Answer<Remote>>;
}

pub type Answer<T> = Result<T, NodeError>;

/// Why something asked of a node was not done. Each reads as a clause about the node.
#[derive(Clone, Debug, thiserror::Error)]
pub enum NodeError {
    /// There is no connection, for this reason.
    #[error("{0}")]
    Unreachable(String),
    /// The node would not let hopring in, and trying again would not help.
    #[error("{0}")]
    Refused(String),
    #[error("no answer within {} s", .0.as_secs())]
    Silent(Duration),
    #[error(transparent)]
    Agent(#[from] AgentError),
    /// The node, or its answer, is not what the work needs.
    #[error("{0}")]
    Unusable(String),
    /// Of work that several nodes share, the part of this one failed.
    #[error("{0}: {1}")]
    On(String, Box<Self>),
}

impl NodeError {
    pub fn on(self, node: &str) -> Self {
        Self::On(node.into(), Box::new(self))
    }

    pub fn probe_failure(&self) -> Option<ProbeFailure> {
        match self {
            Self::Agent(error) => error.probe_failure(),
            Self::On(_, error) => error.probe_failure(),
            _ => None,
        }
    }
}

/// What the login shell had to say.
#[derive(Default)]
pub struct Login {
    pub memlock_kib: Option<u64>,
    pub soft_memlock_kib: Option<u64>,
    /// The client's and the server's address.
    pub connection: Option<[IpAddr; 2]>,
}

/// A request on its way, and where its answer goes unless that is of no interest.
pub type Outgoing = (Request, Option<oneshot::Sender<Answer<Body>>>);

pub struct Remote {
    pub login: Login,
    /// The dialer keeps these up to date.
    pub liveness: Arc<Liveness>,
    outbox: mpsc::UnboundedSender<Outgoing>,
    next_probe: AtomicU64,
    span: tracing::Span,
    /// Whatever has to end when the connection is dropped.
    _process: Box<dyn Send + Sync>,
}

impl Remote {
    /// The dialer answers what comes out of the receiver.
    pub fn new(
        login: Login,
        span: tracing::Span,
        process: impl Send + Sync + 'static,
    ) -> (Self, mpsc::UnboundedReceiver<Outgoing>) {
        let (outbox, requests) = mpsc::unbounded_channel();
        (
            Self {
                login,
                liveness: Arc::default(),
                outbox,
                next_probe: AtomicU64::new(1),
                span,
                _process: Box::new(process),
            },
            requests,
        )
    }

    pub async fn ask<C: Call<Request = NodeRequest>>(&self, call: C) -> Answer<C::Reply> {
        self.exchange(Request::Node(call.into_request())).await
    }

    pub async fn ask_probe<C: Call<Request = ProbeRequest>>(
        &self,
        number: u64,
        call: C,
    ) -> Answer<C::Reply> {
        self.exchange(Request::Probe(number, call.into_request()))
            .await
    }

    pub async fn ask_job<C: Call<Request = JobRequest>>(&self, call: C) -> Answer<C::Reply> {
        self.exchange(Request::Job(call.into_request())).await
    }

    /// As [`Self::ask_job`], but it waits for as long as the connection lasts, however silent the agent is.
    pub async fn await_job<C: Call<Request = JobRequest>>(&self, call: C) -> Answer<C::Reply> {
        from_json(self.post(Request::Job(call.into_request())).await?)
    }

    /// Takes and returns the binary form of a call and of its reply.
    pub async fn ask_copy(&self, request: Vec<u8>) -> Answer<Vec<u8>> {
        match self.send(Request::Copy(Payload(request))).await? {
            Body::Binary(reply) => Ok(reply.0),
            Body::Json(_) => Err(nonsense("it is not binary")),
        }
    }

    async fn exchange<T: DeserializeOwned>(&self, request: Request) -> Answer<T> {
        from_json(self.send(request).await?)
    }

    async fn send(&self, request: Request) -> Answer<Body> {
        let timeout = self.liveness.timeout(&request, self.span.clone());
        tokio::select! {
            biased;
            reply = self.post(request) => reply,
            waited = timeout => Err(NodeError::Silent(waited)),
        }
    }

    async fn post(&self, request: Request) -> Answer<Body> {
        let (sender, reply) = oneshot::channel();
        self.span
            .in_scope(|| tracing::debug!("{:.200}", format!("{request:?}")));
        let _ = self.outbox.send((request, Some(sender)));
        let reply = reply.await;
        reply.map_err(|_| NodeError::Unreachable("the ssh connection ended".into()))?
    }

    /// Sends a request whose answer is of no interest.
    pub fn tell(&self, request: Request) {
        let _ = self.outbox.send((request, None));
    }

    /// A number that no other probe on this connection has.
    pub fn number(&self) -> u64 {
        self.next_probe.fetch_add(1, Ordering::Relaxed)
    }

    pub fn log(&self, step: &str) {
        self.span.in_scope(|| tracing::info!("{step}"));
    }

    pub fn warn(&self, what: &str) {
        self.span.in_scope(|| tracing::warn!("{what}"));
    }
}

pub fn nonsense(cause: impl std::fmt::Display) -> NodeError {
    NodeError::Unusable(format!("its agent's answer makes no sense: {cause}"))
}

fn from_json<T: DeserializeOwned>(body: Body) -> Answer<T> {
    match body {
        Body::Json(value) => serde_json::from_value(value).map_err(nonsense),
        Body::Binary(_) => Err(nonsense("it is binary")),
    }
}
