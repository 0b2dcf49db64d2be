//! Finds the files in which other network managers claim a port. They are reported, never edited.

use std::fs;
use std::path::{Path, PathBuf};

use super::sysfs;
use crate::plan::facts::Link;

const NETPLAN: [&str; 3] = ["/etc/netplan", "/lib/netplan", "/run/netplan"];
const PROFILES: [&str; 2] = ["/etc/NetworkManager/system-connections", "/etc/systemd/network"];
const IFUPDOWN: &str = "/etc/network/interfaces";

pub fn claims(link: &Link) -> Vec<String> {
    let within =
        |folder: &str| sysfs::names(folder).into_iter().map(|name| Path::new(folder).join(name)).collect::<Vec<_>>();
    let netplan =
        NETPLAN.into_iter().flat_map(within).filter(|file| file.extension().is_some_and(|ending| ending == "yaml"));
    let files = netplan.chain([PathBuf::from(IFUPDOWN)]).chain(within(&format!("{IFUPDOWN}.d")));
    let is_profile = |file: &PathBuf| {
        !file.ends_with("01-hopring.network") && file.extension().is_none_or(|ending| ending != "link")
    };
    let files = files.chain(PROFILES.into_iter().flat_map(within).filter(is_profile));
    let claims = |file: &PathBuf| fs::read(file).is_ok_and(|text| mentions(&String::from_utf8_lossy(&text), link));
    files.filter(claims).map(|file| file.display().to_string()).collect()
}

fn mentions(text: &str, link: &Link) -> bool {
    let mac = link.mac.map(|mac| mac.to_string());
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default());
    // ifupdown's `manual` is how one tells it to leave a port alone.
    let lines = lines.filter(|line| !line.contains("inet manual"));
    let words = lines.flat_map(|line| line.split(|c: char| c.is_whitespace() || "\"'[]{},=".contains(c)));
    words.map(|word| word.trim_end_matches(':')).any(|word| {
        let is_prefix =
            word.strip_suffix('*').is_some_and(|prefix| !prefix.is_empty() && link.name.starts_with(prefix));
        is_prefix
            || word == link.name
            || link.altnames.iter().any(|name| name == word)
            || Some(word.to_lowercase()) == mac
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_claimed_by_name_pattern_or_mac_but_not_by_a_comment_or_a_longer_name() {
        let link = Link { name: "enp1s0".into(), mac: "b8:ce:f6:00:00:02".parse().ok(), ..Link::default() };
        for text in
            ["  enp1s0:\n", "iface enp1s0 inet dhcp", "match: {name: \"enp*\"}", "macaddress: B8:CE:F6:00:00:02"]
        {
            assert!(mentions(text, &link), "{text}");
        }
        for text in ["# enp1s0:", "  enp1s0f1:", "source /etc/network/interfaces.d/*", "iface enp1s0 inet manual"] {
            assert!(!mentions(text, &link), "{text}");
        }
    }
}
