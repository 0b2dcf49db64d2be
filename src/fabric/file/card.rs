//! The keys that configure the card: `mtu`, `roce`, `fec` and `devlink`.

use std::collections::BTreeMap;

use super::scalars::{boolean, number, word};
use super::section::Section;
use super::tree::{Checked, Kind, Parsed, Value, quoted};
use crate::fabric::{Dscp, Fec, MAX_MTU, MIN_MTU, Roce, RoceMode, RoceVersion, Trust};

const MODES: &[(&str, RoceMode)] = &[
    ("lossy", RoceMode::Lossy),
    ("pause", RoceMode::Pause),
    ("lossless", RoceMode::Lossless),
    ("off", RoceMode::Off),
];
const FECS: &[(&str, Fec)] = &[
    ("auto", Fec::Auto),
    ("off", Fec::Off),
    ("rs", Fec::Rs),
    ("baser", Fec::Baser),
    ("llrs", Fec::Llrs),
];
/// The kernel's limit on a string parameter, less its NUL.
const MAX_DEVLINK_VALUE: usize = 31;

pub fn roce(map: Option<&Value>) -> Checked<Roce> {
    let Some(map) = map else {
        return Ok(Roce {
            default_mode: true,
            ..Roce::default()
        });
    };
    if let Kind::Text(_) = map.kind {
        return Ok(Roce {
            mode: map.parse(mode)?,
            ..Roce::default()
        });
    }
    let roce = Section::read(Some(map), |keys| {
        let mode = keys.get("mode", mode)?;
        Ok(Roce {
            mode: mode.unwrap_or_default(),
            default_mode: mode.is_none(),
            version: keys.get("version", version)?,
            found_v1: false,
            priority: keys.get("priority", number(0..=7))?,
            dscp: keys.get("dscp", number(0..=63))?.map(Dscp),
            trust: keys.get("trust", word(&[("pcp", Trust::Pcp), ("dscp", Trust::Dscp)]))?,
            ecn: keys.get("ecn", boolean)?,
            pfc: keys.get("pfc", boolean)?,
            pause: keys.get("pause", boolean)?,
            share: keys.get("share", |text| {
                number(1..=99)(text.trim_end_matches(['%', ' ']))
            })?,
            host_dcbx: keys.get("dcbx", word(&[("host", true), ("firmware", false)]))?,
            cnp_dscp: keys.get("cnp_dscp", number(0..=63))?.map(Dscp),
            cnp_priority: keys.get("cnp_priority", number(0..=7))?,
            soft: keys.get("soft", boolean)?.unwrap_or(false),
        })
    })?;
    check_consistent(&roce).map_err(|message| map.at.mistake(message))?;
    Ok(roce)
}

fn check_consistent(roce: &Roce) -> Result<(), &'static str> {
    if roce.mode == RoceMode::Off {
        if roce.soft {
            return Err(
                "`soft` asks for RDMA devices, but the mode is off. Remove one of the two.",
            );
        }
        let only_off = Roce {
            mode: RoceMode::Off,
            ..Roce::default()
        };
        if *roce != only_off {
            return Err(
                "with the mode off, the other keys here would do nothing. Remove them, or choose another mode.",
            );
        }
    }
    if roce.pfc == Some(true) && roce.pause == Some(true) {
        return Err("a port has PFC or pause, not both. Remove one of the two.");
    }
    if roce.version == Some(RoceVersion::V1) {
        if roce.soft {
            return Err("Soft-RoCE speaks only v2. Remove `version` or `soft`.");
        }
        if roce.dscp.is_some() || roce.trust == Some(Trust::Dscp) || roce.ecn == Some(true) {
            return Err(
                "RoCE v1 has no IP header, and so no DSCP or ECN. Use v2, or remove those keys.",
            );
        }
    }
    Ok(())
}

fn mode(text: &str) -> Parsed<RoceMode> {
    // Tools that speak YAML 1.1 rewrite `off` as `false`.
    if boolean(text) == Ok(false) {
        Ok(RoceMode::Off)
    } else {
        word(MODES)(text)
    }
}

pub fn mtu(text: &str) -> Parsed<u32> {
    number(MIN_MTU..=MAX_MTU)(text)
}

pub fn fec(text: &str) -> Parsed<Fec> {
    // As ethtool, mlxlink and switches print them.
    match text
        .to_ascii_lowercase()
        .replace(['-', '_', ' '], "")
        .trim_end_matches("fec")
    {
        "none" => Ok(Fec::Off),
        "fc" | "firecode" => Ok(Fec::Baser),
        bare if boolean(bare) == Ok(false) => Ok(Fec::Off),
        bare => word(FECS)(bare).or_else(|_| word(FECS)(text)),
    }
}

fn version(text: &str) -> Parsed<RoceVersion> {
    match text
        .to_ascii_lowercase()
        .trim_start_matches("roce")
        .trim_start()
        .trim_start_matches('v')
    {
        "1" | "1.0" => Ok(RoceVersion::V1),
        "2" | "2.0" => Ok(RoceVersion::V2),
        _ => Err(format!(
            "{} is not a RoCE version. Write v1 or v2.",
            quoted(text)
        )),
    }
}

/// The `devlink` section. Only the node knows each parameter's type, so the values stay text.
pub fn devlink(map: Option<&Value>) -> Checked<BTreeMap<String, String>> {
    let mut parameters = BTreeMap::new();
    for (name, at, value) in Section::read(map, |keys| Ok(keys.take_all()))? {
        if !is_devlink_word(name) {
            return Err(at.mistake(format!(
                "{} is no parameter name. See `devlink dev param`.",
                quoted(name)
            )));
        }
        let value = value.parse(devlink_value)?;
        parameters.entry(name.to_owned()).or_insert(value);
    }
    Ok(parameters)
}

fn devlink_value(text: &str) -> Parsed<String> {
    if !is_devlink_word(text) || text.len() > MAX_DEVLINK_VALUE {
        return Err(format!(
            "{} is no devlink value. Write a number, true, false or a word.",
            quoted(text)
        ));
    }
    Ok(text.to_owned())
}

fn is_devlink_word(text: &str) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"_-.".contains(&b))
}
