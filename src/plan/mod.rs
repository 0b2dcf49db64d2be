//! The planner: from a topology to each node's settings and the paths to probe. It does no I/O.

pub mod card;
pub mod change;
pub mod detour;
pub mod diff;
pub mod firewall;
pub mod flows;
pub mod forwarding;
pub mod goals;
pub mod port_id;
pub mod probe;
pub mod request;
pub mod roce;
pub mod roster;
pub mod router;
pub mod setting;
pub mod slot;
pub mod state;
pub mod tag;
#[cfg(test)]
pub mod testing;
pub mod wanted;
