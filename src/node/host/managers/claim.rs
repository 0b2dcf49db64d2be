//! A network manager's file, a port, and the ways in which the one can be about the other.

use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::fabric::Mac;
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
    /// The file stays, and hopring's own keep the manager off the ports where they can.
    Shared,
    /// The ports cannot be taken out without harm to the rest.
    Entangled,
}

/// What a manager does with a port, beyond configuring it.
#[derive(Debug, PartialEq, Eq)]
pub enum Use {
    /// It puts the port into this bridge, bond or VRF.
    Member(String),
    /// It makes this VLAN, macvlan or tunnel on the port.
    Beneath(String),
    /// This word may stand for the port, but only the manager can tell.
    Unclear(String),
}

impl Use {
    /// Continues a sentence that begins with the file's name.
    pub fn said_of(&self, port: &Port) -> String {
        let name = &port.names[0];
        match self {
            Self::Member(master) => format!("puts {name} into {master}"),
            Self::Beneath(upper) => format!("makes {upper} on {name}"),
            Self::Unclear(word) => format!("has {word}, which may stand for {name}"),
        }
    }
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

    pub fn mac_fits(&self, pattern: &str) -> bool {
        self.mac
            .is_some_and(|mac| fits(&pattern.to_lowercase(), &mac.to_string()))
    }

    pub fn has_mac(&self, text: &str) -> bool {
        self.mac.is_some() && text.parse().ok() == self.mac
    }
}

pub fn fits(pattern: &str, text: &str) -> bool {
    glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(text))
}

/// The port that a name stands for: `eth0:1` is a further address of eth0.
pub fn without_label(name: &str) -> &str {
    name.split(':').next().unwrap_or(name)
}

pub fn file_name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

/// The name of a `.network` file, or of the one that a drop-in adds to.
pub fn network_name(path: &Path) -> &str {
    let folder = file_name(path.parent().unwrap_or(path));
    folder.strip_suffix(".d").unwrap_or(file_name(path))
}

/// Whether hopring's own two files keep the manager from applying this one to the fabric's ports.
pub fn is_overridden(file: &File) -> bool {
    match file.manager {
        Manager::Netplan | Manager::NetworkManager => true,
        Manager::Networkd => network_name(&file.path) > file_name(Path::new(NETWORKD)),
        // NetworkManager would keep off, but network-scripts and wicked read `ifcfg` files too.
        Manager::Ifupdown | Manager::Ifcfg => false,
    }
}
