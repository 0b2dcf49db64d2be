//! Refuses a job whose program a node does not have.

use std::path::Path;

use super::spec::Job;
use crate::error::{Error, Exit, Result};
use crate::fabric::Topology;
use crate::node::protocol::job::{Obstacle, Prepared};
use crate::text::quoted;

/// `prepared` is in the order of the job's nodes.
pub fn refuse(topology: &Topology, job: &Job, prepared: &[Prepared]) -> Result<()> {
    let Some(obstacle) = prepared.iter().find_map(|node| node.obstacle.as_ref()) else {
        return Ok(());
    };
    let mut names = Vec::new();
    for (node, answer) in job.nodes.iter().zip(prepared) {
        if answer.obstacle.as_ref() == Some(obstacle) {
            names.push(topology.nodes[*node].name.as_str());
        }
    }
    let names = names.join(", ");
    let program = job.work.command[0].to_string_lossy();
    // An mpirun that is named by its path adds its own folder to the ranks' PATH, and a wrapper may add any.
    if job.mpi.as_ref().is_some_and(|mpi| mpi.mpirun != "mpirun") && !program.contains('/') {
        return Ok(());
    }
    let (exit, message) = match obstacle {
        Obstacle::NoProgram => (
            Exit::NotFound,
            format!(
                "{program} cannot be run: it is not on {names}. {}",
                how_to_send(&program)
            ),
        ),
        Obstacle::NotExecutable => (
            Exit::NotExecutable,
            format!("{program} cannot be run: it is not executable on {names}. Use chmod +x."),
        ),
        Obstacle::Docker(cause) => (
            Exit::CouldNotRun,
            format!(
                "{names}: {cause}. --image needs Docker, and the ssh user in the group `docker`."
            ),
        ),
    };
    Err(Error { exit, message })
}

fn how_to_send(program: &str) -> String {
    let path = Path::new(program);
    let Some(name) = path.file_name().filter(|_| path.is_file()) else {
        return "Install it there, give its whole path, or bring it from here with --send.".into();
    };
    let sent = format!("./{}", name.display());
    let mut remedy = format!("To bring it from here, add --send {}", quoted(program));
    if sent != program {
        remedy += &format!(" and run it as {}", quoted(&sent));
    }
    remedy + "."
}
