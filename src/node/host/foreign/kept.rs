//! Puts back other people's addresses, routes and neighbours where the kernel drops or alters them as a side effect
//! of one of hopring's changes.

use std::collections::HashMap;
use std::io;

use ipnet::{IpNet, Ipv4Net};

use super::object::{self, Kind, Object};
use crate::node::host::link::Links;

/// What is not hopring's on some ports, and on the devices that are stacked on them.
pub struct Kept {
    /// The devices' indexes then, and their names.
    devices: Vec<(u32, String)>,
    /// The objects on those devices, and the rivals of their routes, in the kernel's order.
    objects: Vec<Object>,
}

impl Kept {
    pub fn read(links: &Links, ports: &[&str]) -> io::Result<Self> {
        let mut devices = Vec::new();
        for port in ports.iter().filter_map(|port| links.get(port).ok()) {
            for device in links.with_stacked(port) {
                devices.push((device.index, device.name.clone()));
            }
        }
        let mut kept = Self {
            devices,
            objects: object::dump(links)?,
        };
        let on_devices: Vec<Object> = kept.objects().cloned().collect();
        kept.objects
            .retain(|object| on_devices.iter().any(|own| own.is_rival_of(object)));
        Ok(kept)
    }

    fn is_on_a_device(&self, object: &Object) -> bool {
        object
            .hops
            .iter()
            .any(|hop| self.devices.iter().any(|(index, _)| *index == hop.index))
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects
            .iter()
            .filter(|object| self.is_on_a_device(object))
    }

    /// Leaves out an address that is being removed on purpose.
    pub fn without_address(mut self, removed: Ipv4Net) -> Self {
        self.objects.retain(|kept| {
            kept.kind != Kind::Address || kept.network() != Some(IpNet::V4(removed))
        });
        self
    }

    /// Makes again whatever has gone or been harmed, reads it back, and names what could not be.
    pub fn restore(&mut self, links: &mut Links) -> io::Result<Vec<String>> {
        *links = Links::read()?;
        self.follow(links);
        // A route through a gateway may need another route first, and then fails in the first round.
        for _ in 0..3 {
            let now = if self.objects.is_empty() {
                Vec::new()
            } else {
                object::dump(links)?
            };
            let harmed = self.harmed(&now, links);
            if harmed.is_empty() {
                return Ok(Vec::new());
            }
            self.make_again(&harmed, &now, links);
        }
        let lost = self.harmed(&object::dump(links)?, links);
        Ok(lost
            .into_iter()
            .map(|at| self.objects[at].name(links))
            .collect())
    }

    /// A failure is only logged here, since reading back shows it.
    fn make_again(&self, harmed: &[usize], now: &[Object], links: &Links) {
        for (at, kept) in self.objects.iter().enumerate() {
            let present = now.iter().find(|other| kept.is(other));
            // To stay behind a rival that is put back, a route has to be added after it.
            let is_overtaken = present.is_some()
                && !kept.is_v6()
                && harmed
                    .iter()
                    .any(|earlier| *earlier < at && self.objects[*earlier].is_rival_of(kept));
            if !harmed.contains(&at) && !is_overtaken {
                continue;
            }
            if let Err(error) = replace(present, kept) {
                tracing::info!("putting back {}: {error}", kept.name(links));
            }
        }
    }

    /// The positions of the objects that have gone or been altered. A daemon sees to its own routes.
    fn harmed(&self, now: &[Object], links: &Links) -> Vec<usize> {
        let mut harmed = Vec::new();
        for (at, kept) in self.objects.iter().enumerate() {
            if !self.is_on_a_device(kept) || kept.is_a_daemons() {
                continue;
            }
            let is_sound = now
                .iter()
                .any(|other| kept.is(other) && kept.is_unharmed_in(other, links));
            if !is_sound {
                harmed.push(at);
            }
        }
        harmed
    }

    /// A reload gives a port a new index.
    fn follow(&mut self, links: &Links) {
        let mut moves = HashMap::new();
        for (index, name) in &mut self.devices {
            if let Ok(device) = links.get(name) {
                moves.insert(*index, device.index);
                *index = device.index;
            }
        }
        for object in &mut self.objects {
            object.renumber(&moves);
        }
    }
}

fn replace(present: Option<&Object>, kept: &Object) -> io::Result<()> {
    if let Some(present) = present {
        present.remove()?;
    }
    kept.add()
}
