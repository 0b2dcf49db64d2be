//! A port's sysctls: hopring's own, and those that a change would reset.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::link::Device;
use super::sysfs;
use crate::plan::setting::Sysctl;

const IPV4: &str = "/proc/sys/net/ipv4/conf";
const IPV6: &str = "/proc/sys/net/ipv6/conf";

fn path(port: &str, key: Sysctl) -> PathBuf {
    Path::new(IPV4).join(port).join(key.to_string())
}

pub fn read(port: &str, key: Sysctl) -> io::Result<i32> {
    fs::read_to_string(path(port, key))?
        .trim()
        .parse()
        .map_err(io::Error::other)
}

pub fn write(port: &str, key: Sysctl, value: i32) -> io::Result<()> {
    fs::write(path(port, key), value.to_string())
}

/// The files of sysctls, and what they held.
pub struct Saved(Vec<(PathBuf, String)>);

impl Saved {
    pub fn all_of(port: &str) -> Self {
        let mut saved = Vec::new();
        for family in [IPV4, IPV6] {
            let folder = Path::new(family).join(port);
            for key in sysfs::names(&folder) {
                let file = folder.join(key);
                // `stable_secret` cannot be read until it is set.
                if let Some(value) = sysfs::text(&file) {
                    saved.push((file, value));
                }
            }
        }
        Self(saved)
    }

    /// What a new MTU would overwrite.
    pub fn ipv6_mtu_of(port: &Device) -> Self {
        let file = Path::new(IPV6).join(&port.name).join("mtu");
        match own_ipv6_mtu(port) {
            Some(mtu) => Self(vec![(file, mtu.to_string())]),
            None => Self(Vec::new()),
        }
    }

    pub fn restore(&self) -> io::Result<()> {
        for (file, value) in &self.0 {
            if sysfs::text(file).as_ref() != Some(value) {
                fs::write(file, value).map_err(|error| {
                    io::Error::other(format!("putting back {}: {error}", file.display()))
                })?;
            }
        }
        Ok(())
    }
}

/// IPv6's MTU on the port, if someone has set it apart from the port's own.
pub fn own_ipv6_mtu(port: &Device) -> Option<u32> {
    sysfs::number(Path::new(IPV6).join(&port.name).join("mtu")).filter(|mtu| *mtu != port.mtu)
}

/// The names of the port's other IPv6 sysctls that differ from a new device's.
pub fn own_ipv6_keys(port: &str) -> Vec<String> {
    let own = Path::new(IPV6).join(port);
    let default = Path::new(IPV6).join("default");
    let mut keys = Vec::new();
    for key in sysfs::names(&own) {
        if key != "mtu" && sysfs::text(own.join(&key)) != sysfs::text(default.join(&key)) {
            keys.push(format!("net.ipv6.conf.{port}.{key}"));
        }
    }
    keys
}
