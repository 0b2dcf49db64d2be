//! One thing that is wrong or worth knowing: where, why, and what to do.

use serde::{Deserialize, Serialize};

pub use super::code::Code;
use crate::fabric::{PortRef, Rail, Topology};

/// How the fix of a mere notice begins.
pub const NOTHING_TO_DO: &str = "Nothing to do.";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub node: Option<String>,
    /// The port's name.
    pub side: Option<String>,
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
    pub fn new(
        severity: Severity,
        code: Code,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            code,
            severity,
            node: None,
            side: None,
            rail: None,
            peer: None,
            cause: cause.into(),
            fix: fix.into(),
        }
    }

    pub fn error(code: Code, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Error, code, cause, fix)
    }

    pub fn warning(code: Code, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Warning, code, cause, fix)
    }

    pub fn info(code: Code, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Info, code, cause, fix)
    }

    /// It asks nothing of the user, so it is shown only under `--full`.
    pub fn is_notice(&self) -> bool {
        self.severity == Severity::Info && self.fix.starts_with(NOTHING_TO_DO)
    }

    pub fn is_regression(&self) -> bool {
        self.code.is_regression() && self.severity != Severity::Info
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn on(self, node: &str) -> Self {
        Self {
            node: Some(node.into()),
            ..self
        }
    }

    pub fn at(self, topology: &Topology, at: PortRef) -> Self {
        let port = topology.port(at);
        Self {
            side: Some(port.name.clone()),
            rail: Some(port.rail),
            ..self.on(topology.node_name(at))
        }
    }

    /// At `port`, with the node that the file puts at its cable's other end as the peer.
    pub fn at_cable(self, topology: &Topology, port: PortRef) -> Self {
        let peer = topology
            .fabric
            .peer(port)
            .map(|peer| topology.node_name(peer).to_owned());
        Self {
            peer,
            ..self.at(topology, port)
        }
    }
}

/// On one line, for an error message.
impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let place = match (&self.node, &self.side) {
            (Some(node), Some(side)) => format!("{node} {side}: "),
            (Some(node), None) => format!("{node}: "),
            (None, _) => String::new(),
        };
        f.write_str(format!("{place}{} {}", self.cause, self.fix).trim_end())
    }
}
