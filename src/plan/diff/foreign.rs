//! What becomes of an object that someone else has made in a slot that hopring wants.

use crate::plan::change::Live;
use crate::plan::port_id::PortId;
use crate::plan::setting::{Item, Setting};

/// The object without hopring's mark that is in the slot of `wanted`. A value, such as an MTU, is nobody's.
pub fn object_in<'a>(wanted: &Setting, live: &'a Live) -> Option<&'a Setting> {
    let found = live.get(&wanted.slot())?;
    if wanted.is_value() || found.marked {
        return None;
    }
    Some(&found.setting)
}

/// Whether an object that someone made by hand does the job of the wanted one.
pub fn serves(foreign: &Setting, wanted: &Setting) -> bool {
    match (&foreign.item, &wanted.item) {
        (
            Item::Address {
                prefix_route: has, ..
            },
            Item::Address {
                prefix_route: needs,
                ..
            },
        ) => *has || !needs,
        // Only hopring's own routes are withdrawn.
        (Item::Route(_), Item::Route(needs))
            if needs.unreachable && needs.to.prefix_len() == 32 =>
        {
            true
        }
        (Item::Route(has), Item::Route(needs)) if has.source.is_none() => {
            foreign.port == wanted.port
                && has.via == needs.via
                && has.unreachable == needs.unreachable
        }
        _ => foreign == wanted,
    }
}

/// Whether hopring's route may stand before one that someone made by hand: a host route over one of the fabric's
/// own ports. That one is not touched, and is in force again once hopring's has gone.
pub fn gives_way(foreign: &Setting, ports: &[PortId]) -> bool {
    let is_host_route = matches!(&foreign.item, Item::Route(route) if route.to.prefix_len() == 32);
    is_host_route && ports.iter().any(|port| port.name == foreign.port)
}

pub fn in_the_way(foreign: &Setting, wanted: &Setting) -> String {
    format!(
        "{foreign} is not hopring's and is in the way of {wanted}. Remove it, or describe it in the file"
    )
}
