//! Software that a node is asked about, and its answer.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Software {
    /// A shared library, by the name that it is loaded under.
    Library(String),
    /// libibverbs' provider of this name or, with none, any provider.
    Provider(Option<String>),
    /// Any one of these programs.
    Program(Vec<String>),
    /// A module of the running kernel.
    Module(String),
}

/// Which of the software that it was asked about a node does not have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Absent {
    pub software: Vec<Software>,
    /// os-release's `ID`, then the words of its `ID_LIKE`.
    pub distribution: Vec<String>,
}

impl Software {
    pub fn library(name: &str) -> Self {
        Self::Library(name.into())
    }

    pub fn program(names: &[&str]) -> Self {
        Self::Program(names.iter().map(ToString::to_string).collect())
    }
}

impl fmt::Display for Software {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Library(name) => f.write_str(name),
            Self::Provider(Some(name)) => write!(f, "libibverbs' {name} provider"),
            Self::Provider(None) => f.write_str("libibverbs' providers"),
            Self::Program(names) => f.write_str(&names.join(" or ")),
            Self::Module(name) => write!(f, "the kernel module {name}"),
        }
    }
}
