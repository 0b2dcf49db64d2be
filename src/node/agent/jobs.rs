//! Answers the requests that concern a job, each on a thread of its own, since some of them wait.

use std::sync::Arc;

use super::reply::{Answer, reply, respond};
use crate::node::job::server::{self, Job};
use crate::node::job::{libfabric, mpi_library, nccl};
use crate::node::protocol::job::JobRequest;

pub fn hand(job: &Arc<Job>, id: u64, request: JobRequest) {
    let job = job.clone();
    std::thread::spawn(move || reply(id, handle(&job, request)));
}

fn handle(job: &Arc<Job>, request: JobRequest) -> Answer {
    match request {
        JobRequest::Prepare(call) => respond(call, |call| Ok(server::prepare(call.0.as_deref())?)),
        JobRequest::Ucx(call) => respond(call, |call| Ok(mpi_library::ucx(&call.0, &call.1))),
        JobRequest::Libfabric(call) => respond(call, |_| Ok(libfabric::libraries())),
        JobRequest::FindNccl(call) => respond(call, |call| Ok(nccl::find(&call))),
        JobRequest::MpiBuild(call) => respond(call, |call| Ok(mpi_library::build_info(&call.0)?)),
        JobRequest::Start(call) => respond(call, |call| Ok(job.start(call.0)?)),
        JobRequest::Events(call) => respond(call, |_| Ok(job.events())),
        JobRequest::Output(call) => respond(call, |_| Ok(job.output())),
        JobRequest::End(call) => respond(call, |call| Ok(job.end(call.0))),
    }
}
