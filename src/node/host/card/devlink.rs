//! Finds a port's devlink instance and describes it. The numbers are those of the kernel's `devlink.h`.

use std::collections::BTreeMap;
use std::{fmt, io};

use crate::facts::Devlink;
use crate::node::host::netlink::{Attributes, Builder, Family};
use crate::node::host::sysfs;
use crate::node::host::unread::{Unread, lacking};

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

/// An instance's bus and device.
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
        let mut ports = Vec::new();
        for reply in family.dump(PORT_GET)? {
            let attributes = Attributes::new(&reply);
            if let Some(home) = Handle::of(attributes)
                && let Some(name) = attributes.text(NETDEV_NAME)
            {
                ports.push((home, name));
            }
        }
        let listed = ports
            .iter()
            .find(|(_, name)| name == port)
            .map(|(home, _)| home.clone());

        let instances = family.dump(GET)?;
        let handle = if let Some(parent) = parent_of(&instances, listed.as_ref()) {
            parent
        } else if let Some(function) = of_pci_function(&instances, port) {
            // Before Linux 6.7 nothing says which instance is nested in which.
            function
        } else {
            listed.clone().ok_or_else(lacking)?
        };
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

    pub fn request(&self, command: u8, attributes: &Builder) -> io::Result<Vec<u8>> {
        let Handle(bus, device) = &self.handle;
        let request = Builder::default().text(BUS, bus).text(DEVICE, device);
        self.family.request(command, &request.append(attributes))
    }

    /// How often the driver has been reloaded since it found the card, for any reason.
    pub fn reloads(&self) -> Option<u64> {
        let reply = self.request(GET, &Builder::default()).ok()?;
        let mut total = None;
        // Reloads asked for here and from elsewhere, by action, and then by limit.
        for origin in Attributes::new(&reply).nested(STATS).members() {
            for action in origin.members() {
                for limit in action.nested(RELOAD_ACTION_STATS).members() {
                    if let Some(count) = limit.number(RELOAD_COUNT) {
                        total = Some(total.unwrap_or(0) + count);
                    }
                }
            }
        }
        total
    }

    pub fn facts(&self, unread: &mut Unread) -> Devlink {
        let info = self.request(INFO_GET, &Builder::default());
        let info = unread.note("the card's versions", info).unwrap_or_default();
        let info = Attributes::new(&info);
        Devlink {
            instance: self.to_string(),
            driver: info.text(DRIVER),
            versions: versions(info),
            eswitch: self.eswitch_mode(),
            health: unread
                .note("the card's health", self.health())
                .unwrap_or_default(),
        }
    }

    /// `None` on a function that does not manage the card's switch. Drivers refuse that with various errors.
    fn eswitch_mode(&self) -> Option<String> {
        let reply = self.request(ESWITCH_GET, &Builder::default()).ok()?;
        match Attributes::new(&reply).number(ESWITCH_MODE)? {
            0 => Some("legacy".into()),
            _ => Some("switchdev".into()),
        }
    }

    /// Each health reporter, and whether it is healthy.
    fn health(&self) -> io::Result<BTreeMap<String, bool>> {
        let mut health = BTreeMap::new();
        for reply in self.family.dump(HEALTH_GET)? {
            let reply = Attributes::new(&reply);
            let is_ours = Handle::of(reply).is_some_and(|at| at == self.handle || at == self.home);
            let reporter = reply.nested(REPORTER);
            if is_ours
                && let Some(name) = reporter.text(REPORTER_NAME)
                && let Some(state) = reporter.number(REPORTER_STATE)
            {
                health.insert(name, state == 0);
            }
        }
        Ok(health)
    }
}

/// The instance in which `child` is nested.
fn parent_of(instances: &[Vec<u8>], child: Option<&Handle>) -> Option<Handle> {
    let child = child?;
    for instance in instances {
        let instance = Attributes::new(instance);
        for (kind, nested) in instance.iter() {
            if kind == NESTED && Handle::of(Attributes::new(nested)).as_ref() == Some(child) {
                return Handle::of(instance);
            }
        }
    }
    None
}

/// The instance of the port's PCI function.
fn of_pci_function(instances: &[Vec<u8>], port: &str) -> Option<Handle> {
    let function = Handle("pci".into(), sysfs::pci_address(port)?);
    instances
        .iter()
        .filter_map(|instance| Handle::of(Attributes::new(instance)))
        .find(|handle| *handle == function)
}

fn versions(info: Attributes<'_>) -> BTreeMap<String, String> {
    let mut versions = BTreeMap::new();
    for (kind, version) in info.iter() {
        let version = Attributes::new(version);
        if [VERSION_FIXED, VERSION_RUNNING].contains(&kind)
            && let Some(name) = version.text(VERSION_NAME)
            && let Some(value) = version.text(VERSION_VALUE)
        {
            versions.insert(name, value);
        }
    }
    versions
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.handle.0, self.handle.1)
    }
}
