//! Something that keeps a job from RDMA which the fabric has, and which the owner can mend.

use std::fmt;

use crate::fabric::NodeId;
use crate::record::finding::Code;

pub const REDISCOVER: &str = "write the file again with hopring discover, and run hopring apply";

#[derive(Clone, Debug)]
pub struct Shortfall {
    pub code: Code,
    /// The first node that the remedy is for.
    pub node: NodeId,
    /// This and the remedy are sentences without their last full stops.
    pub cause: String,
    pub remedy: String,
    /// A job that tried RDMA would fail. Otherwise it is only slower.
    pub rules_out_rdma: bool,
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}.", self.cause, self.remedy)
    }
}
