//! A learning Ethernet switch.

use std::collections::HashMap;

use crate::fabric::Mac;

/// IEEE 802.1D: a bridge never forwards to 01:80:c2:00:00:00 through :0f.
pub fn is_link_local(mac: Mac) -> bool {
    matches!(mac.0, [0x01, 0x80, 0xc2, 0, 0, 0..=0x0f])
}

#[derive(Default)]
pub struct Switch {
    learned: HashMap<Mac, usize>,
}

impl Switch {
    /// Those of its `ports` by which a frame that came in at `entry` leaves.
    pub fn forward(
        &mut self,
        entry: usize,
        ports: impl Iterator<Item = usize>,
        frame: &[u8],
    ) -> Vec<usize> {
        let mac = |at: usize| Mac::from_bytes(frame.get(at..at + 6)?);
        let (Some(destination), Some(source)) = (mac(0), mac(6)) else {
            return Vec::new();
        };
        let is_group = source.0[0] & 1 == 1;
        if !is_group {
            self.learned.insert(source, entry);
        }
        let known = self.learned.get(&destination);
        let wanted = |port: &usize| *port != entry && known.is_none_or(|known| known == port);
        if is_link_local(destination) {
            Vec::new()
        } else {
            ports.filter(wanted).collect()
        }
    }
}
