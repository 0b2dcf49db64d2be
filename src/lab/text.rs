//! What the lab's commands print.

use std::path::Path;

use super::blueprint::Blueprint;
use super::dir::SSH_CONFIG;
use super::panel::CableCount;
use crate::text::typed;

/// The least width of the column of cables.
const NAME_WIDTH: usize = 20;

/// What to do with a lab that has come up, and whose topology file is at `topology`.
pub fn is_up(blueprint: &Blueprint, topology: &Path) -> String {
    let names = blueprint.hardware.names();
    let listed = if blueprint.is_preset {
        format!("n1 to n{}", names.len())
    } else {
        names.join(", ")
    };
    let reboot = if blueprint.needs_reboot() {
        " --reboot"
    } else {
        ""
    };
    format!(
        "{listed} are up, with nothing configured. Write a file with hopring discover {} --ssh-config {}\n\
         or run hopring apply {}{reboot}\n",
        names.join(" "),
        typed(&topology.with_file_name(SSH_CONFIG)),
        typed(topology)
    )
}

/// A table of the frames that each cable has carried and lost.
pub fn counters(cables: &[CableCount]) -> String {
    let names: Vec<String> = cables.iter().map(|cable| cable.ends.join(" - ")).collect();
    let width = names.iter().map(String::len).fold(NAME_WIDTH, usize::max);
    let mut table = format!("{:<width$}{:>10}{:>10}\n", "cable", "frames", "lost");
    for (name, cable) in names.iter().zip(cables) {
        table += &format!("{name:<width$}{:>10}{:>10}\n", cable.frames, cable.lost);
    }
    table
}
