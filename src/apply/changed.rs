//! What `apply` or `down` has done.

use super::proposal::Proposal;
use crate::record::finding::Code;

/// What a command changed, and the nodes whose firmware still waits for a reboot.
#[derive(Default)]
pub struct Changed {
    pub proposals: Vec<Proposal>,
    pub waiting: Vec<(String, Waiting)>,
    /// What the user must see to, each with its node.
    pub notes: Vec<String>,
}

impl Changed {
    /// The notes, after what became of each node that has left the file.
    pub fn notes_with_departures(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for finding in self
            .proposals
            .iter()
            .flat_map(|proposal| &proposal.findings)
        {
            if finding.code == Code::NodeLeft {
                notes.push(finding.to_string());
            }
        }
        notes.extend(self.notes.iter().cloned());
        notes
    }
}

/// Why a node was not rebooted, or was in vain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiting {
    NotAsked,
    RunsTheController,
    NeedsPowerCycle,
    TakenDown,
}
