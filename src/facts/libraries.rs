//! The libraries through which a job reaches RDMA, as far as they are found on a node.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Libraries {
    pub ucx: Verbs,
    /// What libfabric's verbs provider has.
    pub libfabric: Verbs,
    pub nccl: Option<Nccl>,
}

/// The RDMA devices that a library can use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verbs {
    #[default]
    Unknown,
    NotInstalled,
    /// The library is there, without its module for verbs.
    NoModule,
    Devices(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nccl {
    pub version: NcclVersion,
    /// The file or folder that it was found in.
    pub path: String,
    /// The Python package that brings it, if one does.
    pub wheel: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NcclVersion(pub u32, pub u32, pub u32);

impl Libraries {
    pub fn is_blank(&self) -> bool {
        *self == Self::default()
    }
}

impl Verbs {
    /// Whether the library is known to be without this device.
    pub fn lacks(&self, device: &str) -> bool {
        match self {
            Self::Unknown => false,
            Self::NotInstalled | Self::NoModule => true,
            Self::Devices(devices) => !devices.iter().any(|found| found == device),
        }
    }
}

impl NcclVersion {
    /// The first that chooses a device by its subnet.
    pub const BY_SUBNET: Self = Self(2, 30, 7);

    /// Reads the three numbers with which `text` begins.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(|c: char| !c.is_ascii_digit());
        let major = numbers.next()?.parse().ok()?;
        let minor = numbers.next()?.parse().ok()?;
        let patch = numbers.next()?.parse().ok()?;
        Some(Self(major, minor, patch))
    }
}

impl fmt::Display for NcclVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}
