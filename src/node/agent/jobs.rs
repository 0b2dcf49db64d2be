//! Answers the requests that concern a job, each on a thread of its own, since some of them wait.

use std::sync::Arc;

use super::reply::{Answer, answer, reply};
use crate::node::job::mpi_library;
use crate::node::job::server::{self, Job};
use crate::node::protocol::job::JobRequest;

pub fn hand(job: &Arc<Job>, id: u64, request: JobRequest) {
    let job = job.clone();
    std::thread::spawn(move || reply(id, handle(&job, request)));
}

fn handle(job: &Arc<Job>, request: JobRequest) -> Answer {
    match request {
        JobRequest::Prepare(folder) => answer(server::prepare(folder.as_deref())?),
        JobRequest::Ucx(mpirun, environment) => answer(mpi_library::ucx(&mpirun, &environment)),
        JobRequest::Start(program) => answer(job.start(program)?),
        JobRequest::Events => answer(job.events()),
        JobRequest::Output => answer(job.output()),
        JobRequest::End(manner) => answer(job.end(manner)),
    }
}
