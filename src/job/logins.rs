//! A controller's way to one job: the logins to its nodes, which are made again when they are lost.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use futures_util::future::join_all;

use crate::cluster::Cluster;
use crate::fabric::NodeId;
use crate::node::protocol::Call;
use crate::node::protocol::job::{Ending, JobRequest, Stop};
use crate::node::protocol::keeper::JobAt;
use crate::ssh::remote::{Answer, Remote};
use crate::store::job::JobRecord;

/// Each node's record, once nothing of the job is left there.
pub type Stopped = Vec<(NodeId, Answer<JobRecord>)>;

pub struct Logins<'a> {
    pub cluster: &'a Cluster,
    pub record: &'a JobRecord,
    /// Those of the job's nodes that the file has, in the order of their ranks.
    pub nodes: Vec<NodeId>,
    /// These replace the cluster's own.
    renewed: RefCell<BTreeMap<NodeId, Rc<Remote>>>,
}

impl<'a> Logins<'a> {
    pub fn new(cluster: &'a Cluster, record: &'a JobRecord) -> Self {
        let names = record.nodes.iter();
        let nodes = names.filter_map(|name| cluster.topology.position(name));
        Self {
            cluster,
            record,
            nodes: nodes.collect(),
            renewed: RefCell::default(),
        }
    }

    pub fn job_on(&self, node: NodeId) -> JobAt {
        JobAt {
            node_name: self.cluster.name(node).into(),
            name: self.record.name.clone(),
            id: self.record.id.clone(),
        }
    }

    pub async fn ask<C>(&self, node: NodeId, call: C) -> Answer<C::Reply>
    where
        C: Call<Request = JobRequest>,
    {
        let renewed = self.renewed.borrow().get(&node).cloned();
        match renewed {
            Some(remote) => remote.ask_job(call).await,
            None => self.cluster.remote(node)?.ask_job(call).await,
        }
    }

    pub async fn renew(&self, node: NodeId) -> Answer<()> {
        let member = self.cluster.dial_without_asking(node).await?;
        let remote = Rc::new(member.remote);
        self.renewed.borrow_mut().insert(node, remote);
        Ok(())
    }

    /// Each node is told, since the fabric may not carry the word from one to the others.
    pub async fn stop(&self, ending: &Ending) -> Stopped {
        let stopping = self.nodes.iter().map(|node| self.stop_on(*node, ending));
        self.nodes
            .iter()
            .copied()
            .zip(join_all(stopping).await)
            .collect()
    }

    pub async fn stop_on(&self, node: NodeId, ending: &Ending) -> Answer<JobRecord> {
        self.ask(node, Stop(self.job_on(node), ending.clone()))
            .await
    }

    pub fn name(&self) -> &str {
        &self.record.name
    }
}
