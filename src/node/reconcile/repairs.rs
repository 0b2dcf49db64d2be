//! The record of what the service has had to put back since the last boot or apply.

use std::time::SystemTime;
use std::{fs, io};

use super::files;
use crate::facts::Repair;
use crate::plan::setting::Setting;

const RECORD: &str = "/run/hopring/repairs.json";

/// The record only informs, so one that cannot be read counts as empty.
pub fn read() -> Vec<Repair> {
    match fs::read(RECORD) {
        Ok(text) => serde_json::from_slice(&text).unwrap_or_default(),
        Err(_) => Vec::new(),
    }
}

/// Each slot is listed once, so the record cannot grow without end.
pub fn add(settings: &[Setting]) -> io::Result<()> {
    let mut repairs = read();
    let last = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    for setting in settings {
        let earlier = repairs
            .iter()
            .position(|repair| repair.setting.slot() == setting.slot());
        let times = match earlier {
            Some(at) => repairs.remove(at).times + 1,
            None => 1,
        };
        repairs.push(Repair {
            setting: setting.clone(),
            times,
            last: last.clone(),
        });
    }
    files::write(RECORD, 0o644, &serde_json::to_vec(&repairs)?[..])
}

pub fn forget() -> io::Result<()> {
    files::remove(RECORD)
}
