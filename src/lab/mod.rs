//! A virtual cluster: one QEMU guest per node, cabled through a patch panel.
//!
//! A background process, the supervisor, owns the guests, the panel and the lab's files.
//! The commands here ask it for things over a unix socket.

mod access;
mod commands;
mod control;
mod dir;
mod driver;
mod guest;
mod image;
mod initramfs;
mod lifetime;
mod panel;
mod start;
mod supervisor;
mod tool;
mod wire;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::fabric::topology::{Layout, Transit};

pub use commands::{cable, counters, down, exec, model, power, reboot, recable};
pub use panel::{CableCount, Change, Guest, Jack, Unknowns};
pub use start::up;
pub use supervisor::supervise;

const MAX_NODES: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Options {
    pub nodes: usize,
    pub layout: Layout,
    /// `None` means `tc`, or no transit on a switch.
    pub transit: Option<Transit>,
    pub kvm: bool,
    /// The lab ends, and removes its files, when this process does.
    pub owner: Option<u32>,
}

impl Default for Options {
    fn default() -> Self {
        Self { nodes: 4, layout: Layout::Ring, transit: None, kvm: false, owner: None }
    }
}

/// A layout, and the transit that the topology file names.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Cabling {
    layout: Layout,
    transit: Option<Transit>,
}

impl Cabling {
    fn new(layout: Layout, transit: Option<Transit>) -> Result<Self> {
        match (layout, transit) {
            (Layout::Switch, None) => Ok(Self { layout, transit }),
            (Layout::Switch, Some(_)) => Err(Error::bad_input("a switch has no transit. Leave out --transit.")),
            _ => Ok(Self { layout, transit: transit.or(Some(Transit::Tc)) }),
        }
    }
}
