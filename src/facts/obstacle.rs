//! What a network manager's files have on a port, beyond the port's own settings.

use std::path::Path;

use serde::{Deserialize, Serialize};

/// A claim on a port that `--take-over` cannot undo, so that its owner has to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Obstacle {
    /// A sentence without its full stop, which names the file and what in it is in the way.
    pub cause: String,
    /// The next boot or reload puts the port into a bridge, a bond or the like, whatever hopring has set.
    pub takes_the_port: bool,
    /// It would do that, but for the files by which hopring keeps managers off a fabric that persists.
    #[serde(default)]
    pub is_held_off: bool,
}

impl Obstacle {
    /// `what` continues a sentence that begins with the file's name.
    pub fn new(file: &Path, what: &str) -> Self {
        Self {
            cause: format!("{} {what}", file.display()),
            takes_the_port: false,
            is_held_off: false,
        }
    }
}
