//! Reads small sysfs trees made for the purpose.

use std::fs;
use std::os::unix::fs::symlink;

use super::*;
use crate::fabric::RoceVersion;
use crate::facts::machine::{IdleState, Iommu, PcieLink};

struct Tree(tempfile::TempDir);

impl Tree {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn place(&self, path: &str) -> PathBuf {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn files(&self, folder: &str, files: &[(&str, &str)]) {
        for (name, text) in files {
            fs::write(self.place(&format!("{folder}/{name}")), format!("{text}\n")).unwrap();
        }
    }

    fn link(&self, at: &str, target: &str) {
        let target = self.place(target);
        fs::create_dir_all(&target).unwrap();
        symlink(target, self.place(at)).unwrap();
    }

    /// Adds a function at `path` under the host bridge and returns its folder.
    fn pci(&self, path: &str, class: &str, id: &str) -> String {
        let (folder, (vendor, device)) = (
            format!("devices/pci0000:00/{path}"),
            id.split_once(':').unwrap(),
        );
        let hex = [
            format!("0x{class}00"),
            format!("0x{vendor}"),
            format!("0x{device}"),
        ];
        self.files(
            &folder,
            &[("class", &hex[0]), ("vendor", &hex[1]), ("device", &hex[2])],
        );
        self.link(
            &format!("bus/pci/devices/{}", path.rsplit('/').next().unwrap()),
            &folder,
        );
        folder
    }

    fn read(&self) -> Machine {
        let database = "\n10de  NVIDIA\n\t2230  GA102GL [RTX A6000]\n\t2489  GA104 [GeForce RTX 3060 Ti]\n\
                        10df  Other\n\t7777  Not [NVIDIA's]\n";
        read_named(self.0.path(), &Names(database.into()))
    }
}

#[test]
fn a_card_is_read_with_its_link_its_devices_and_only_its_own_bridges() {
    let tree = Tree::new();
    tree.pci("0000:00:01.0", "0604", "8086:2030");
    tree.pci("0000:00:02.0", "0604", "8086:2030");
    tree.pci("0000:00:02.0/0000:02:00.0", "0108", "144d:a808");
    let card = tree.pci("0000:00:01.0/0000:01:00.0", "0200", "15b3:1017");
    tree.files(
        &card,
        &[
            ("current_link_speed", "2.5 GT/s"),
            ("max_link_speed", "8.0 GT/s PCIe"),
        ],
    );
    tree.files(
        &card,
        &[("current_link_width", "8"), ("max_link_width", "16")],
    );
    tree.files(&card, &[("numa_node", "1"), ("iommu_group/type", "DMA-FQ")]);
    tree.link("class/infiniband/mlx5_0/device", &card);
    tree.files(
        "class/infiniband/mlx5_0",
        &[("fw_ver", "16.35.2000"), ("ports/1/link_layer", "Ethernet")],
    );
    tree.files(
        "class/infiniband/mlx5_0/ports/1/gid_attrs/types",
        &[("0", "IB/RoCE v1"), ("1", "RoCE v2")],
    );
    tree.link("class/net/east0/device", &card);
    tree.files(
        "class",
        &[
            ("net/east0/speed", "100000"),
            ("infiniband/rxe0/parent", "east0"),
        ],
    );

    let machine = tree.read();
    let card = machine.card("0000:01:00.0").unwrap();
    let link = PcieLink {
        speed_mts: Some(2500),
        width: Some(8),
        max_speed_mts: Some(8000),
        max_width: Some(16),
    };
    assert_eq!(
        (card.pci.link, card.pci.numa_node, card.pci.iommu),
        (link, Some(1), Some(Iommu::Translating))
    );
    assert_eq!(
        (card.pci.model.as_deref(), card.firmware.as_deref()),
        (Some("ConnectX-5"), Some("16.35.2000"))
    );
    assert_eq!(
        (card.pci.root.as_deref(), card.pci.upstream.join(" ")),
        (Some("pci0000:00"), "0000:00:01.0".into())
    );
    assert_eq!(
        (card.soft, card.rdma_devices.join(" ")),
        (false, "mlx5_0".into())
    );
    assert_eq!(
        card.roce_versions,
        Some(vec![RoceVersion::V1, RoceVersion::V2])
    );
    assert_eq!(card.netdevs[0].speed_mbps, Some(100_000));
    assert_eq!(
        (
            machine.cards.len(),
            machine.bridges.len(),
            machine.bridges[0].acs_redirect
        ),
        (1, 1, None)
    );
    assert_eq!(
        serde_json::from_value::<Machine>(serde_json::to_value(&machine).unwrap()).unwrap(),
        machine
    );
}

#[test]
fn soft_roce_makes_a_card_of_its_netdevs_function_and_placeholders_are_unknown() {
    let tree = Tree::new();
    let port = tree.pci("0000:00:03.0", "0200", "1af4:1041");
    tree.pci("0000:00:04.0", "0200", "1af4:1041");
    tree.files(
        &port,
        &[
            ("numa_node", "-1"),
            ("current_link_speed", "Unknown"),
            ("max_link_width", "255"),
        ],
    );
    tree.link("class/net/east0/device", &format!("{port}/virtio1"));
    tree.files(
        "class",
        &[
            ("net/east0/speed", "-1"),
            ("infiniband/rxe0/parent", "east0"),
        ],
    );

    let machine = tree.read();
    let [soft, plain] = &machine.cards[..] else {
        panic!("{:?}", machine.cards)
    };
    assert!(machine.virtualised && soft.soft && !plain.soft && plain.rdma_devices.is_empty());
    assert_eq!(soft.rdma_devices, ["rxe0"]);
    assert_eq!(
        (
            soft.pci.link,
            soft.pci.numa_node,
            soft.netdevs[0].speed_mbps
        ),
        (PcieLink::default(), None, None)
    );
}

#[test]
fn accelerators_are_gpus_and_console_chips_are_not() {
    let tree = Tree::new();
    let consoles = ["1002:515e", "1002:4752", "1a03:2000", "102b:0522"].map(|id| ("0300", id));
    let others = [
        ("0403", "10de:1aef"),
        ("0680", "10de:1af1"),
        ("1200", "1002:74a1"),
        ("0302", "10de:2330"),
    ];
    let desktop = ["10de:2684", "10de:2489", "10de:2230", "10de:7777"].map(|id| ("0300", id));
    for (slot, (class, id)) in [consoles, others, desktop].concat().into_iter().enumerate() {
        tree.pci(&format!("0000:00:{slot:02x}.0"), class, id);
    }
    let gpus = tree.read().gpus;
    let found: Vec<_> = gpus
        .iter()
        .map(|gpu| (gpu.pci.id.as_deref().unwrap(), gpu.geforce))
        .collect();
    let (yes, no) = (Some(true), Some(false));
    let nvidia = [
        ("10de:2330", no),
        ("10de:2684", yes),
        ("10de:2489", yes),
        ("10de:2230", no),
        ("10de:7777", None),
    ];
    assert_eq!(found, [&[("1002:74a1", no)][..], &nvidia].concat());
}

#[test]
fn a_disabled_idle_state_is_not_the_deepest() {
    let tree = Tree::new();
    for (cpu, governor) in [("0", "performance"), ("1", "schedutil")] {
        let folder = format!("devices/system/cpu/cpu{cpu}");
        tree.files(
            &folder,
            &[
                ("topology/physical_package_id", cpu),
                ("cpufreq/scaling_governor", governor),
            ],
        );
        tree.files(
            &format!("{folder}/cpuidle/state1"),
            &[("name", "C1"), ("latency", "2"), ("disable", "0")],
        );
        tree.files(
            &format!("{folder}/cpuidle/state2"),
            &[("name", "C6"), ("latency", "133"), ("disable", "1")],
        );
    }
    let cpu = tree.read().cpu;
    assert_eq!(
        (cpu.sockets, cpu.governors.join(" ")),
        (Some(2), "performance schedutil".into())
    );
    assert_eq!(
        cpu.deepest_idle,
        Some(IdleState {
            name: "C1".into(),
            exit_us: 2
        })
    );
}

#[test]
fn gpu_modules_are_unknown_until_the_tree_lists_modules() {
    let tree = Tree::new();
    assert_eq!(tree.read(), Machine::default());
    tree.files("module", &[("nvidia/taint", "POE")]);
    assert_eq!(
        (tree.read().peermem, tree.read().nvidia_open),
        (Some(false), Some(false))
    );
    tree.files(
        "module",
        &[("nvidia/taint", "OE"), ("nvidia_peermem/version", "550")],
    );
    assert_eq!(
        (tree.read().peermem, tree.read().nvidia_open),
        (Some(true), Some(true))
    );
}

#[test]
fn a_root_is_found_in_a_folder_or_its_sys_and_nowhere_else() {
    let tree = Tree::new();
    tree.files(
        "copy/sys/class/dmi/id",
        &[("product_name", "NVIDIA_DGX_Spark")],
    );
    let sys = tree.place("copy/sys");
    assert_eq!(
        [find_root(&sys), find_root(&tree.place("copy"))],
        [Some(sys.clone()), Some(sys.clone())]
    );
    assert_eq!(find_root(tree.0.path()), None);
    assert!(read(&sys).is_dgx_spark());
}
