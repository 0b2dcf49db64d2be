//! The files that each hold one profile: NetworkManager's keyfiles, networkd's `.network` files, and `ifcfg-*`.

use std::path::Path;

use super::claim::{self, Claim, File, Port};
use crate::plan::state::Manager;

const FOLDERS: [(Manager, &str); 4] = [
    (
        Manager::NetworkManager,
        "etc/NetworkManager/system-connections",
    ),
    (Manager::Networkd, "etc/systemd/network"),
    (Manager::Ifcfg, "etc/sysconfig/network-scripts"),
    (Manager::Ifcfg, "etc/sysconfig/network"),
];
const COPIES: [&str; 6] = ["~", ".bak", ".old", ".orig", ".rpmnew", ".rpmsave"];
/// The keys by which a `.network` file makes other devices on its port.
const STACKING: [&str; 6] = ["VLAN", "MACVLAN", "MACVTAP", "IPVLAN", "VXLAN", "Tunnel"];

pub fn files(root: &Path) -> Vec<File> {
    let of_folder = |(manager, folder): (Manager, &str)| {
        let paths = claim::within(&root.join(folder)).into_iter();
        paths
            .filter(move |path| is_read(manager, name(path)))
            .filter_map(move |path| claim::read(manager, path))
    };
    FOLDERS.into_iter().flat_map(of_folder).collect()
}

fn name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

fn is_read(manager: Manager, name: &str) -> bool {
    match manager {
        Manager::Networkd => {
            name.ends_with(".network") && name != self::name(Path::new(claim::NETWORKD))
        }
        Manager::Ifcfg => {
            name.starts_with("ifcfg-") && !COPIES.iter().any(|ending| name.ends_with(ending))
        }
        _ => !name.ends_with('~'),
    }
}

pub fn claim(file: &File, ports: &[Port], others: &[Port]) -> Option<Claim> {
    let text = String::from_utf8_lossy(&file.text);
    let values = |sections: &[&str], key: &str| values(&text, sections, key);
    let (mut names, macs) = match file.manager {
        Manager::Networkd => (
            values(&["[Match]"], "Name"),
            [
                values(&["[Match]"], "MACAddress"),
                values(&["[Match]"], "PermanentMACAddress"),
            ]
            .concat(),
        ),
        Manager::Ifcfg => (values(&[""], "DEVICE"), values(&[""], "HWADDR")),
        _ if values(&["[connection]"], "type") == ["vlan"] => return None,
        _ => (
            values(&["[connection]", "[match]"], "interface-name"),
            values(&["[ethernet]", "[802-3-ethernet]"], "mac-address"),
        ),
    };
    if file.manager == Manager::Ifcfg {
        let by_its_name = name(&file.path)
            .strip_prefix("ifcfg-")
            .filter(|_| names.is_empty() && macs.is_empty());
        names = names
            .into_iter()
            .chain(by_its_name)
            .filter_map(|name| name.split(':').next())
            .collect();
    }
    let selects = |port: &Port| {
        (!names.is_empty() || !macs.is_empty())
            && (names.is_empty() || names.iter().any(|pattern| port.fits(pattern)))
            && (macs.is_empty() || macs.iter().any(|mac| port.has_mac(mac)))
    };
    ports.iter().find(|port| selects(port))?;
    Some(
        match STACKING
            .iter()
            .find_map(|key| values(&["[Network]"], key).pop())
        {
            _ if others.iter().any(selects) => Claim::Shared,
            Some(device) => Claim::Entangled(format!("it also makes {device} on the port")),
            None => Claim::Whole,
        },
    )
}

/// The words of every line that sets `key` in one of these sections. Before any heading, the section is "".
fn values<'a>(text: &'a str, sections: &[&str], key: &str) -> Vec<&'a str> {
    let mut section = "";
    let mut words = Vec::new();
    for line in text.lines().map(str::trim) {
        match line.split_once('=') {
            None if line.starts_with('[') => section = line,
            Some((name, value)) if name.trim() == key && sections.contains(&section) => {
                let listed = value
                    .split([' ', '\t', ';', '"', '\''])
                    .filter(|word| !word.is_empty());
                words.extend(listed.take_while(|word| !word.starts_with('#')));
            }
            _ => {}
        }
    }
    words
}
