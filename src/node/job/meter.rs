//! Reads what this node sends while a job runs.

use std::io;

use serde::{Deserialize, Serialize};

use crate::facts::Counters;
use crate::node::host::sockets::OlderConnections;
use crate::node::host::{Host, inventory};
use crate::node::protocol::keeper::Traffic;

#[derive(Clone, Serialize, Deserialize)]
pub struct Meter {
    ports: Vec<String>,
    before: Counters,
    /// These are not the job's: the logins, and the keepers' own.
    older: OlderConnections,
    /// A process of the job has been seen with an RDMA device open.
    pub opened_rdma: bool,
}

impl Meter {
    /// The counters are read first here and last at the end, so that what is sent between two readings counts.
    pub fn start(ports: Vec<String>) -> io::Result<Self> {
        Ok(Self {
            before: inventory::counters(&Host::open()?, &ports)?,
            older: OlderConnections::now(),
            ports,
            opened_rdma: false,
        })
    }

    pub fn read(&self) -> io::Result<Traffic> {
        let not_the_jobs = self.older.sent_since();
        let mut after = inventory::counters(&Host::open()?, &self.ports)?;
        let since = after.tcp_segments.saturating_sub(self.before.tcp_segments);
        after.tcp_segments -= not_the_jobs.min(since);
        Ok(Traffic {
            before: self.before.clone(),
            after,
            opened_rdma: self.opened_rdma,
        })
    }
}
