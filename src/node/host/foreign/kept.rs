//! Puts back other people's addresses, routes and neighbours where the kernel drops or alters them as a side effect
//! of one of hopring's changes.

use std::io;

use ipnet::{IpNet, Ipv4Net};

use super::object::{self, Kind, Object};
use crate::node::host::link::Links;

/// What is not hopring's on some ports, and on the devices that are stacked on them.
pub struct Kept {
    /// The devices' indexes then, and their names.
    devices: Vec<(u32, String)>,
    /// With the rivals of their routes, in the kernel's order.
    objects: Vec<Object>,
}

impl Kept {
    pub fn read(links: &Links, ports: &[&str]) -> io::Result<Self> {
        let devices = ports
            .iter()
            .filter_map(|port| links.get(port).ok())
            .flat_map(|port| links.with_stacked(port));
        let devices = devices
            .map(|device| (device.index, device.name.clone()))
            .collect();
        let mut kept = Self {
            devices,
            objects: object::dump(links)?,
        };
        let ours = Vec::from_iter(
            kept.objects
                .iter()
                .filter(|object| kept.is_on_a_device(object))
                .cloned(),
        );
        kept.objects
            .retain(|object| ours.iter().any(|ours| ours.is_rival_of(object)));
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
            for (at, kept) in self.objects.iter().enumerate() {
                let present = now.iter().find(|other| kept.is(other));
                // To stay behind a rival that is put back, a route has to be added after it.
                let is_overtaken =
                    |earlier: &usize| *earlier < at && self.objects[*earlier].is_rival_of(kept);
                if harmed.contains(&at)
                    || (present.is_some() && !kept.is_v6() && harmed.iter().any(is_overtaken))
                {
                    let made = present
                        .map_or(Ok(()), Object::remove)
                        .and_then(|()| kept.add());
                    made.unwrap_or_else(|error| {
                        tracing::info!("putting back {}: {error}", kept.name(links))
                    });
                }
            }
        }
        Ok(self
            .harmed(&object::dump(links)?, links)
            .into_iter()
            .map(|at| self.objects[at].name(links))
            .collect())
    }

    /// A daemon sees to its own routes.
    fn harmed(&self, now: &[Object], links: &Links) -> Vec<usize> {
        let is_sound = |kept: &Object| {
            now.iter()
                .any(|other| kept.is(other) && kept.is_unharmed_in(other, links))
        };
        let is_harmed =
            |kept: &Object| self.is_on_a_device(kept) && !kept.is_a_daemons() && !is_sound(kept);
        (0..self.objects.len())
            .filter(|at| is_harmed(&self.objects[*at]))
            .collect()
    }

    /// A reload gives a port a new index.
    fn follow(&mut self, links: &Links) {
        let before = self.devices.clone();
        let new_index = |old: u32| {
            let name = before
                .iter()
                .find(|(index, _)| *index == old)
                .map(|(_, name)| name);
            name.and_then(|name| links.get(name).ok())
                .map_or(old, |device| device.index)
        };
        self.objects
            .iter_mut()
            .for_each(|object| object.renumber(new_index));
        self.devices
            .iter_mut()
            .for_each(|(index, _)| *index = new_index(*index));
    }
}
