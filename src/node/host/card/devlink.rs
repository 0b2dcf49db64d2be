//! Finds a port's devlink instance and describes it. The numbers are those of the kernel's `devlink.h`.

use std::{fmt, io};

use super::lacking::lacking;
use crate::facts::Devlink;
use crate::node::host::netlink::{Attributes, Builder, Family};
use crate::node::host::sysfs;

const GET: u8 = 1;
const PORT_GET: u8 = 5;
const ESWITCH_GET: u8 = 29;
const INFO_GET: u8 = 51;
const HEALTH_GET: u8 = 52;

const BUS: u16 = 1;
const DEVICE: u16 = 2;
const NETDEV_NAME: u16 = 7;
const ESWITCH_MODE: u16 = 25;
const DRIVER: u16 = 98;
const VERSION_FIXED: u16 = 100;
const VERSION_RUNNING: u16 = 101;
const VERSION_NAME: u16 = 103;
const VERSION_VALUE: u16 = 104;
const REPORTER: u16 = 114;
const REPORTER_NAME: u16 = 115;
const REPORTER_STATE: u16 = 116;
const STATS: u16 = 156;
const RELOAD_COUNT: u16 = 160;
const RELOAD_ACTION_STATS: u16 = 163;
const NESTED: u16 = 175;

#[derive(Clone, PartialEq, Eq)]
struct Handle(String, String);

impl Handle {
    fn of(attributes: Attributes<'_>) -> Option<Self> {
        Some(Self(attributes.text(BUS)?, attributes.text(DEVICE)?))
    }
}

/// The instance that holds a port's parameters, and that a reload acts on.
pub struct Instance {
    family: Family,
    handle: Handle,
    /// Where the port itself is listed. Under mlx5 that is an instance nested in this one.
    home: Handle,
    /// Other ports would go down with a reload.
    pub shared: bool,
}

impl Instance {
    pub fn of(port: &str) -> io::Result<Self> {
        let family = Family::open("devlink")?;
        let ports = family.dump(PORT_GET)?;
        let ports = ports.iter().map(|port| Attributes::new(port));
        let ports: Vec<(Handle, String)> = ports
            .filter_map(|p| Some((Handle::of(p)?, p.text(NETDEV_NAME)?)))
            .collect();
        let listed = ports
            .iter()
            .find(|(_, name)| name == port)
            .map(|(home, _)| home.clone());
        let function = sysfs::pci_address(port).map(|address| Handle("pci".into(), address));

        let instances = family.dump(GET)?;
        let instances = || instances.iter().map(|instance| Attributes::new(instance));
        let nests = |parent: &Attributes<'_>| {
            parent
                .iter()
                .any(|(kind, child)| kind == NESTED && Handle::of(Attributes::new(child)) == listed)
        };
        // Before Linux 6.7 nothing says which instance is nested in which.
        let by_address = || {
            instances()
                .filter_map(Handle::of)
                .find(|handle| Some(handle) == function.as_ref())
        };
        let handle = instances()
            .find(nests)
            .and_then(Handle::of)
            .or_else(by_address)
            .or(listed.clone());
        let handle = handle.ok_or_else(lacking)?;
        let home = listed.unwrap_or_else(|| handle.clone());
        let shared = ports
            .iter()
            .any(|(other, name)| name != port && (*other == home || *other == handle));
        Ok(Self {
            family,
            handle,
            home,
            shared,
        })
    }

    pub fn request(
        &self,
        command: u8,
        fill: impl FnOnce(Builder) -> Builder,
    ) -> io::Result<Vec<u8>> {
        self.family.request(
            command,
            &fill(
                Builder::default()
                    .text(BUS, &self.handle.0)
                    .text(DEVICE, &self.handle.1),
            ),
        )
    }

    /// How often the driver has been reloaded since it found the card, for any reason.
    pub fn reloads(&self) -> Option<u64> {
        let reply = self.request(GET, |request| request).ok()?;
        // Reloads asked for here and from elsewhere, by action, and then by limit.
        let actions = Attributes::new(&reply)
            .nested(STATS)
            .members()
            .flat_map(Attributes::members);
        let entries = actions.flat_map(|action| action.nested(RELOAD_ACTION_STATS).members());
        entries
            .filter_map(|entry| entry.number(RELOAD_COUNT))
            .reduce(|sum, count| sum + count)
    }

    pub fn facts(&self) -> Devlink {
        let plain = |command| self.request(command, |request| request).unwrap_or_default();
        let (info, eswitch) = (plain(INFO_GET), plain(ESWITCH_GET));
        let versions = Attributes::new(&info)
            .iter()
            .filter(|(kind, _)| [VERSION_FIXED, VERSION_RUNNING].contains(kind));
        let versions = versions.map(|(_, version)| Attributes::new(version));
        let reporters = self.family.dump(HEALTH_GET).unwrap_or_default();
        let reporters = reporters.iter().map(|reporter| Attributes::new(reporter));
        let ours = reporters
            .filter(|r| Handle::of(*r).is_some_and(|at| at == self.handle || at == self.home));
        let health = |reporter: Attributes<'_>| {
            Some((
                reporter.text(REPORTER_NAME)?,
                reporter.number(REPORTER_STATE)? == 0,
            ))
        };
        let mode = Attributes::new(&eswitch).number(ESWITCH_MODE);
        Devlink {
            instance: self.to_string(),
            driver: Attributes::new(&info).text(DRIVER),
            versions: versions
                .filter_map(|v| Some((v.text(VERSION_NAME)?, v.text(VERSION_VALUE)?)))
                .collect(),
            eswitch: mode.map(|mode| if mode == 0 { "legacy" } else { "switchdev" }.into()),
            health: ours
                .filter_map(|reporter| health(reporter.nested(REPORTER)))
                .collect(),
        }
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.handle.0, self.handle.1)
    }
}
