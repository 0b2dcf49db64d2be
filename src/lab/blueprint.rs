//! The lab to be built, from a preset or from a topology file.

use serde::{Deserialize, Serialize};

use super::card::Card;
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
    pub transit: Option<Transit>,
    pub is_preset: bool,
}

impl Blueprint {
    pub fn preset(
        nodes: usize,
        layout: Layout,
        transit: Option<Transit>,
        card: Option<Card>,
    ) -> Result<Self> {
        if !(2..=MAX_GUESTS).contains(&nodes) {
            return Err(Error::bad_input(format!(
                "a lab has 2 to {MAX_GUESTS} nodes, not {nodes}. Change --nodes."
            )));
        }
        let preset = Preset::new(layout, transit, card)?;
        let mut hardware = preset::hardware(nodes, preset.card);
        hardware.named_card = card;
        Ok(Self {
            hardware,
            cables: preset.cables(nodes),
            topology_file: preset.topology_file(nodes),
            transit: preset.transit,
            is_preset: true,
        })
    }

    /// Has the cards come with host chaining on in their firmware.
    pub fn start_chained(&mut self) -> Result<()> {
        if self.hardware.card() == Card::Connectx3 {
            return Err(Error::bad_input(
                "a connectx3 has no host chaining. Leave out --chained.",
            ));
        }
        for node in &mut self.hardware.nodes {
            node.starts_chained = true;
        }
        Ok(())
    }

    pub fn add_spare_addresses(&mut self) {
        for node in &mut self.hardware.nodes {
            node.has_spare_addresses = true;
        }
    }

    /// Whether applying the lab's file changes firmware.
    pub fn needs_reboot(&self) -> bool {
        self.transit == Some(Transit::Firmware) && !self.hardware.nodes[0].starts_chained
    }
}
