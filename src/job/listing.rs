//! The jobs of a cluster, pieced together from what each node has of them.

use std::collections::BTreeMap;

use futures_util::future::join_all;

use super::traffic::{self, JobTransport, Sent};
use super::verdict::{self, Records};
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::fabric::NodeId;
use crate::node::protocol::job::{Ending, Jobs};
use crate::node::protocol::keeper::{KeptJob, Live};
use crate::ssh::remote::Answer;
use crate::store::job::{End, JobRecord, State};
use crate::units::list;

/// One job, by all the nodes that have answered.
pub struct Listed {
    pub record: JobRecord,
    /// What each keeper says that is still there, by its node's name.
    pub keepers: BTreeMap<String, Live>,
    ended: Records,
}

pub struct Listing {
    /// The newest comes first.
    pub jobs: Vec<Listed>,
    /// Why each node that has not answered has not.
    pub unread: BTreeMap<NodeId, String>,
}

pub async fn read(cluster: &Cluster) -> Listing {
    let answers = join_all(cluster.nodes().map(|node| jobs_on(cluster, node))).await;
    let mut jobs: BTreeMap<String, Listed> = BTreeMap::new();
    let mut unread = BTreeMap::new();
    for (node, answer) in cluster.nodes().zip(answers) {
        let kept = answer.unwrap_or_else(|cause| {
            unread.insert(node, cause.to_string());
            Vec::new()
        });
        for KeptJob { record, live } in kept {
            let job = jobs.entry(record.id.clone()).or_insert_with(|| Listed {
                record: record.clone(),
                keepers: BTreeMap::new(),
                ended: Records::new(),
            });
            match live {
                Some(live) => drop(job.keepers.insert(cluster.name(node).into(), live)),
                None => drop(job.ended.insert(cluster.name(node).into(), record)),
            }
        }
    }
    let mut jobs: Vec<Listed> = jobs.into_values().collect();
    jobs.sort_by(|a, b| b.record.started.total_cmp(&a.record.started));
    // A name stands for one job: the one that runs, or else the newest.
    jobs.sort_by_key(|job| !job.is_running());
    let mut named = Vec::new();
    jobs.retain(|job| {
        let is_first = !named.contains(&job.record.name);
        named.push(job.record.name.clone());
        is_first || job.is_running()
    });
    Listing { jobs, unread }
}

async fn jobs_on(cluster: &Cluster, node: NodeId) -> Answer<Vec<KeptJob>> {
    let name = cluster.name(node).into();
    cluster.remote(node)?.ask_job(Jobs(name)).await
}

impl Listing {
    pub fn find(&self, cluster: &Cluster, name: &str) -> Result<&Listed> {
        if let Some(job) = self.jobs.iter().find(|job| job.record.name == name) {
            let mut nodes = job.record.nodes.iter();
            if nodes.all(|node| cluster.topology.position(node).is_none()) {
                return Err(Error::bad_input(format!(
                    "the job {name} was started with a file that calls its nodes {}. Use that file.",
                    job.record.nodes.join(", ")
                )));
            }
            return Ok(job);
        }
        if let Some(nodes) = cluster.running_jobs().get(name) {
            let nodes = cluster.topology.names(nodes.iter().copied()).join(", ");
            return Err(Error::could_not_run(format!(
                "the job {name} on {nodes} is another user's."
            )));
        }
        if let Some((node, cause)) = self.unread.first_key_value() {
            let node = cluster.name(*node);
            return Err(Error::could_not_run(format!(
                "no node that answers has a job {name}, and {node} does not: {cause}."
            )));
        }
        let names: Vec<&str> = self.jobs.iter().map(|job| &*job.record.name).collect();
        let known = match names[..] {
            [] => "They have none at all".into(),
            _ => format!("They have {}", list(&names, 8)),
        };
        Err(Error::bad_input(format!(
            "the nodes have no job {name}. {known}."
        )))
    }
}

impl Listed {
    pub fn is_running(&self) -> bool {
        !self.keepers.is_empty()
    }

    /// `None` while it runs.
    pub fn end(&self) -> Option<End> {
        if self.is_running() {
            return None;
        }
        Some(verdict::of_records(&self.record, &self.ended))
    }

    /// How to end it: as it has ended already by its nodes' own word, or else as stopped.
    pub fn ending(&self, cluster: &Cluster) -> Ending {
        let mut exits = BTreeMap::new();
        for (name, live) in &self.keepers {
            exits.extend(cluster.topology.position(name).zip(live.exit));
        }
        verdict::ending_of(&self.record, &exits).unwrap_or(Ending::Interrupted(libc::SIGTERM))
    }

    pub fn state(&self) -> State {
        self.end().map_or(State::Running, |end| end.state)
    }

    /// What the first node's keeper says, which conducts the job.
    pub fn conductor(&self) -> Option<&Live> {
        self.keepers.get(self.record.nodes.first()?)
    }

    /// Why a job that is running does no work just now.
    pub fn waiting(&self) -> Option<String> {
        if !self.is_running() {
            return None;
        }
        match self.conductor() {
            Some(live) => live.waiting.clone(),
            None => Some(format!(
                "{} does not have it running",
                self.record.nodes.first()?
            )),
        }
    }

    /// What each node has sent since the job was last started.
    pub fn sent(&self) -> Vec<Option<Sent>> {
        let mut sent = Vec::new();
        for node in &self.record.nodes {
            let traffic = self
                .keepers
                .get(node)
                .and_then(|live| live.traffic.as_ref());
            sent.push(traffic.and_then(Sent::of));
        }
        sent
    }

    /// What the counters prove, so far or in the end.
    pub fn transport(&self) -> JobTransport {
        if let Some(set_up) = self.conductor().and_then(|live| live.set_up) {
            return traffic::judge(&self.sent(), set_up);
        }
        let report = self.end().and_then(|end| end.report).unwrap_or_default();
        serde_json::from_value(report["transport"].clone()).unwrap_or(JobTransport::Unknown)
    }
}
