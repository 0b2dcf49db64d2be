//! The lab to be built, from a preset or from a topology file.

use serde::{Deserialize, Serialize};

use super::hardware::{End, Hardware, MAX_GUESTS};
use super::preset::{self, Preset};
use crate::error::{Error, Result};
use crate::fabric::topology::{Layout, Transit};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blueprint {
    pub hardware: Hardware,
    pub cables: Vec<[End; 2]>,
    /// The text of the lab's `topology.yaml`.
    pub topology_file: String,
    pub is_preset: bool,
}

impl Blueprint {
    pub fn preset(nodes: usize, layout: Layout, transit: Option<Transit>) -> Result<Self> {
        if !(2..=MAX_GUESTS).contains(&nodes) {
            return Err(Error::bad_input(format!(
                "a lab has 2 to {MAX_GUESTS} nodes, not {nodes}. Change --nodes."
            )));
        }
        let preset = Preset::new(layout, transit)?;
        Ok(Self {
            hardware: preset::hardware(nodes),
            cables: preset.cables(nodes),
            topology_file: preset.topology_file(nodes),
            is_preset: true,
        })
    }
}
