//! The programs that make up a job, each with its node and its environment.

use std::collections::HashMap;
use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use super::proof::Proof;
use super::rdma::Rdma;
use super::settings::{self, Variable, nccl, openmpi, ranks};
use super::spec::{Job, Mpi};
use super::tcp::Tcp;
use crate::fabric::NodeId;
use crate::node::protocol::job::{
    AGENT_PLACEHOLDER, AGENT_VARIABLE, Environment, Prepared, Profiling, Program, Role,
};

/// What has been found out and chosen for a job.
pub struct Basis<'a> {
    pub proof: &'a Proof<'a>,
    pub tcp: Tcp<'a>,
    /// The devices for the job's own library.
    pub rdma: Option<Rdma<'a>>,
    pub rdma_for_nccl: Option<Rdma<'a>>,
    /// What each of the job's nodes said of itself.
    pub prepared: &'a [Prepared],
    pub rendezvous_port: u16,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Placed {
    pub node: NodeId,
    pub program: Program,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Programs {
    /// The user's command for each node. An MPI rank is only handed to its agent, for mpirun to start.
    pub ranks: Vec<Placed>,
    pub mpirun: Option<Placed>,
    /// For each of mpirun's hosts, the shell that takes the command of mpirun's remote shell.
    pub shells: HashMap<String, Placed>,
}

impl Programs {
    pub fn of(job: &Job, basis: &Basis) -> Self {
        let Basis { proof, tcp, .. } = basis;
        let slots = job.mpi.as_ref().map(|mpi| mpi.slots);
        let mut for_ranks = ranks::variables(proof, tcp, basis.rendezvous_port, slots);
        for_ranks.extend(nccl::variables(proof, tcp, basis.rdma_for_nccl.as_ref()));
        match &job.mpi {
            Some(mpi) => Self::under_mpirun(job, mpi, basis, for_ranks),
            None => Self {
                ranks: on_each_node(job, Role::Rank, &for_ranks),
                ..Self::default()
            },
        }
    }

    fn under_mpirun(job: &Job, mpi: &Mpi, basis: &Basis, mut for_ranks: Vec<Variable>) -> Self {
        let Basis { proof, tcp, .. } = basis;
        // Ranks inherit the variables of mpirun and its daemons, but mpirun can pass on only one value of each.
        let mut for_mpirun = Vec::new();
        for variable in openmpi::variables(proof, tcp, basis.rdma.as_ref()) {
            if variable.is_shared() {
                for_mpirun.push(variable);
            } else {
                for_ranks.push(variable);
            }
        }
        for_mpirun.extend(openmpi::through_agent(AGENT_PLACEHOLDER));

        let hosts: Vec<String> = tcp.hosts(proof).iter().map(ToString::to_string).collect();
        let arguments = mpirun_arguments(mpi, &hosts);
        let mpirun = place(job, 0, Role::Mpirun, &for_mpirun, arguments);
        let mut shells = HashMap::new();
        for (position, host) in hosts.into_iter().enumerate() {
            let arguments = vec![basis.prepared[position].shell.clone(), "-c".into()];
            let shell = place(job, position, Role::Daemon, &for_mpirun, arguments);
            shells.insert(host, shell);
        }
        Self {
            ranks: on_each_node(job, Role::MpiRank, &for_ranks),
            mpirun: Some(mpirun),
            shells,
        }
    }
}

fn on_each_node(job: &Job, role: Role, variables: &[Variable]) -> Vec<Placed> {
    (0..job.nodes.len())
        .map(|position| place(job, position, role, variables, Vec::new()))
        .collect()
}

/// A program for the job's node at this position.
fn place(
    job: &Job,
    position: usize,
    role: Role,
    variables: &[Variable],
    arguments: Vec<OsString>,
) -> Placed {
    let mut environment = Environment::new();
    for (name, value) in settings::of_node(variables, position) {
        environment.push((name.into(), value.into()));
    }
    let mut input = None;
    if job.has_input && position == 0 && matches!(role, Role::Rank | Role::MpiRank) {
        input = Some(job.work.name.clone());
    }
    Placed {
        node: job.nodes[position],
        program: Program {
            role,
            arguments,
            environment,
            folder: None,
            input,
            profiling: Profiling::Off,
        },
    }
}

/// The user's command is not among these, since mpirun would read its `:` and `--mca` as its own.
fn mpirun_arguments(mpi: &Mpi, hosts: &[String]) -> Vec<OsString> {
    let slots = mpi.slots;
    let with_slots: Vec<String> = hosts.iter().map(|host| format!("{host}:{slots}")).collect();
    vec![
        mpi.mpirun.clone(),
        "--host".into(),
        with_slots.join(",").into(),
        "-n".into(),
        (hosts.len() * slots).to_string().into(),
        "/bin/sh".into(),
        "-c".into(),
        format!("exec ${AGENT_VARIABLE} job rank").into(),
    ]
}
