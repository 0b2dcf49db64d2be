//! Reads and changes the machine that the agent runs on, through netlink and sysfs.
//! Each kind of setting has a file that observes and applies it.

mod address;
pub mod card;
mod filter;
pub mod firewall;
mod foreign;
pub mod inventory;
mod link;
pub mod lock;
pub mod machine;
mod managers;
mod neighbour;
mod netlink;
pub mod program;
pub mod rdma;
pub mod route;
mod rule;
mod soft_roce;
mod sysctl;
mod sysfs;

use std::collections::{BTreeSet, HashMap};
use std::io;

use crate::plan::change::{Change, Found, Live};
use crate::plan::facts::Firmware;
use crate::plan::setting::{Item, Setting, Stage};
use link::Links;
use netlink::Rtnl;

pub use link::Changes;

/// The number that marks hopring's routes, rules, addresses and neighbours. No daemon listed in
/// iproute2's `rt_protos` uses it.
const PROTOCOL: u8 = 177;

/// For what must not outlive a boot.
const RUN: &str = "/run/hopring";

pub struct Host {
    rtnl: Rtnl,
    links: Links,
    /// Each card's last query, by PCI address.
    firmware: HashMap<String, Firmware>,
}

impl Host {
    pub fn open() -> io::Result<Self> {
        let rtnl = Rtnl::open()?;
        Ok(Self { links: Links::read(&rtnl)?, rtnl, firmware: HashMap::new() })
    }

    /// Reads what the node holds in the given stages: the values in the slots of `settings`, and
    /// all objects on their ports and on `ports`.
    pub fn observe(
        &mut self,
        settings: &[Setting],
        ports: &[&str],
        stages: impl Fn(Stage) -> bool,
    ) -> io::Result<Live> {
        self.links = Links::read(&self.rtnl)?;
        let named = settings.iter().map(|setting| setting.port.as_str()).chain(ports.iter().copied());
        let ports: BTreeSet<&str> = named.filter(|port| self.links.get(port).is_ok()).collect();

        let mut found = Vec::new();
        for setting in settings.iter().filter(|setting| setting.is_value() && stages(setting.stage())) {
            let read =
                self.read_value(setting).map_err(|error| io::Error::other(format!("{}: {error}", setting.slot())))?;
            found.extend(
                read.map(|(item, pending)| Found { pending, ..Found::new(Setting::new(&setting.port, item), false) }),
            );
        }
        if stages(Stage::RdmaDevice) {
            found.extend(soft_roce::list());
        }
        if stages(Stage::Address) {
            found.extend(address::list(self)?);
        }
        if stages(Stage::Neighbour) {
            found.extend(neighbour::list(self)?);
        }
        if stages(Stage::Route) {
            found.extend(route::list(self)?);
        }
        if stages(Stage::Rule) {
            found.extend(rule::list(self)?);
        }
        if [Stage::Ingress, Stage::Guard, Stage::Redirect].into_iter().any(stages) {
            found.extend(filter::list(self, &ports)?);
        }
        // Where a slot is filled twice, the kernel lists the entry that is in force first.
        Ok(found.into_iter().rev().map(|found| (found.setting.slot(), found)).collect())
    }

    /// The present value in the slot of `like`, and whether it is pending; `None` if there is no such thing.
    fn read_value(&mut self, like: &Setting) -> io::Result<Option<(Item, bool)>> {
        let item = match (&like.item, self.links.get(&like.port)) {
            (Item::Card(card), _) => {
                return Ok(card::read(self, &like.port, card)?.map(|(card, pending)| (Item::Card(card), pending)));
            }
            (Item::Mtu(_), Ok(link)) => Item::Mtu(link.mtu),
            (Item::Promiscuous(_), Ok(link)) => Item::Promiscuous(link.promiscuous),
            (Item::Up(_), Ok(link)) => Item::Up(link.up),
            (Item::Sysctl(key, _), Ok(_)) => Item::Sysctl(*key, sysctl::read(&like.port, *key)?),
            _ => return Ok(None),
        };
        Ok(Some((item, false)))
    }

    /// Why these changes cannot be made just now: they would take away an RDMA device that is in use.
    pub fn obstacles(&self, changes: &[Change], pending: &[Setting]) -> Vec<String> {
        let removed =
            changes.iter().filter(|change| matches!(change, Change::Remove { from } if from.item == Item::SoftRoce));
        let reloaded = changes.iter().map(Change::setting).chain(pending).filter(|setting| card::needs_reload(setting));
        let reloaded = reloaded.chain(pending.iter().filter(|setting| setting.item == Item::SoftRoce));
        let ports: BTreeSet<&String> =
            removed.map(Change::setting).chain(reloaded).map(|setting| &setting.port).collect();
        let busy = |port: &String| soft_roce::check_idle(&rdma::port_of(port)?.device).err();
        ports.into_iter().filter_map(busy).map(|error| error.to_string()).collect()
    }

    /// Does `work`. If it says that it disturbed these ports, what is not hopring's is put back on them.
    pub fn keeping(&mut self, ports: &[&str], work: impl FnOnce() -> io::Result<bool>) -> io::Result<()> {
        let kept = foreign::Kept::read(self, ports)?;
        if work()? { kept.restore(self) } else { Ok(()) }
    }

    /// Only values and routes can be altered in place.
    pub fn apply(&mut self, change: &Change) -> io::Result<()> {
        match change {
            Change::Add { to } | Change::Alter { to, .. } => self.put(to),
            Change::Remove { from } => self.remove(from),
        }
    }

    fn put(&mut self, setting: &Setting) -> io::Result<()> {
        let port = &setting.port;
        // Only a firmware setting names no netdev.
        let index = if setting.stage() == Stage::Firmware { 0 } else { self.links.get(port)?.index };
        match &setting.item {
            Item::Card(card) => card::write(self, port, card),
            Item::Mtu(mtu) => link::set(self, index, |link| link.mtu(*mtu)),
            Item::Promiscuous(on) => link::set(self, index, |link| link.promiscuous(*on)),
            Item::Up(true) => link::set(self, index, |link| link.up()),
            Item::Up(false) => link::set(self, index, |link| link.down()),
            Item::Sysctl(key, value) => sysctl::write(port, *key, *value),
            Item::SoftRoce => soft_roce::add(port),
            Item::Address { address, prefix_route } => address::add(self, index, *address, *prefix_route),
            Item::Neighbour { address, mac } => neighbour::add(self, index, *address, *mac),
            Item::Route(route) => route::add(self, index, route),
            Item::Rule { from, table } => rule::add(self, *from, *table),
            Item::Ingress => filter::add_qdisc(index),
            Item::Filter(filter) => filter::add(self, index, filter),
        }
    }

    fn remove(&mut self, setting: &Setting) -> io::Result<()> {
        let index = self.links.get(&setting.port)?.index;
        match &setting.item {
            Item::SoftRoce => soft_roce::remove(&setting.port),
            Item::Address { address, .. } => {
                // A port that loses its last address loses its routes and neighbours with it.
                let kept = foreign::Kept::read(self, &[&setting.port])?.without_address(*address);
                address::remove(self, index, *address)?;
                kept.restore(self)
            }
            Item::Neighbour { address, .. } => neighbour::remove(self, index, *address),
            Item::Route(route) => route::remove(self, index, route),
            Item::Rule { from, table } => rule::remove(self, *from, *table),
            Item::Ingress => filter::remove_qdisc(index),
            Item::Filter(filter) => filter::remove(index, filter),
            _ => Err(io::Error::other("a value is replaced, not removed")),
        }
    }
}
