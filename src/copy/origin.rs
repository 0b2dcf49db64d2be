//! Where the files of a copy are.

use std::ffi::{OsStr, OsString};
use std::net::UdpSocket;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::machine::Machine;
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::fabric::{NodeId, Topology};
use crate::node::protocol::copy::Identify;

pub struct Origin {
    /// `None` is the controller, where the path is absolute.
    pub node: Option<NodeId>,
    pub path: OsString,
    /// The last part of the path as it was typed, which for a link is not that of `path`.
    pub name: Option<OsString>,
}

impl Origin {
    /// Reads `NODE:PATH`, or a path here.
    pub fn parse(topology: &Topology, text: &OsStr) -> Result<Self> {
        let mut parts = text.as_bytes().splitn(2, |byte| *byte == b':');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
        let Some(path) = parts.next().map(OsStr::from_bytes) else {
            return Self::here(text.as_ref());
        };
        let Some(node) = topology.position(&name) else {
            return Self::here(text.as_ref()).map_err(|mut error| {
                error.message += &format!(" The file has no node {name:?} either.");
                error
            });
        };
        if path.is_empty() {
            return Err(Error::bad_input(format!(
                "{name}: names no path. Write {name}:PATH."
            )));
        }
        Ok(Self {
            node: Some(node),
            name: name_in(path.as_ref()),
            path: path.into(),
        })
    }

    pub fn here(path: &Path) -> Result<Self> {
        match path.canonicalize() {
            Ok(real) => Ok(Self {
                node: None,
                name: name_in(path),
                path: real.into(),
            }),
            Err(cause) => Err(Error::bad_input(format!("{}: {cause}.", path.display()))),
        }
    }

    /// A controller that is itself one of the nodes need not send its files through ssh.
    pub async fn on_this_node(mut self, cluster: &Cluster) -> Self {
        let own = cluster
            .nodes()
            .find(|node| UdpSocket::bind((cluster.topology.nodes[*node].address, 0)).is_ok());
        if self.node.is_none()
            && let Some(node) = own
            && let Ok(remote) = cluster.remote(node)
            && let Ok(here) = std::fs::metadata(&self.path)
            && let Ok(there) = Machine::Node(remote).ask(Identify(self.path.clone())).await
            && there == Some([here.dev(), here.ino()])
        {
            self.node = own;
        }
        self
    }
}

/// `None` for `.`, `..` and `~`.
pub fn name_in(path: &Path) -> Option<OsString> {
    if path == Path::new("~") {
        return None;
    }
    path.file_name().map(OsStr::to_owned)
}
