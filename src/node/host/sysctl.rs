//! A port's IPv4 sysctls.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::plan::setting::Sysctl;

fn path(port: &str, key: Sysctl) -> PathBuf {
    Path::new("/proc/sys/net/ipv4/conf").join(port).join(key.to_string())
}

pub fn read(port: &str, key: Sysctl) -> io::Result<i32> {
    fs::read_to_string(path(port, key))?.trim().parse().map_err(io::Error::other)
}

pub fn write(port: &str, key: Sysctl, value: i32) -> io::Result<()> {
    fs::write(path(port, key), value.to_string())
}
