//! The options that say what a job is and where it runs, which `run` and `bench` share.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use clap::builder::{OsStringValueParser, TypedValueParser};

use super::nodes::{self, Nodes};
use crate::copy::origin::Origin;
use crate::error::{Error, Result};
use crate::fabric::{NodeId, Topology, Transport};
use crate::job::send;
use crate::job::spec::{self, Job, Mpi};
use crate::node::protocol::job::{Container, Work};

#[derive(clap::Args)]
pub struct JobOptions {
    #[command(flatten)]
    nodes: Nodes,
    /// The nodes in the order of their ranks [default: the file's]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    order: Vec<String>,
    /// Use this transport in place of the best
    #[arg(long, ignore_case = true)]
    transport: Option<Transport>,
    /// Run it as one Open MPI job
    #[arg(long)]
    mpi: bool,
    /// MPI ranks on each node
    #[arg(long, value_name = "N", default_value_t = 1, requires = "mpi", value_parser = clap::value_parser!(u16).range(1..=4096))]
    slots: u16,
    /// The mpirun to use, as the nodes name it
    #[arg(long, value_name = "PATH", default_value = "mpirun", requires = "mpi")]
    mpirun: OsString,
    /// The job's name [default: the program's, and four letters]
    #[arg(long, value_parser = spec::check_name)]
    name: Option<String>,
    /// First copy this file or folder to the job's own folder, where it then starts; may be repeated
    #[arg(long, value_name = "PATH")]
    send: Vec<OsString>,
    /// Run it in a Docker container of this image on each node
    #[arg(long, conflicts_with = "mpi")]
    image: Option<String>,
    /// Mount a folder of the node in the container; may be repeated
    #[arg(long, value_name = "FROM:TO", requires = "image")]
    volume: Vec<OsString>,
    /// One more word for docker run, as in --docker-arg=--entrypoint=sh; may be repeated
    #[arg(
        long,
        value_name = "WORD",
        requires = "image",
        allow_hyphen_values = true
    )]
    docker_arg: Vec<OsString>,
    /// Set a variable, or pass on its value from here; may be repeated
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = OsStringValueParser::new().try_map(variable))]
    env: Vec<(OsString, OsString)>,
    /// Exit with 1 unless the counters prove this transport
    #[arg(long, value_name = "TRANSPORT", value_parser = ["rdma"], ignore_case = true)]
    require: Option<String>,
}

/// A job that has been checked against the topology, and has no nodes yet.
pub struct Requested {
    pub job: Job,
    /// The nodes in the order of their ranks, if an option names them.
    pub named: Option<Vec<NodeId>>,
    pub parcels: Vec<Origin>,
}

/// Reads `NAME=VALUE`, or `NAME` for its value here.
fn variable(text: OsString) -> Result<(OsString, OsString), &'static str> {
    let mut parts = text.as_bytes().splitn(2, |byte| *byte == b'=');
    let name = OsStr::from_bytes(parts.next().unwrap_or_default());
    if name.is_empty() {
        return Err("it has no name");
    }
    let value = match parts.next() {
        Some(value) => OsStr::from_bytes(value).into(),
        None => std::env::var_os(name).ok_or("it is not set here. Write NAME=VALUE")?,
    };
    Ok((name.into(), value))
}

impl JobOptions {
    pub fn is_any_given(&self) -> bool {
        self.mpi
            || self.transport.is_some()
            || self.name.is_some()
            || self.image.is_some()
            || self.require.is_some()
            || !self.nodes.nodes.is_empty()
            || !self.order.is_empty()
            || !self.send.is_empty()
            || !self.env.is_empty()
    }

    /// `command` must not be empty.
    pub fn request(&self, topology: &Topology, command: &[OsString]) -> Result<Requested> {
        spec::check_size(command, &self.env)?;
        if self.require.is_some() && self.transport == Some(Transport::Tcp) {
            return Err(Error::bad_input(
                "--transport tcp cannot meet --require rdma. Leave one out.",
            ));
        }
        Ok(Requested {
            named: self.named_nodes(topology)?,
            parcels: send::parcels(topology, &self.send)?,
            job: self.job(command),
        })
    }

    fn job(&self, command: &[OsString]) -> Job {
        let name = self.name.clone();
        let mut job = Job {
            work: Work {
                name: name.unwrap_or_else(|| spec::invent_name(&command[0])),
                command: command.into(),
                environment: self.env.clone(),
                folder: None,
                container: self.image.clone().map(|image| Container {
                    image,
                    volumes: self.volume.clone(),
                    arguments: self.docker_arg.clone(),
                }),
            },
            transport: self.transport,
            requires_rdma: self.require.is_some(),
            ..Job::default()
        };
        if !self.send.is_empty() {
            job.work.folder = Some(send::folder(&job.work.name).into());
        } else if self.image.is_none() {
            job.work.folder = std::env::current_dir().ok().map(Into::into);
        }
        if self.mpi {
            job.mpi = Some(Mpi {
                mpirun: self.mpirun.clone(),
                slots: self.slots.into(),
            });
        }
        job
    }

    fn named_nodes(&self, topology: &Topology) -> Result<Option<Vec<NodeId>>> {
        let chosen = self.nodes.positions(topology)?;
        let Some(order) = nodes::as_given("--order", &self.order, topology)? else {
            return Ok(chosen);
        };
        if chosen.is_some() && chosen != nodes::positions("--order", &self.order, topology)? {
            return Err(Error::bad_input(
                "--order and --nodes name different nodes. --order alone chooses them too.",
            ));
        }
        Ok(Some(order))
    }
}
