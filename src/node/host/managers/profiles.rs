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
    let mut files = Vec::new();
    for (manager, folder) in FOLDERS {
        for path in claim::within(&root.join(folder)) {
            if is_read(manager, name(&path)) {
                files.extend(claim::read(manager, path));
            }
        }
    }
    files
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

/// The patterns of names, and the MAC addresses, by which a profile selects its ports.
struct Selector<'a> {
    names: Vec<&'a str>,
    macs: Vec<&'a str>,
}

impl<'a> Selector<'a> {
    fn of_networkd(text: &'a str) -> Self {
        let mut macs = values(text, &["[Match]"], "MACAddress");
        macs.extend(values(text, &["[Match]"], "PermanentMACAddress"));
        Self {
            names: values(text, &["[Match]"], "Name"),
            macs,
        }
    }

    fn of_ifcfg(path: &'a Path, text: &'a str) -> Self {
        let mut names = values(text, &[""], "DEVICE");
        let macs = values(text, &[""], "HWADDR");
        if names.is_empty() && macs.is_empty() {
            names.extend(name(path).strip_prefix("ifcfg-"));
        }
        let names = names.into_iter().map(claim::without_label).collect();
        Self { names, macs }
    }

    fn of_keyfile(text: &'a str) -> Self {
        Self {
            names: values(text, &["[connection]", "[match]"], "interface-name"),
            macs: values(text, &["[ethernet]", "[802-3-ethernet]"], "mac-address"),
        }
    }

    fn selects(&self, port: &Port) -> bool {
        let Self { names, macs } = self;
        (!names.is_empty() || !macs.is_empty())
            && (names.is_empty() || names.iter().any(|pattern| port.fits(pattern)))
            && (macs.is_empty() || macs.iter().any(|mac| port.has_mac(mac)))
    }
}

pub fn claim(file: &File, ports: &[Port], others: &[Port]) -> Option<Claim> {
    let text = String::from_utf8_lossy(&file.text);
    let selector = match file.manager {
        Manager::Networkd => Selector::of_networkd(&text),
        Manager::Ifcfg => Selector::of_ifcfg(&file.path, &text),
        _ if values(&text, &["[connection]"], "type") == ["vlan"] => return None,
        _ => Selector::of_keyfile(&text),
    };
    if !ports.iter().any(|port| selector.selects(port)) {
        return None;
    }
    if others.iter().any(|other| selector.selects(other)) {
        return Some(Claim::Shared);
    }
    for key in STACKING {
        if let Some(device) = values(&text, &["[Network]"], key).pop() {
            return Some(Claim::Entangled(format!(
                "it also makes {device} on the port"
            )));
        }
    }
    Some(Claim::Whole)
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
