//! A machine's cards, GPUs and PCIe tree, and the processor settings that cost latency.
//! Whatever could not be read is `None`.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fabric::RoceVersion;
use crate::plan::port_id::pci_slot;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    /// The maker and product, as the firmware names them.
    pub product: Option<String>,
    /// There are signs of a hypervisor, so PCIe links may be invented.
    pub virtualised: bool,
    pub cpu: Cpu,
    /// Whether a peer-memory module such as nvidia-peermem is loaded.
    pub peermem: Option<bool>,
    /// Whether NVIDIA's loaded driver is the open one, which has dma-buf.
    pub nvidia_open: Option<bool>,
    /// Network functions, with or without RDMA, by address.
    pub cards: Vec<Card>,
    pub gpus: Vec<Gpu>,
    /// The bridges above a card or a GPU.
    pub bridges: Vec<Bridge>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cpu {
    pub sockets: Option<usize>,
    pub numa_nodes: Option<usize>,
    /// Every frequency governor in use.
    pub governors: Vec<String>,
    pub frequency_driver: Option<String>,
    /// The enabled idle state that is slowest to wake from.
    pub deepest_idle: Option<IdleState>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct IdleState {
    pub name: String,
    pub exit_us: u32,
}

/// One PCI function and its place in the tree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Function {
    /// As sysfs spells it: `0000:3b:00.1`.
    pub address: String,
    /// The vendor and device, as `15b3:1017`.
    pub id: Option<String>,
    pub model: Option<String>,
    pub driver: Option<String>,
    /// The host bridge, as `pci0000:3a`.
    pub root: Option<String>,
    /// The addresses of the bridges above it, root port first.
    pub upstream: Vec<String>,
    pub numa_node: Option<u32>,
    pub link: PcieLink,
    pub iommu: Option<Iommu>,
}

/// Speeds are per lane, in megatransfers a second: 8000 is PCIe 3.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PcieLink {
    pub speed_mts: Option<u32>,
    pub width: Option<u8>,
    pub max_speed_mts: Option<u32>,
    pub max_width: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Iommu {
    Off,
    Passthrough,
    Translating,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Card {
    pub pci: Function,
    /// Empty for plain Ethernet, and for a card whose RDMA driver is not loaded.
    pub rdma_devices: Vec<String>,
    /// Its RDMA devices are Soft-RoCE.
    pub soft: bool,
    pub firmware: Option<String>,
    /// The versions in its GID tables; empty on InfiniBand.
    pub roce_versions: Option<Vec<RoceVersion>>,
    pub netdevs: Vec<Netdev>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Netdev {
    pub name: String,
    pub speed_mbps: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gpu {
    pub pci: Function,
    /// Whether it is one of NVIDIA's consumer cards.
    pub geforce: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bridge {
    pub address: String,
    pub link: PcieLink,
    /// Whether access control services send peer traffic up to the CPU. Only root can read it.
    pub acs_redirect: Option<bool>,
}

impl Machine {
    pub fn card(&self, address: &str) -> Option<&Card> {
        self.cards.iter().find(|card| card.pci.address == address)
    }

    pub fn bridge(&self, address: &str) -> Option<&Bridge> {
        self.bridges.iter().find(|bridge| bridge.address == address)
    }

    /// The cards that have an RDMA device.
    pub fn nics(&self) -> impl Iterator<Item = &Card> {
        self.cards
            .iter()
            .filter(|card| !card.rdma_devices.is_empty())
    }

    /// Other makers sell the same design under their own names, so its GB10 chip counts too.
    pub fn is_dgx_spark(&self) -> bool {
        self.product
            .as_ref()
            .is_some_and(|name| name.replace('_', " ").contains("DGX Spark"))
            || self
                .gpus
                .iter()
                .any(|gpu| gpu.pci.id.as_deref() == Some("10de:2e12"))
    }
}

impl Function {
    pub fn vendor(&self) -> Option<&str> {
        Some(self.id.as_ref()?.split_once(':')?.0)
    }

    pub fn slot(&self) -> &str {
        pci_slot(&self.address)
    }
}

impl Card {
    pub fn has_hardware_rdma(&self) -> bool {
        !self.soft && !self.rdma_devices.is_empty()
    }
}

impl PcieLink {
    /// The link as it would be at its best.
    pub fn at_maximum(self) -> Self {
        Self {
            speed_mts: self.max_speed_mts,
            width: self.max_width,
            ..self
        }
    }

    /// Whether it is known to be slower or narrower than it can be.
    pub fn is_below_maximum(self) -> bool {
        self.speed_mts
            .zip(self.max_speed_mts)
            .is_some_and(|(now, most)| now < most)
            || self
                .width
                .zip(self.max_width)
                .is_some_and(|(now, most)| now < most)
    }

    /// Megabits a second each way, after line coding and before packet headers.
    pub fn capacity_mbps(self) -> Option<u64> {
        let raw = u64::from(self.speed_mts?) * u64::from(self.width?);
        Some(match self.speed_mts? {
            ..=5_000 => raw * 8 / 10,
            5_001..=32_000 => raw * 128 / 130,
            _ => raw * 242 / 256,
        })
    }
}

/// The present speed and width, as `8 GT/s x16`.
impl fmt::Display for PcieLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (
            self.speed_mts.map(|speed| f64::from(speed) / 1000.0),
            self.width,
        ) {
            (Some(speed), Some(width)) => write!(f, "{speed} GT/s x{width}"),
            (Some(speed), None) => write!(f, "{speed} GT/s, width unknown"),
            (None, Some(width)) => write!(f, "x{width}, speed unknown"),
            (None, None) => f.write_str("unknown"),
        }
    }
}
