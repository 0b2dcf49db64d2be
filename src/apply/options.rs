//! How a file is applied.

#[derive(Clone, Copy)]
pub struct Options {
    /// The nodes restore the fabric at boot.
    pub persist: bool,
    /// The ports are taken out of other managers' files.
    pub take_over: bool,
    /// Nodes whose firmware needs it are rebooted.
    pub reboot: bool,
    /// A validation is to follow. So the ports are given time to come up, and what is sure to fail it is refused first.
    pub is_validated: bool,
}

/// What a plain `hopring apply` does.
impl Default for Options {
    fn default() -> Self {
        Self {
            persist: true,
            take_over: false,
            reboot: false,
            is_validated: true,
        }
    }
}
