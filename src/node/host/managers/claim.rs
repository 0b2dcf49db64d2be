//! A network manager's file, a port, and the ways in which the one can be about the other.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::fabric::Mac;
use crate::node::host::sysfs;
use crate::plan::state::Manager;

/// The files by which hopring keeps managers off its ports. This is last in its order, since a later
/// `unmanaged-devices=` would replace the list that it adds to.
pub const NETWORK_MANAGER: &str = "/etc/NetworkManager/conf.d/zz-hopring.conf";
/// Early in its order, since networkd takes the first file that matches a port.
pub const NETWORKD: &str = "/etc/systemd/network/01-hopring.network";

/// A configuration file. netplan's and ifupdown's are edited, so their paths have no links in them.
#[derive(Clone)]
pub struct File {
    pub manager: Manager,
    pub path: PathBuf,
    pub text: Vec<u8>,
}

/// All that a manager can know a port by.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Port {
    /// Its name, and then its alternative names.
    pub names: Vec<String>,
    pub mac: Option<Mac>,
    pub driver: Option<String>,
}

/// How a file configures some ports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// It is about nothing else.
    Whole,
    /// In these ranges of its bytes.
    Parts(Vec<Range<usize>>),
    /// By a pattern that other ports need too, or from a file that is not the administrator's.
    /// The file stays, and hopring's own keep the manager off the ports.
    Shared,
    /// Why the ports cannot be taken out without harm to the rest.
    Entangled(String),
}

impl Port {
    pub fn is_named(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }

    pub fn fits(&self, pattern: &str) -> bool {
        self.names.iter().any(|name| fits(pattern, name))
    }

    pub fn has_driver(&self, pattern: &str) -> bool {
        self.driver.as_ref().is_some_and(|name| fits(pattern, name))
    }

    pub fn has_mac(&self, text: &str) -> bool {
        self.mac.is_some() && text.parse().ok() == self.mac
    }
}

fn fits(pattern: &str, text: &str) -> bool {
    glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(text))
}

/// The port that a name stands for: `eth0:1` is a further address of eth0.
pub fn without_label(name: &str) -> &str {
    name.split(':').next().unwrap_or(name)
}

/// The paths in a folder, less the hidden ones, which no manager reads.
pub fn within(folder: &Path) -> Vec<PathBuf> {
    sysfs::names(folder)
        .into_iter()
        .filter(|name| !name.starts_with('.'))
        .map(|name| folder.join(name))
        .collect()
}

pub fn read(manager: Manager, path: PathBuf) -> Option<File> {
    Some(File {
        manager,
        text: fs::read(&path).ok()?,
        path,
    })
}
