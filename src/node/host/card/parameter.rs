//! devlink parameters.
//!
//! For one that takes effect at a reload, GET returns the pending value. So such a value counts as
//! active only if its effect is seen, if the driver started with it, or if hopring has reloaded the driver since
//! it was there.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::devlink::Instance;
use super::hairpin;
use crate::node::host::link::Links;
use crate::node::host::lock::RUN;
use crate::node::host::netlink::{Attributes, Builder};
use crate::node::host::unread::lacking;
use crate::node::host::{rdma, sysfs};
use crate::plan::card::{CardSetting, ENABLE_ROCE};

const GET: u8 = 38;
const SET: u8 = 39;
const PARAMETER: u16 = 80;
const NAME: u16 = 81;
const TYPE: u16 = 83;
const VALUES: u16 = 84;
const DATA: u16 = 86;
const MODE: u16 = 87;
const RUNTIME: u8 = 0;
const AT_RELOAD: u8 = 1;
/// Types 1 to 4 are unsigned numbers of 1, 2, 4 and 8 bytes.
const STRING: u8 = 5;
const FLAG: u8 = 6;

struct Parameter {
    kind: u8,
    mode: u8,
    /// For a flag, present and empty means true.
    data: Option<Vec<u8>>,
}

impl Parameter {
    fn get(instance: &Instance, name: &str) -> io::Result<Self> {
        let reply = match instance.request(GET, &Builder::default().text(NAME, name)) {
            // That is the answer to an unknown name.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => return Err(lacking()),
            reply => reply?,
        };
        let parameter = Attributes::new(&reply).nested(PARAMETER);
        let (mode, value) = first_value(parameter).ok_or_else(lacking)?;
        let kind = parameter.number(TYPE).ok_or_else(lacking)? as u8;
        let data = value.bytes(DATA).map(<[u8]>::to_vec);
        if data.is_some() || kind == FLAG {
            Ok(Self { kind, mode, data })
        } else {
            Err(lacking())
        }
    }

    fn text(&self) -> String {
        let holder = Builder::default().bytes(DATA, self.data.as_deref().unwrap_or_default());
        let holder = Attributes::new(holder.as_bytes());
        match self.kind {
            FLAG => self.data.is_some().to_string(),
            STRING => holder.text(DATA).unwrap_or_default(),
            _ => holder.number(DATA).unwrap_or_default().to_string(),
        }
    }

    fn encode(&self, text: &str) -> io::Result<Option<Vec<u8>>> {
        let data = match self.kind {
            1 => number::<u8>(text)?.to_ne_bytes().into(),
            2 => number::<u16>(text)?.to_ne_bytes().into(),
            3 => number::<u32>(text)?.to_ne_bytes().into(),
            4 => number::<u64>(text)?.to_ne_bytes().into(),
            STRING => [text.as_bytes(), &[0]].concat(),
            _ => match text.to_ascii_lowercase().as_str() {
                "true" | "yes" | "on" | "1" => Vec::new(),
                "false" | "no" | "off" | "0" => return Ok(None),
                _ => return Err(takes("true or false")),
            },
        };
        Ok(Some(data))
    }
}

/// The parameter's value at run time or, if it has none, at a reload; with that mode.
fn first_value(parameter: Attributes<'_>) -> Option<(u8, Attributes<'_>)> {
    for mode in [RUNTIME, AT_RELOAD] {
        for value in parameter.nested(VALUES).members() {
            if value.number(MODE) == Some(mode.into()) {
                return Some((mode, value));
            }
        }
    }
    None
}

fn number<T: TryFrom<u64>>(text: &str) -> io::Result<T> {
    let number: u64 = text.parse().map_err(|_| takes("a whole number"))?;
    T::try_from(number).map_err(|_| takes("a smaller number"))
}

fn takes(what: &str) -> io::Error {
    io::Error::other(format!("the parameter takes {what}"))
}

/// The value, spelt as `wanted` if it means the same, and whether it may still be pending.
pub fn read(
    links: &Links,
    port: &str,
    name: &str,
    wanted: &str,
) -> io::Result<(CardSetting, bool)> {
    let instance = Instance::of(port)?;
    let parameter = Parameter::get(&instance, name)?;
    let device = links.get(port)?;
    let stacked = device.master.is_some()
        || links
            .0
            .iter()
            .any(|upper| upper.lower == Some(device.index));
    let pending = if parameter.mode == RUNTIME {
        false
    } else if instance.shared || stacked || sysfs::virtual_functions(port) > 0 {
        // A reload would destroy what is not hopring's.
        return Err(lacking());
    } else {
        !is_active(&instance, port, name, &parameter)
    };
    let is_wanted = parameter
        .encode(wanted)
        .is_ok_and(|data| data == parameter.data);
    let value = if is_wanted {
        wanted.into()
    } else {
        parameter.text()
    };
    let name = name.into();
    Ok((CardSetting::Devlink { name, value }, pending))
}

/// Whether the driver is known to run with a parameter that takes effect at a reload.
fn is_active(instance: &Instance, port: &str, name: &str, parameter: &Parameter) -> bool {
    if name == ENABLE_ROCE {
        return rdma::port_of(port).is_some() == parameter.data.is_some();
    }
    if name == hairpin::QUEUES
        && let Some(queues) = hairpin::queues_in_effect(instance, port)
        && queues.to_string() == parameter.text()
    {
        return true;
    }
    sysfs::text(note(instance, name)) == Some(parameter.text())
}

pub fn needs_reload(port: &str, name: &str) -> io::Result<bool> {
    Ok(Parameter::get(&Instance::of(port)?, name)?.mode == AT_RELOAD)
}

pub fn write(port: &str, name: &str, value: &str) -> io::Result<()> {
    let instance = Instance::of(port)?;
    let parameter = Parameter::get(&instance, name)?;
    let mut request = Builder::default()
        .text(NAME, name)
        .bytes(TYPE, &[parameter.kind])
        .bytes(MODE, &[parameter.mode]);
    if let Some(data) = parameter.encode(value)? {
        request = request.bytes(DATA, &data);
    }
    // With no note yet, there is nothing to forget.
    let _ = fs::remove_file(note(&instance, name));
    instance.request(SET, &request)?;
    Ok(())
}

/// Records, until the next boot, that the driver was reloaded with the parameter as it is now.
pub fn note_active(instance: &Instance, name: &str) -> io::Result<()> {
    fs::create_dir_all(RUN)?;
    fs::write(note(instance, name), Parameter::get(instance, name)?.text())
}

fn note(instance: &Instance, name: &str) -> PathBuf {
    Path::new(RUN).join(format!("reloaded-{instance}-{name}").replace('/', "-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_encoded_as_the_kernel_types_it() {
        let encode = |kind, text| {
            Parameter {
                kind,
                mode: RUNTIME,
                data: None,
            }
            .encode(text)
            .ok()
        };
        assert_eq!(encode(FLAG, "True"), Some(Some(vec![])));
        assert_eq!(encode(FLAG, "off"), Some(None));
        assert_eq!(encode(STRING, "smfs"), Some(Some(b"smfs\0".to_vec())));
        assert_eq!(encode(2, "258"), Some(Some(258u16.to_ne_bytes().to_vec())));
        assert_eq!(
            (encode(1, "256"), encode(3, "many"), encode(FLAG, "2")),
            (None, None, None)
        );
    }
}
