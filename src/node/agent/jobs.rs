//! Answers the requests that concern a job, each on a thread of its own, since some of them wait.

use std::sync::Arc;

use super::reply::{Answer, reply, respond};
use crate::node::host::rates;
use crate::node::job::server::Job;
use crate::node::job::{libfabric, mpi_library, nccl, work};
use crate::node::keeper::start;
use crate::node::keeper::visit::{self, Reader};
use crate::node::protocol::job::JobRequest;

pub fn hand(job: &Arc<Job>, reader: &Arc<Reader>, id: u64, request: JobRequest) {
    let job = job.clone();
    let reader = reader.clone();
    std::thread::spawn(move || reply(id, handle(&job, &reader, request)));
}

fn handle(job: &Arc<Job>, reader: &Reader, request: JobRequest) -> Answer {
    use JobRequest::*;
    match request {
        Assign(call) => respond(call, |call| {
            job.assign(call.0);
            Ok(())
        }),
        Prepare(call) => respond(call, |_| Ok(work::prepare(&job.work()))),
        Ucx(call) => respond(call, |call| {
            Ok(mpi_library::ucx(&call.0, &job.work().environment))
        }),
        Libfabric(call) => respond(call, |_| Ok(libfabric::libraries())),
        FindNccl(call) => respond(call, |_| Ok(nccl::find(&job.work()))),
        MpiBuild(call) => respond(call, |call| Ok(mpi_library::build_info(&call.0)?)),

        Begin(call) => respond(call, |call| Ok(job.begin(call)?)),
        Start(call) => respond(call, |call| Ok(job.start(call.0)?)),
        Events(call) => respond(call, |_| Ok(job.events())),
        End(call) => respond(call, |call| Ok(job.end(call.0))),
        Tail(call) => respond(call, |_| Ok(job.tail())),
        Conclude(call) => respond(call, |call| {
            job.conclude(call.0);
            Ok(())
        }),

        Keep(call) => respond(call, |call| Ok(start::keeper(*call.0, job.umask())?)),
        AwaitStart(call) => respond(call, |call| Ok(visit::await_start(&call.0)?)),
        Jobs(call) => respond(call, |call| Ok(visit::jobs(&call.0)?)),
        ReadLog(call) => respond(call, |call| Ok(reader.read(&call)?)),
        PutInput(call) => respond(call, |call| Ok(visit::put_input(&call.0, call.1)?)),
        Stop(call) => respond(call, |call| Ok(visit::stop(&call.0, call.1)?)),
        Rates(call) => respond(call, |call| Ok(rates::sending(&call.0))),
    }
}
