//! A learning Ethernet switch.

use std::collections::HashMap;

use crate::fabric::Mac;

/// IEEE 802.1D: a bridge never forwards to 01:80:c2:00:00:00 through :0f.
pub fn is_link_local(mac: Mac) -> bool {
    matches!(mac.0, [0x01, 0x80, 0xc2, 0, 0, 0..=0x0f])
}

/// A frame's destination and source, unless it is too short to have both.
fn addresses(frame: &[u8]) -> Option<(Mac, Mac)> {
    let destination = Mac::from_bytes(frame.get(..6)?)?;
    let source = Mac::from_bytes(frame.get(6..12)?)?;
    Some((destination, source))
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
        let Some((destination, source)) = addresses(frame) else {
            return Vec::new();
        };
        let is_group = source.0[0] & 1 == 1;
        if !is_group {
            self.learned.insert(source, entry);
        }
        if is_link_local(destination) {
            return Vec::new();
        }
        let known = self.learned.get(&destination);
        ports
            .filter(|port| *port != entry && known.is_none_or(|known| known == port))
            .collect()
    }
}
