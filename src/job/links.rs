//! The conductor's connections to the agents that a job's keepers run. They cross the fabric, and the keepers make them.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::BufReader;
use tokio::sync::mpsc;

use crate::fabric::{Node, NodeId, Topology};
use crate::node::keeper::process::LOST_AFTER;
use crate::node::keeper::state::Keeper;
use crate::node::peer::{self, Listener};
use crate::ssh::carrier::{self, Heartbeats};
use crate::ssh::login::read_line;
use crate::ssh::remote::{Answer, Dialer, Login, NodeError, Remote};

/// A keeper says what its limits are as soon as it has called.
const GREETING_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Switchboard<'a> {
    keeper: &'a Keeper,
    calls: mpsc::UnboundedReceiver<(u32, TcpStream)>,
    /// The newest call of each node that has not been taken yet.
    waiting: BTreeMap<NodeId, TcpStream>,
    _listener: Listener,
}

impl<'a> Switchboard<'a> {
    pub fn open(keeper: &'a Keeper) -> io::Result<Self> {
        let (caller, calls) = mpsc::unbounded_channel();
        let order = &keeper.order;
        let listener = Listener::open(order.conductor, order.key, move |number, link| {
            let _ = caller.send((number, link));
        })?;
        Ok(Self {
            keeper,
            calls,
            waiting: BTreeMap::new(),
            _listener: listener,
        })
    }

    /// The nodes whose keepers have not called yet.
    pub fn absent(&self, nodes: &[NodeId]) -> Vec<NodeId> {
        let mut absent = nodes.to_vec();
        absent.retain(|node| !self.waiting.contains_key(node));
        absent
    }

    /// Returns once the keepers of all the `nodes` have called.
    pub async fn await_all(&mut self, nodes: &[NodeId]) {
        while (!self.absent(nodes).is_empty() || !self.calls.is_empty())
            && let Some((number, link)) = self.calls.recv().await
        {
            let node = NodeId(number as usize);
            if peer::give_up_after(&link, LOST_AFTER).is_ok()
                && self.keeper.add_link(node, &link).is_ok()
            {
                self.waiting.insert(node, link);
            }
        }
    }

    pub fn take(&mut self, topology: &Topology) -> Links {
        let mut links = BTreeMap::new();
        for (node, link) in std::mem::take(&mut self.waiting) {
            links.insert(topology.nodes[node].name.clone(), link);
        }
        Links(Arc::new(Mutex::new(links)))
    }

    /// Each agent then ends what it has started, and goes.
    pub fn hang_up(&mut self, nodes: &[NodeId]) {
        self.waiting.clear();
        for &node in nodes {
            self.keeper.close_link(node);
        }
    }
}

/// One call from each keeper, by its node's name. Each can be dialled once.
pub struct Links(Arc<Mutex<BTreeMap<String, TcpStream>>>);

impl Dialer for Links {
    fn dial(&self, node: &Node) -> BoxFuture<'static, Answer<Remote>> {
        let link = self.0.lock().expect("no holder panics").remove(&node.name);
        let span = tracing::error_span!("node", name = node.name);
        async move {
            let link = link.ok_or_else(|| unreachable("it is not one of the job's nodes"))?;
            connect(link, span).await.map_err(unreachable)
        }
        .boxed()
    }

    fn dial_over_fabric(
        &self,
        node: &Node,
        _: Ipv4Addr,
        _: &Node,
    ) -> BoxFuture<'static, Answer<Remote>> {
        self.dial(node)
    }
}

fn unreachable(cause: impl ToString) -> NodeError {
    NodeError::Unreachable(cause.to_string())
}

async fn connect(link: TcpStream, span: tracing::Span) -> io::Result<Remote> {
    link.set_nonblocking(true)?;
    let (from, to) = tokio::net::TcpStream::from_std(link)?.into_split();
    let mut from = BufReader::new(from);
    let greeting = tokio::time::timeout(GREETING_TIMEOUT, read_line(&mut from)).await?;
    let Ok(Some(greeting)) = greeting else {
        return Err(io::Error::other("its keeper has hung up"));
    };
    let memlock_kib = serde_json::from_str(&greeting)?;
    let login = Login {
        memlock_kib,
        soft_memlock_kib: memlock_kib,
        connection: None,
    };
    let (remote, requests) = Remote::new(login, span, ());
    let why_ended = async { "it has rebooted, or the job's agent there was killed".into() };
    let heartbeats = Heartbeats::WhileAwaited;
    carrier::start(&remote, requests, (from, to), heartbeats, why_ended);
    Ok(remote)
}
