//! What `apply` or `down` has done.

use super::proposal::Proposal;

/// What a job changed, and the nodes whose firmware still waits for a reboot.
pub struct Changed {
    pub proposals: Vec<Proposal>,
    pub waiting: Vec<(String, Waiting)>,
    /// What the user must see to, each with its node.
    pub notes: Vec<String>,
}

/// Why a node was not rebooted, or was in vain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiting {
    NotAsked,
    RunsTheController,
    NeedsPowerCycle,
    TakenDown,
}
