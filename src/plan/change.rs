//! Settings as found on a node, and the differences between those and what is wanted.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::flows::Block;
use super::setting::{Setting, Stage};
use super::slot::Slot;

/// A setting as it is on the node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub setting: Setting,
    /// It carries hopring's protocol number or priority.
    pub marked: bool,
    /// It reads back, but is not known to be in effect until a reload or a reboot.
    pub pending: bool,
}

impl Found {
    pub fn new(setting: Setting, marked: bool) -> Self {
        Self {
            setting,
            marked,
            pending: false,
        }
    }

    /// Whether it is someone else's route, which hopring neither replaces nor removes.
    pub fn is_foreign_route(&self) -> bool {
        !self.marked && self.setting.stage() == Stage::Route
    }
}

/// What a node holds, by slot.
pub type Live = HashMap<Slot, Found>;

/// How one slot should end up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Goal {
    Present(Setting),
    Absent(Setting),
}

/// A difference between a node and its goal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Change {
    Add { to: Setting },
    Alter { from: Setting, to: Setting },
    Remove { from: Setting },
}

impl Goal {
    pub fn is_present(&self) -> bool {
        matches!(self, Self::Present(_))
    }

    pub fn setting(&self) -> &Setting {
        match self {
            Self::Present(setting) | Self::Absent(setting) => setting,
        }
    }
}

impl Change {
    /// The setting as it will be or, for a removal, as it is.
    pub fn setting(&self) -> &Setting {
        match self {
            Self::Add { to } | Self::Alter { to, .. } => to,
            Self::Remove { from } => from,
        }
    }

    /// The difference as a statement about the node.
    pub fn as_drift(&self) -> String {
        match self {
            Self::Add { to } => format!("{to} is missing"),
            Self::Alter { from, to } => {
                format!("{} is {}, should be {}", to.slot(), shown(from), shown(to))
            }
            Self::Remove { from } => format!("{from} is left over"),
        }
    }
}

fn shown(setting: &Setting) -> String {
    let value = setting.value();
    if value.is_empty() {
        "plain".into()
    } else {
        value
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Add { to } => write!(f, "+ {to}"),
            Self::Alter { from, to } => {
                write!(f, "~ {}: {} -> {}", to.slot(), shown(from), shown(to))
            }
            Self::Remove { from } => write!(f, "- {from}"),
        }
    }
}

/// What applying would do to one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diff {
    pub changes: Vec<Change>,
    /// Why it cannot be applied: each is something in the way that is not hopring's to change.
    pub conflicts: Vec<String>,
    /// Settings that have their value, but wait for a reload or a reboot.
    pub pending: Vec<Setting>,
    /// Defaults that the card lacks.
    pub not_applied: Vec<Setting>,
    /// The files for restoring the node at boot that have to be written or removed.
    pub files: Vec<String>,
    /// The service is stopped, or is of another build.
    pub restart: bool,
    /// Changes to other managers' files.
    pub edits: Vec<FileEdit>,
    /// What the node's firewalls will drop even after these changes.
    pub blocks: Vec<Block>,
    /// The node's own record has to be rewritten, even if no setting changes.
    pub record_outdated: bool,
    /// A transaction was begun and has been neither committed nor undone.
    pub uncommitted: bool,
    /// hopring's own settings are on the ports, but the node has no record of them.
    pub unrecorded: bool,
    /// The state file or the journal cannot be read, and will be kept aside.
    pub damaged: bool,
    /// What `down` will leave, as the node does not know what it was before.
    pub unknown: Vec<Setting>,
    /// A digest of the node's record, which tells whether another command has been here since.
    pub basis: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEdit {
    pub file: String,
    /// What is done to it.
    pub what: String,
    /// The lines that will be out of use.
    pub lines: Vec<String>,
}

impl Diff {
    /// Whether applying would touch the node. Waiting for a reboot does not.
    pub fn has_work(&self) -> bool {
        let reload = self
            .pending
            .iter()
            .any(|setting| setting.stage() != Stage::Firmware);
        reload
            || self.record_outdated
            || self.uncommitted
            || self.damaged
            || self.has_something_to_show()
    }

    /// Whether whoever agreed to `shown` has agreed to this.
    pub fn is_as_shown(&self, shown: &Self) -> bool {
        self.changes == shown.changes
            && self.pending == shown.pending
            && self.files == shown.files
            && self.edits == shown.edits
            && self.basis == shown.basis
            && self.uncommitted == shown.uncommitted
    }

    pub fn has_something_to_show(&self) -> bool {
        self.restart || !self.changes.is_empty() || !self.files.is_empty() || !self.edits.is_empty()
    }

    pub fn awaits_reboot(&self) -> bool {
        self.pending
            .iter()
            .any(|setting| setting.stage() == Stage::Firmware)
    }
}
