//! How a file is applied.

#[derive(Clone, Copy)]
pub struct Options {
    /// The nodes restore the fabric at boot.
    pub persist: bool,
    /// The ports are taken out of other managers' files.
    pub take_over: bool,
    /// Nodes whose firmware needs it are rebooted.
    pub reboot: bool,
    /// The ports are given time to come up after a change, as probes are to follow.
    pub wait_for_links: bool,
}

/// What a plain `hopring apply` does.
impl Default for Options {
    fn default() -> Self {
        Self {
            persist: true,
            take_over: false,
            reboot: false,
            wait_for_links: true,
        }
    }
}
