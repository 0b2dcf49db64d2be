//! The keys `west`, `east` and `uplink`: on a node, and as every node's default under `ports`.

use ipnet::Ipv4Net;

use super::drafts::DraftPort;
use super::section::Section;
use super::tree::{Checked, Kind, Mistake, Spot, Value};
use super::{endpoints, networks};
use crate::fabric::{Layout, MAX_RAILS, Rail, Selector, Side};

/// The port keys of one map.
#[derive(Default)]
pub struct WrittenPorts(Vec<WrittenSide>);

struct WrittenSide {
    side: Side,
    at: Spot,
    rails: Vec<WrittenPort>,
}

struct WrittenPort {
    at: Spot,
    device: Option<(Selector, Spot)>,
    address: Option<(Ipv4Net, Spot)>,
}

impl WrittenPorts {
    pub fn read(keys: &mut Section) -> Checked<Self> {
        let mut sides = Vec::new();
        for (key, side) in [
            ("west", Side::West),
            ("east", Side::East),
            ("uplink", Side::Uplink),
        ] {
            let Some(value) = keys.value(key) else {
                continue;
            };
            let items = if matches!(value.kind, Kind::Empty) {
                &[]
            } else {
                value.items()
            };
            if let Some(extra) = items.get(MAX_RAILS) {
                return Err(extra.at.mistake(format!(
                    "past the limit of {MAX_RAILS} rails. List fewer devices."
                )));
            }
            sides.push(WrittenSide {
                side,
                at: value.at,
                rails: items.iter().map(port).collect::<Checked<_>>()?,
            });
        }
        Ok(Self(sides))
    }

    fn side(&self, side: Side) -> Option<&WrittenSide> {
        self.0.iter().find(|written| written.side == side)
    }

    fn check_layout(&self, layout: Layout) -> Checked<()> {
        let Some(wrong) = self
            .0
            .iter()
            .find(|written| !sides(layout).contains(&written.side))
        else {
            return Ok(());
        };
        let fix = match layout {
            Layout::Ring | Layout::Chain => "`west` and `east`",
            Layout::Switch => "`uplink`",
            Layout::Mesh => "`cables`",
        };
        Err(wrong.at.mistake(format!(
            "a {layout} layout has no {} port. Use {fix}, or change `layout`.",
            wrong.side
        )))
    }
}

impl WrittenSide {
    fn address_at(&self) -> Option<Spot> {
        self.rails
            .iter()
            .find_map(|port| port.address)
            .map(|(_, at)| at)
    }

    /// One port for each rail. A rail that names no device takes that of `default`.
    fn drafts(&self, default: Option<&Self>) -> Checked<Vec<DraftPort>> {
        let mut drafts = Vec::new();
        for (rail, port) in self.rails.iter().enumerate() {
            let default_device = default.and_then(|default| default.device(rail));
            let Some((device, device_at)) = port.device.as_ref().or(default_device) else {
                let message = "no device is named. Add `device`, here or under `ports`.";
                return Err(port.at.mistake(message));
            };
            drafts.push(DraftPort {
                name: self.side.to_string(),
                rail: Rail(rail),
                device: device.clone(),
                device_at: *device_at,
                address: port.address,
                mtu: None,
            });
        }
        Ok(drafts)
    }

    fn device(&self, rail: usize) -> Option<&(Selector, Spot)> {
        self.rails.get(rail)?.device.as_ref()
    }
}

fn port(value: &Value) -> Checked<WrittenPort> {
    let at = value.at;
    let Kind::Map(_) = value.kind else {
        return Ok(WrittenPort {
            at,
            device: Some((value.parse(endpoints::device)?, at)),
            address: None,
        });
    };
    Section::read(Some(value), |keys| {
        let device = keys.located("device", endpoints::device)?;
        Ok(WrittenPort {
            at,
            device,
            address: keys.located("address", networks::port_address)?,
        })
    })
}

fn sides(layout: Layout) -> &'static [Side] {
    match layout {
        Layout::Ring | Layout::Chain => &[Side::West, Side::East],
        Layout::Switch => &[Side::Uplink],
        Layout::Mesh => &[],
    }
}

/// What the layout and the `ports` section say about every node.
pub struct Ports {
    layout: Layout,
    defaults: WrittenPorts,
}

impl Ports {
    pub fn new(layout: Layout, defaults: WrittenPorts) -> Checked<Self> {
        defaults.check_layout(layout)?;
        match defaults.0.iter().find_map(WrittenSide::address_at) {
            Some(at) => {
                Err(at.mistake("every node would get this address. Move it to one node's port."))
            }
            None => Ok(Self { layout, defaults }),
        }
    }

    /// The cabled ports of the node written at `at`, which is at `position` among `count` nodes.
    pub fn of_node(
        &self,
        own: &WrittenPorts,
        at: Spot,
        position: usize,
        count: usize,
    ) -> Checked<Vec<DraftPort>> {
        own.check_layout(self.layout)?;
        let mut ports = Vec::new();
        for &side in sides(self.layout) {
            let default = self.defaults.side(side);
            let written = own.side(side).or(default);
            let end = if side == Side::West { 0 } else { count - 1 };
            if self.layout == Layout::Chain && position == end {
                if let Some(at) = written.and_then(WrittenSide::address_at) {
                    return Err(
                        at.mistake("this end of the chain has no cable. Remove its address.")
                    );
                }
                continue;
            }
            match written {
                Some(written) if !written.rails.is_empty() => {
                    ports.extend(written.drafts(default)?)
                }
                Some(empty) => return Err(no_port(side, empty.at)),
                None => return Err(no_port(side, at)),
            }
        }
        Ok(ports)
    }
}

fn no_port(side: Side, at: Spot) -> Mistake {
    at.mistake(format!(
        "no {side} port is named. Give `{side}` a device, on the node or under `ports`."
    ))
}
