//! Reads and changes the machine that the agent runs on, through netlink and sysfs.
//! Each kind of setting has a file that observes and applies it.

pub mod activity;
mod address;
pub mod card;
pub mod counters;
mod filter;
pub mod firewall;
mod foreign;
pub mod inventory;
pub mod libraries;
mod link;
pub mod lock;
pub mod machine;
pub mod managers;
mod neighbour;
mod netlink;
mod node_device;
mod notices;
pub mod program;
pub mod rates;
pub mod rdma;
pub mod route;
pub mod router;
mod rule;
pub mod sockets;
pub mod soft_roce;
pub mod software;
mod sysctl;
pub mod sysfs;
pub mod tags;
mod unread;

use std::collections::BTreeSet;
use std::io;

use crate::node::poll::Timeout;
use crate::plan::change::{Change, Found, Live};
use crate::plan::setting::{Item, Setting, Stage};
pub use foreign::Kept;
use link::Links;
pub use notices::Changes;

pub struct Host {
    links: Links,
    firmware: card::firmware::Queries,
}

impl Host {
    pub fn open() -> io::Result<Self> {
        Ok(Self {
            links: Links::read()?,
            firmware: Default::default(),
        })
    }

    /// Reads what the node holds in the given stages: the values in the slots of `settings`, and
    /// all objects on their ports and on `ports`.
    pub fn observe(
        &mut self,
        settings: &[Setting],
        ports: &[&str],
        stages: impl Fn(Stage) -> bool,
    ) -> io::Result<Live> {
        self.links = Links::read()?;
        let mut ports: BTreeSet<&str> = ports.iter().copied().collect();
        ports.extend(settings.iter().map(|setting| setting.port.as_str()));
        ports.retain(|port| self.links.get(port).is_ok());

        let mut found = Vec::new();
        for setting in settings {
            if setting.is_value() && stages(setting.stage()) {
                found.extend(self.find_value(setting)?);
            }
        }
        found.extend(self.find_objects(settings, &ports, stages)?);
        // Where a slot is filled twice, the kernel lists the entry that is in force first.
        Ok(found
            .into_iter()
            .rev()
            .map(|found| (found.setting.slot(), found))
            .collect())
    }

    fn find_objects(
        &self,
        settings: &[Setting],
        ports: &BTreeSet<&str>,
        stages: impl Fn(Stage) -> bool,
    ) -> io::Result<Vec<Found>> {
        let mut found = Vec::new();
        if stages(Stage::RdmaDevice) {
            found.extend(soft_roce::list()?);
        }
        if stages(Stage::NodeDevice) {
            for setting in in_stage(settings, Stage::NodeDevice) {
                found.extend(node_device::find(&self.links, &setting.port));
            }
        }
        if stages(Stage::Address) {
            found.extend(address::list(&self.links)?);
        }
        if stages(Stage::Neighbour) {
            found.extend(neighbour::list(&self.links)?);
        }
        if stages(Stage::Route) {
            found.extend(route::list(&self.links)?);
        }
        if stages(Stage::Rule) {
            found.extend(rule::list()?);
        }
        // Only on request, since it runs other programs.
        if stages(Stage::Firewall) && in_stage(settings, Stage::Firewall).next().is_some() {
            found.extend(firewall::list(ports)?);
        }
        if stages(Stage::Router) {
            for setting in in_stage(settings, Stage::Router) {
                found.extend(router::find(&setting.port)?);
            }
        }
        if stages(Stage::Ingress) || stages(Stage::Guard) || stages(Stage::Redirect) {
            found.extend(filter::list(&self.links, ports)?);
        }
        if stages(Stage::Tags) {
            found.extend(tags::list(ports)?);
        }
        Ok(found)
    }

    fn find_value(&mut self, like: &Setting) -> io::Result<Option<Found>> {
        let read = self
            .read_value(like)
            .map_err(|error| io::Error::other(format!("{}: {error}", like.slot())))?;
        let Some((item, pending)) = read else {
            return Ok(None);
        };
        Ok(Some(Found {
            pending,
            ..Found::new(Setting::new(&like.port, item), false)
        }))
    }

    /// The present value in the slot of `like`, and whether it is pending; `None` if there is no such thing.
    fn read_value(&mut self, like: &Setting) -> io::Result<Option<(Item, bool)>> {
        let item = match (&like.item, self.links.get(&like.port)) {
            (Item::Card(card), _) => {
                let read = activity::wait_for(|| {
                    card::read(&self.links, &mut self.firmware, &like.port, card)
                })?;
                return Ok(read.map(|(card, pending)| (Item::Card(card), pending)));
            }
            (_, Err(_)) => None,
            (Item::Sysctl(key, _), Ok(_)) => {
                Some(Item::Sysctl(*key, sysctl::read(&like.port, *key)?))
            }
            (Item::Lro(_), Ok(_)) => Some(Item::Lro(card::ethtool::has_lro(&like.port)?)),
            (attribute, Ok(device)) => link::read(device, attribute),
        };
        Ok(item.map(|item| (item, false)))
    }

    /// Why these changes cannot be made just now: they would take away a device that is in use, or someone's setting.
    pub fn obstacles(&self, changes: &[Change], pending: &[Setting]) -> io::Result<Vec<String>> {
        let mut reloaded = BTreeSet::new();
        for setting in changes.iter().map(Change::setting).chain(pending) {
            if card::needs_reload(setting)? {
                reloaded.insert(setting.port.as_str());
            }
        }

        let mut losing_rdma = reloaded.clone();
        for change in changes {
            if let Change::Remove { from } = change
                && from.item == Item::SoftRoce
            {
                losing_rdma.insert(&from.port);
            }
        }
        // A Soft-RoCE device that is pending is made anew.
        for setting in pending {
            if setting.item == Item::SoftRoce {
                losing_rdma.insert(&setting.port);
            }
        }

        let mut obstacles = Vec::new();
        let mut timeout = Timeout::after(soft_roce::TIME_TO_CLOSE);
        for rdma in losing_rdma.into_iter().filter_map(rdma::port_of) {
            // The holder of its tags is stopped first.
            let holder = tags::status(&rdma.netdev)?;
            let own_contexts = u64::from(holder.is_some_and(|holder| holder.refusal.is_none()));
            if let Err(in_use) = soft_roce::await_idle(&rdma.device, own_contexts, &mut timeout) {
                obstacles.push(in_use.to_string());
            }
        }
        obstacles.extend(node_device::obstacle(&self.links, changes)?);
        obstacles.extend(foreign::hazards::of(&self.links, changes, &reloaded)?);
        Ok(obstacles)
    }

    pub fn forget_learnt_neighbours(&self, ports: &[&str]) -> io::Result<()> {
        neighbour::forget_learnt(&self.links, ports)
    }

    /// What is not hopring's on these ports.
    pub fn foreign_on(&mut self, ports: &[&str]) -> io::Result<Kept> {
        self.links = Links::read()?;
        Kept::read(&self.links, ports)
    }

    /// Puts back whatever has gone of `kept`, and names what could not be.
    pub fn put_back(&mut self, kept: &mut Kept) -> io::Result<Vec<String>> {
        kept.restore(&mut self.links)
    }

    /// Reloads the drivers of the ports on which these devlink parameters are pending.
    pub fn reload(&mut self, pending: &[Setting]) -> io::Result<()> {
        for setting in pending {
            tags::stop(&setting.port)?;
        }
        activity::wait_for(|| card::activate(&mut self.links, pending))
    }

    /// Only values, routes, the node's device and its routing daemon can be altered in place.
    pub fn apply(&mut self, change: &Change) -> io::Result<()> {
        activity::step();
        match change {
            Change::Alter {
                to:
                    Setting {
                        port,
                        item: Item::Route(route),
                    },
                ..
            } => route::alter(self.links.get(port)?.index, route),
            Change::Add { to } | Change::Alter { to, .. } => self.put(to),
            Change::Remove { from } => self.remove(from),
        }
    }

    pub fn revive_router(&self, device: &str) -> io::Result<()> {
        router::revive(&self.links, device)
    }

    fn put(&mut self, setting: &Setting) -> io::Result<()> {
        let port = &setting.port;
        if let Item::NodeDevice { up } = setting.item {
            return node_device::put(&mut self.links, port, up);
        }
        if let Item::Router(router) = &setting.item {
            return router::put(&self.links, port, router);
        }
        // Only a firmware setting names no netdev.
        let index = if setting.stage() == Stage::Firmware {
            0
        } else {
            self.links.get(port)?.index
        };
        match &setting.item {
            Item::Card(card) => activity::wait_for(|| card::write(&mut self.firmware, port, card)),
            Item::Lro(on) => card::ethtool::set_lro(port, *on),
            Item::Sysctl(key, value) => sysctl::write(port, *key, *value),
            Item::SoftRoce => soft_roce::add(port),
            Item::Address {
                address,
                prefix_route,
            } => address::add(index, *address, *prefix_route),
            Item::Neighbour { address, mac } => neighbour::add(index, *address, *mac),
            Item::Route(route) => route::add(index, route),
            Item::Rule { from, table } => rule::add(*from, *table),
            Item::Opening(kind, traffic) => firewall::open(kind, port, traffic),
            Item::Ingress => filter::add_qdisc(index),
            Item::Filter(filter) => filter::add(&self.links, index, filter),
            Item::Tags(tags) => tags::start(index, tags),
            attribute => {
                // A port that goes down loses its IPv6 addresses and its neighbours. A new MTU alters IPv6 routes.
                let mut kept = Kept::read(&self.links, &[port])?;
                let ipv6_mtu = sysctl::Saved::ipv6_mtu_of(self.links.get(port)?);
                link::write(index, attribute)?;
                let restored = kept.restore(&mut self.links);
                let mtu_restored = ipv6_mtu.restore();
                restored.and(mtu_restored)
            }
        }
    }

    fn remove(&mut self, setting: &Setting) -> io::Result<()> {
        // A firewall's rule outlives its port.
        if let Item::Opening(kind, traffic) = &setting.item {
            return firewall::close(kind, &setting.port, traffic);
        }
        if let Item::Router(_) = setting.item {
            return router::remove(&setting.port);
        }
        let index = self.links.get(&setting.port)?.index;
        match &setting.item {
            Item::SoftRoce => {
                tags::stop(&setting.port)?;
                soft_roce::remove(&setting.port)
            }
            Item::Tags(_) => tags::stop(&setting.port),
            Item::NodeDevice { .. } => node_device::remove(index),
            Item::Address { address, .. } => {
                // A port that loses its last address loses its routes and neighbours with it.
                let mut kept = Kept::read(&self.links, &[&setting.port])?.without_address(*address);
                address::remove(index, *address)?;
                kept.restore(&mut self.links).map(drop)
            }
            Item::Neighbour { address, .. } => neighbour::remove(index, *address),
            Item::Route(route) => route::remove(index, route),
            Item::Rule { from, table } => rule::remove(*from, *table),
            Item::Ingress => filter::remove_qdisc(index),
            Item::Filter(filter) => filter::remove(index, filter),
            _ => Err(io::Error::other("a value is replaced, not removed")),
        }
    }
}

fn in_stage(settings: &[Setting], stage: Stage) -> impl Iterator<Item = &Setting> {
    settings
        .iter()
        .filter(move |setting| setting.stage() == stage)
}
