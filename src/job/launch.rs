//! Runs a user's job from its probes to its report.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::PathBuf;

use futures_util::future::join_all;
use tokio::sync::mpsc;

use super::conduct::{Chunk, Conducted, Conductor, Ending, ask};
use super::networks::pairs;
use super::proof::Proof;
use super::rdma::{self, Library, Needs};
use super::settings::{self, Variable, nccl, openmpi, ranks};
use super::survey;
use super::tcp::Tcp;
use super::text::Choice;
use super::traffic::Sent;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::fabric::PortRef;
use crate::facts::Counters;
use crate::node::protocol::calls;
use crate::node::protocol::job::{
    self, AGENT_VARIABLE, Environment, Prepared, Program, Role, Swept,
};

pub struct Job {
    /// In the file's order.
    pub nodes: Vec<usize>,
    pub command: Vec<OsString>,
    /// These replace hopring's own.
    pub environment: Environment,
    pub folder: Option<OsString>,
    pub mpi: Option<Mpi>,
}

pub struct Mpi {
    pub mpirun: PathBuf,
    pub slots: usize,
}

/// A job whose paths are proven, and which has only to be started.
pub struct Ready {
    pub choice: Choice,
    /// The nodes that lack the job's folder.
    pub homeless: Vec<usize>,
    /// The ports on the job's own paths. Other jobs may be using the rest.
    ports: BTreeSet<PortRef>,
    programs: Vec<(usize, Program)>,
    shells: HashMap<String, (usize, Program)>,
}

pub struct Outcome {
    pub ending: Ending,
    /// In the order of the job's nodes.
    pub nodes: Vec<NodeOutcome>,
}

pub struct NodeOutcome {
    pub status: Option<u8>,
    pub sent: Option<Sent>,
    /// `None` if the node could not be asked.
    pub swept: Option<Swept>,
}

impl Job {
    pub async fn prepare(&self, cluster: &mut Cluster) -> Result<Ready> {
        cluster.require_configured_on(&self.nodes)?;
        let prepare = async |node| ask(cluster, node, job::Prepare(self.folder.clone())).await;
        let library = async {
            let Some(Mpi { mpirun, .. }) = &self.mpi else {
                return Ok(Library::Nccl);
            };
            survey::ucx(cluster, &self.nodes, mpirun, &self.environment)
                .await
                .map(Library::Ucx)
        };
        let (prepared, library): (Vec<Prepared>, _) =
            tokio::try_join!(cluster.each(self.nodes.clone(), prepare), library)?;
        let evidence = survey::survey(
            cluster,
            &self.nodes,
            Needs::Transport(vec![library, Library::Nccl]),
        )
        .await?;
        let proof = Proof::of(&evidence, &self.nodes);
        let tcp = Tcp::of(&proof)?;
        let rdma = rdma::choose(&proof, library);

        let slots = self.mpi.as_ref().map(|mpi| mpi.slots);
        let mut variables = ranks::variables(&proof, &tcp, prepared[0].free_port, slots);
        let for_nccl = rdma::choose(&proof, Library::Nccl);
        variables.extend(nccl::variables(&proof, &tcp, for_nccl.as_ref()));
        let routes = cluster.topology.paths_round(&cluster.avoided());
        let paths = pairs(&self.nodes)
            .filter_map(|(a, b)| routes.between(a, b))
            .chain(tcp.paths.iter().copied());
        let paths = paths.chain(
            rdma.iter()
                .chain(&for_nccl)
                .flat_map(|rdma| rdma.paths())
                .copied(),
        );
        let mut ready = Ready {
            choice: Choice::new(&proof, library, rdma.as_ref(), &cluster.avoided()),
            homeless: self
                .nodes
                .iter()
                .zip(&prepared)
                .filter(|(_, node)| !node.has_folder)
                .map(|(node, _)| *node)
                .collect(),
            ports: paths.flat_map(|path| [path.from, path.to]).collect(),
            programs: Vec::new(),
            shells: HashMap::new(),
        };
        let mut for_mpirun = Vec::new();
        if self.mpi.is_some() {
            let all = openmpi::variables(&proof, &tcp, rdma.as_ref()).into_iter();
            let for_ranks: Vec<Variable>;
            (for_mpirun, for_ranks) =
                all.partition(|variable| variable.per_node_values().is_none());
            variables.extend(for_ranks);
        }
        let program = |role, position: usize, variables: &[Variable], arguments| {
            let ours = settings::of_node(variables, position)
                .map(|(name, value)| (name.into(), value.into()));
            let environment = ours.chain(self.environment.iter().cloned()).collect();
            Program {
                role,
                arguments,
                environment,
                folder: self
                    .folder
                    .clone()
                    .filter(|_| prepared[position].has_folder),
            }
        };
        let role = if self.mpi.is_some() {
            Role::MpiRank
        } else {
            Role::Rank
        };
        for (position, node) in self.nodes.iter().enumerate() {
            ready.programs.push((
                *node,
                program(role, position, &variables, self.command.clone()),
            ));
        }
        if let Some(mpi) = &self.mpi {
            let hosts = Vec::from_iter(tcp.hosts(&proof).iter().map(ToString::to_string));
            for_mpirun.extend(openmpi::through_agent(&prepared[0].agent));
            ready.programs.push((
                self.nodes[0],
                program(Role::Mpirun, 0, &for_mpirun, mpi.arguments(&hosts)),
            ));
            for (position, host) in hosts.into_iter().enumerate() {
                let shell = vec![prepared[position].shell.clone(), "-c".into()];
                ready.shells.insert(
                    host,
                    (
                        self.nodes[position],
                        program(Role::Daemon, position, &for_mpirun, shell),
                    ),
                );
            }
        }
        Ok(ready)
    }

    /// Returns once no process of the job is left.
    pub async fn run(
        &self,
        cluster: &Cluster,
        ready: Ready,
        output: mpsc::Sender<Chunk>,
        interruption: impl Future<Output = i32>,
    ) -> Outcome {
        let Ready {
            ports,
            programs,
            shells,
            ..
        } = ready;
        let before = join_all(
            self.nodes
                .iter()
                .map(|node| counters(cluster, &ports, *node)),
        )
        .await;
        let conductor = Conductor {
            cluster,
            nodes: &self.nodes,
            programs,
            shells,
        };
        let Conducted {
            ending,
            statuses,
            ended,
        } = conductor.conduct(output, interruption).await;
        let outcome = async |position: usize| {
            let ended = ended[position].as_ref().ok();
            let sent = async {
                let opened_rdma = ended?.opened_rdma;
                Sent::between(
                    before[position]?,
                    counters(cluster, &ports, self.nodes[position]).await?,
                    opened_rdma,
                )
            };
            NodeOutcome {
                status: statuses[position],
                sent: sent.await,
                swept: ended.map(|ended| ended.swept),
            }
        };
        Outcome {
            nodes: join_all((0..self.nodes.len()).map(outcome)).await,
            ending,
        }
    }
}

impl Mpi {
    /// The user's command is not among these, since mpirun would read its `:` and `--mca` as its own.
    fn arguments(&self, hosts: &[String]) -> Vec<OsString> {
        let slots = self.slots;
        let list = Vec::from_iter(hosts.iter().map(|host| format!("{host}:{slots}"))).join(",");
        let ranks = (hosts.len() * slots).to_string();
        let rank = format!("exec ${AGENT_VARIABLE} job rank");
        let rest = ["--host", &list, "-n", &ranks, "/bin/sh", "-c", &rank];
        std::iter::once(self.mpirun.clone().into())
            .chain(rest.map(OsString::from))
            .collect()
    }
}

async fn counters(cluster: &Cluster, ports: &BTreeSet<PortRef>, node: usize) -> Option<Counters> {
    let ports = ports
        .iter()
        .filter(|port| port.node == node)
        .map(|port| cluster.binding[port].name.clone());
    cluster
        .ask(node, calls::Counters(ports.collect()))
        .await
        .ok()
}
