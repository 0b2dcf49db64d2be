//! The connections to a topology's nodes. All of the controller's I/O with them goes through here.

use std::net::Ipv4Addr;
use std::rc::Rc;

use crate::fabric::{Node, NodeId};
use crate::facts::NodeFacts;
use crate::node::protocol::calls;
use crate::ssh::remote::{Answer, Dialer, NodeError, Remote};

/// A new connection, with what the node said of itself.
pub struct Member {
    pub remote: Remote,
    pub facts: NodeFacts,
}

pub struct Sessions {
    dialer: Rc<dyn Dialer>,
    /// Each node's connection, or why it has none.
    remotes: Vec<Answer<Remote>>,
}

impl Sessions {
    pub fn untried(dialer: Rc<dyn Dialer>, nodes: &[Node]) -> Self {
        let remotes = nodes.iter().map(|_| Err(untried())).collect();
        Self { dialer, remotes }
    }

    pub fn remote(&self, node: NodeId) -> Answer<&Remote> {
        self.remotes[node].as_ref().map_err(Clone::clone)
    }

    /// Returns the node's connection so far. Dropping that ends it.
    pub fn replace(&mut self, node: NodeId, remote: Answer<Remote>) -> Answer<Remote> {
        std::mem::replace(&mut self.remotes[node], remote)
    }

    pub fn dial(&self, node: &Node) -> impl Future<Output = Answer<Member>> + use<> {
        greet(self.dialer.dial(node))
    }

    pub fn dial_without_asking(&self, node: &Node) -> impl Future<Output = Answer<Member>> + use<> {
        greet(self.dialer.dial_without_asking(node))
    }

    pub fn dial_over_fabric(
        &self,
        node: &Node,
        address: Ipv4Addr,
        neighbour: &Node,
    ) -> impl Future<Output = Answer<Member>> + use<> {
        greet(self.dialer.dial_over_fabric(node, address, neighbour))
    }
}

pub fn untried() -> NodeError {
    NodeError::Unreachable("it has not been tried".into())
}

async fn greet(dialling: impl Future<Output = Answer<Remote>>) -> Answer<Member> {
    let remote = dialling.await?;
    let facts = read_facts(&remote).await?;
    Ok(Member { remote, facts })
}

pub async fn read_facts(remote: &Remote) -> Answer<NodeFacts> {
    let facts = remote
        .ask(calls::Inventory(remote.login.connection))
        .await?;
    Ok(NodeFacts {
        memlock_kib: remote.login.memlock_kib,
        soft_memlock_kib: remote.login.soft_memlock_kib,
        ..facts
    })
}
