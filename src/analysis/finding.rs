//! One thing that is wrong or worth knowing: where, why, and what to do.

use serde::{Deserialize, Serialize};

use crate::fabric::topology::Topology;
use crate::fabric::{PortRef, Rail, Side};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// Stable, with an entry in docs/troubleshooting.md. Text, so that newer records still open.
    pub code: String,
    pub severity: Severity,
    pub node: Option<String>,
    pub side: Option<Side>,
    pub rail: Option<Rail>,
    pub peer: Option<String>,
    pub cause: String,
    pub fix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Info,
}

impl Finding {
    pub fn new(severity: Severity, code: &str, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        let (cause, fix) = (cause.into(), fix.into());
        Self { code: code.into(), severity, node: None, side: None, rail: None, peer: None, cause, fix }
    }

    pub fn error(code: &str, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Error, code, cause, fix)
    }

    pub fn warning(code: &str, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Warning, code, cause, fix)
    }

    pub fn info(code: &str, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Info, code, cause, fix)
    }

    pub fn on(self, node: &str) -> Self {
        Self { node: Some(node.into()), ..self }
    }

    pub fn at(self, topology: &Topology, place: PortRef) -> Self {
        Self { side: Some(place.side), rail: Some(place.rail), ..self.on(&topology.nodes[place.node].name) }
    }

    /// At `place`, with the node that the file puts at its cable's other end as the peer.
    pub fn at_cable(self, topology: &Topology, place: PortRef) -> Self {
        let peer = topology.peer(place).map(|peer| topology.nodes[peer.node].name.clone());
        Self { peer, ..self.at(topology, place) }
    }
}

/// On one line, for an error message.
impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let side = self.side.map(|side| format!(" {side}")).unwrap_or_default();
        let place = self.node.as_ref().map(|node| format!("{node}{side}: ")).unwrap_or_default();
        f.write_str(format!("{place}{} {}", self.cause, self.fix).trim_end())
    }
}
