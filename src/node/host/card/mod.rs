//! The settings of a card and its driver. Each interface has a file.

pub mod dcb;
pub mod devlink;
pub mod ethtool;
pub mod firmware;
mod firmware_tool;
mod hairpin;
pub mod ioctl;
mod knob;
mod module;
mod parameter;
pub mod phy;
mod reload;

use std::io;

use super::link::Links;
use super::unread::{Unread, unless_lacking};
use crate::plan::card::CardSetting;
use crate::plan::setting::{Item, Setting};
use firmware::Queries;
pub use reload::activate;

/// The present value of the same setting as `like`, and whether it is still pending.
/// `None` if the port lacks it.
pub fn read(
    links: &Links,
    queries: &mut Queries,
    port: &str,
    like: &CardSetting,
) -> io::Result<Option<(CardSetting, bool)>> {
    let value = match like {
        CardSetting::Firmware { name, .. } => return Ok(firmware::read(queries, port, name)),
        _ if links.get(port).is_err() => return Ok(None),
        CardSetting::Devlink { name, value } => {
            return unless_lacking(parameter::read(links, port, name, value));
        }
        CardSetting::Offload(_) => ethtool::offload(port).map(CardSetting::Offload),
        CardSetting::Fec(_) => ethtool::fec(port).map(CardSetting::Fec),
        CardSetting::Pause { .. } => ethtool::pause(port),
        CardSetting::HostDcbx(_) => dcb::is_host_managed(port).map(CardSetting::HostDcbx),
        CardSetting::Pfc(_) => dcb::pfc(port).map(CardSetting::Pfc),
        CardSetting::Trust(_) => dcb::trust(port).map(CardSetting::Trust),
        CardSetting::Ets(_) => dcb::ets(port).map(CardSetting::Ets),
        CardSetting::Knob(knob, _) => {
            knob::read(port, *knob).map(|value| CardSetting::Knob(*knob, value))
        }
    };
    unless_lacking(value.map(|value| (value, false)))
}

pub fn write(queries: &mut Queries, port: &str, card: &CardSetting) -> io::Result<()> {
    match card {
        CardSetting::Firmware { name, value } => firmware::write(queries, port, name, *value),
        CardSetting::Devlink { name, value } => parameter::write(port, name, value),
        CardSetting::Offload(on) => ethtool::set_offload(port, *on),
        CardSetting::Fec(modes) => ethtool::set_fec(port, modes),
        CardSetting::Pause { rx, tx } => ethtool::set_pause(port, *rx, *tx),
        CardSetting::HostDcbx(host) => dcb::set_host_managed(port, *host),
        CardSetting::Pfc(mask) => dcb::set_pfc(port, *mask),
        CardSetting::Trust(map) => dcb::set_trust(port, map),
        CardSetting::Ets(ets) => dcb::set_ets(port, ets),
        CardSetting::Knob(knob, value) => knob::write(port, *knob, *value),
    }
}

pub fn needs_reload(setting: &Setting) -> io::Result<bool> {
    let Item::Card(CardSetting::Devlink { name, .. }) = &setting.item else {
        return Ok(false);
    };
    match unless_lacking(parameter::needs_reload(&setting.port, name)) {
        Ok(needed) => Ok(needed == Some(true)),
        Err(error) => Err(io::Error::other(format!("{}: {error}", setting.slot()))),
    }
}

/// What the two ends of a cable have to agree on, as far as the port has it.
pub fn qos(port: &str, unread: &mut Unread) -> Vec<CardSetting> {
    let mut qos = Vec::new();
    qos.extend(unread.note("pause", ethtool::pause(port)));
    qos.extend(unread.note("PFC", dcb::pfc(port)).map(CardSetting::Pfc));
    qos.extend(
        unread
            .note("trust", dcb::trust(port))
            .map(CardSetting::Trust),
    );
    qos.extend(unread.note("FEC", ethtool::fec(port)).map(CardSetting::Fec));
    qos
}
