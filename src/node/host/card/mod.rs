//! The settings of a card and its driver. Each interface has a file.

mod dcb;
pub mod devlink;
pub mod ethtool;
pub mod firmware;
mod knob;
mod parameter;
mod reload;

use std::io;

use super::Host;
use crate::plan::card::CardSetting;
use crate::plan::setting::{Item, Setting};

pub use reload::activate;

/// The present value of the same setting as `like`, and whether it is still pending.
/// `None` if the port lacks it.
pub fn read(host: &mut Host, port: &str, like: &CardSetting) -> io::Result<Option<(CardSetting, bool)>> {
    let value = match like {
        CardSetting::Firmware { name, .. } => return Ok(firmware::read(host, port, name)),
        _ if host.links.get(port).is_err() => return Ok(None),
        CardSetting::Devlink { name, value } => return unless_lacking(parameter::read(host, port, name, value)),
        CardSetting::Offload(_) => ethtool::offload(port).map(CardSetting::Offload),
        CardSetting::Fec(_) => ethtool::fec(port).map(CardSetting::Fec),
        CardSetting::Pause { .. } => ethtool::pause(port),
        CardSetting::HostDcbx(_) => dcb::is_host_managed(port).map(CardSetting::HostDcbx),
        CardSetting::Pfc(_) => dcb::pfc(port).map(CardSetting::Pfc),
        CardSetting::Trust(_) => dcb::trust(port).map(CardSetting::Trust),
        CardSetting::Ets(_) => dcb::ets(port).map(CardSetting::Ets),
        CardSetting::Knob(knob, _) => knob::read(port, *knob).map(|value| CardSetting::Knob(*knob, value)),
    };
    unless_lacking(value.map(|value| (value, false)))
}

pub fn write(host: &mut Host, port: &str, card: &CardSetting) -> io::Result<()> {
    match card {
        CardSetting::Firmware { name, value } => firmware::write(host, port, name, *value),
        _ if host.links.get(port).is_err() => host.links.get(port).map(drop),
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

pub fn needs_reload(setting: &Setting) -> bool {
    matches!(&setting.item, Item::Card(CardSetting::Devlink { name, .. }) if parameter::needs_reload(&setting.port, name))
}

/// What the two ends of a cable have to agree on, as far as the port has it.
pub fn qos(port: &str) -> Vec<CardSetting> {
    let values = [
        ethtool::pause(port),
        dcb::pfc(port).map(CardSetting::Pfc),
        dcb::trust(port).map(CardSetting::Trust),
        ethtool::fec(port).map(CardSetting::Fec),
    ];
    values.into_iter().flatten().collect()
}

fn unless_lacking<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::NotFound) => Ok(None),
        other => other.map(Some),
    }
}

fn lacking() -> io::Error {
    io::Error::from_raw_os_error(libc::EOPNOTSUPP)
}
