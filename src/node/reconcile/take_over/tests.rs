//! These edit files in a folder of their own, and tell no manager.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use super::*;
use crate::node::host::sysfs;
use crate::plan::state::AppliedFabric;

const NETPLAN: &str = "etc/netplan/40.yaml";
const PROFILE: &str = "etc/NetworkManager/system-connections/w.nmconnection";
const BOTH: &str = "network:\n  ethernets:\n    w:\n      auth: {password: sesame}\n    e: {mtu: 9000}\n    mgmt: {}\n";

struct Node {
    root: PathBuf,
    state: NodeState,
    _folder: tempfile::TempDir,
}

fn id(name: &str) -> PortId {
    PortId {
        name: name.into(),
        mac: Mac([2, 0, 0, 0, 0, name.as_bytes()[0]]),
        pci: None,
    }
}

impl Node {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let fabrics = ["w", "e"]
            .map(|port| AppliedFabric {
                ports: vec![id(port)],
                ..AppliedFabric::default()
            })
            .into();
        let node = Self {
            root: folder.path().canonicalize().unwrap(),
            state: NodeState {
                fabrics,
                ..NodeState::default()
            },
            _folder: folder,
        };
        node.write(NETPLAN, BOTH);
        node.write(PROFILE, "[connection]\ninterface-name=w\n");
        node
    }

    fn system(&self) -> System<'_> {
        let port = |name: &str| Port {
            names: vec![name.into()],
            mac: Some(id(name).mac),
            driver: None,
        };
        System {
            root: &self.root,
            ports: ["w", "e", "mgmt"].map(port).into(),
        }
    }

    fn write(&self, file: &str, text: &str) {
        let path = self.root.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o660)).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.root.join(file)).unwrap()
    }

    /// Every file's name, inode, mode and text.
    fn files(&self) -> Vec<(String, u64, u32, String)> {
        let folders = [NETPLAN, PROFILE].map(|file| self.root.join(file).with_file_name(""));
        let paths = folders.iter().flat_map(|folder| {
            sysfs::names(folder)
                .into_iter()
                .map(|name| (folder.join(&name), name))
        });
        let described = |(path, name)| {
            let metadata = fs::metadata(&path).unwrap();
            (
                name,
                metadata.ino(),
                metadata.mode(),
                fs::read_to_string(path).unwrap(),
            )
        };
        paths.map(described).collect()
    }

    /// Returns what was shown beforehand, and what was said to be left.
    fn go(&mut self, from: &NodeState, next: NodeState) -> (Vec<FileEdit>, Vec<String>) {
        let edits = self.system().edits(&from.taken(), &next.taken()).unwrap();
        edits.iter().for_each(|edit| edit.make().unwrap());
        self.state = next;
        (
            edits.iter().filter_map(Edit::shown).collect(),
            edits.iter().filter_map(Edit::left).collect(),
        )
    }

    fn take(&mut self, port: &str) -> Vec<FileEdit> {
        let (mut previous, mut next) = (self.state.clone(), self.state.clone());
        assert_eq!(
            self.system().take(&mut previous, &mut next, &[id(port)]),
            [""; 0]
        );
        self.go(&previous, next).0
    }

    fn give_back(&mut self, port: &str) -> Vec<String> {
        let mut next = self.state.clone();
        next.fabrics
            .iter_mut()
            .for_each(|fabric| fabric.taken.retain(|taken| taken.port != id(port).mac));
        self.go(&self.state.clone(), next).1
    }

    fn claimed(&self) -> usize {
        self.system().claims(&[id("w"), id("e")]).0.len()
    }
}

#[test]
fn two_fabrics_take_from_one_file_and_the_last_to_go_leaves_the_very_files_that_were_there() {
    for order in [["w", "e"], ["e", "w"]] {
        let mut node = Node::new();
        let before = node.files();
        assert_eq!(
            node.take("w")[1].lines,
            ["    w:", "(a line that may hold a secret)"]
        );
        assert_eq!(node.claimed(), 1);
        node.take("e");
        assert_eq!((node.claimed(), node.take("e")), (0, Vec::new()));
        assert!(
            node.files()
                .iter()
                .all(|(_, _, mode, _)| mode & 0o777 == 0o660)
        );
        node.give_back(order[0]);
        assert_eq!(node.claimed(), if order[0] == "w" { 2 } else { 1 });
        assert_eq!(node.give_back(order[1]), [""; 0]);
        assert_eq!(node.files(), before);
    }
}

#[test]
fn an_edit_made_meanwhile_is_kept_and_the_ports_return_beside_it() {
    let mut node = Node::new();
    node.take("e");
    node.write(
        NETPLAN,
        &node
            .read(NETPLAN)
            .replace("mgmt: {}", "mgmt: {dhcp4: true}"),
    );
    assert_eq!(node.give_back("e"), [""; 0]);
    assert_eq!(
        (node.read(NETPLAN), node.files().len()),
        (BOTH.replace("mgmt: {}", "mgmt: {dhcp4: true}"), 2)
    );
}

#[test]
fn a_file_that_was_replaced_or_has_the_port_anew_is_left_and_so_is_its_original() {
    for edit in [
        |_| "network: {version: 2}\n".to_owned(),
        |text: String| text + "    e: {dhcp4: true}\n",
    ] {
        let mut node = Node::new();
        node.take("e");
        let theirs = edit(node.read(NETPLAN));
        node.write(NETPLAN, &theirs);
        assert!(node.give_back("e")[0].ends_with("/.40.yaml.before-hopring"));
        assert_eq!(
            [
                node.read(NETPLAN),
                node.read("etc/netplan/.40.yaml.before-hopring")
            ],
            [theirs, BOTH.into()]
        );
    }
}

#[test]
fn a_file_that_was_written_anew_is_taken_again_and_neither_original_is_lost() {
    let mut node = Node::new();
    node.take("e");
    let anew = "network:\n  ethernets:\n    e: {dhcp4: true}\n";
    node.write(NETPLAN, anew);
    node.take("e");
    assert_eq!(node.claimed(), 1);
    node.give_back("e");
    assert_eq!(
        [
            node.read(NETPLAN),
            node.read("etc/netplan/.40.yaml.before-hopring.1")
        ],
        [anew, BOTH]
    );
}
