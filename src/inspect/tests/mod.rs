//! Machines for the tests, and the rendered output.

mod findings;
mod verdicts;

use super::*;
use crate::fabric::RoceVersion;
use crate::facts::machine::{Bridge, Cpu, Function, Gpu, IdleState, Iommu, Netdev, PcieLink};

const GEN3_X16: PcieLink = PcieLink {
    speed_mts: Some(8000),
    width: Some(16),
    max_speed_mts: Some(8000),
    max_width: Some(16),
};
const NIC: &str = "0000:03:00.0";

/// `path` is the host bridge's bus, the bridges and the function, less their domain.
fn function(path: &str, numa_node: u32, id: &str) -> Function {
    let mut parts: Vec<String> = path.split(' ').map(|part| format!("0000:{part}")).collect();
    Function {
        root: Some(format!("pci{}", parts.remove(0))),
        address: parts.pop().unwrap(),
        upstream: parts,
        id: Some(id.into()),
        numa_node: Some(numa_node),
        link: GEN3_X16,
        iommu: Some(Iommu::Passthrough),
        ..Default::default()
    }
}

/// Two sockets, one dual-port card, and a GPU at each distance from it. Nothing is wrong.
fn server() -> Machine {
    let card = |n: u8| Card {
        pci: function(
            &format!("00 00:01.0 01:00.0 02:00.0 03:00.{n}"),
            0,
            "15b3:1017",
        ),
        rdma_devices: vec![format!("mlx5_{n}")],
        firmware: Some("16.35.2000".into()),
        roce_versions: Some(vec![RoceVersion::V1, RoceVersion::V2]),
        netdevs: vec![Netdev {
            name: format!("ens1f{n}"),
            speed_mbps: Some(25_000),
        }],
        ..Default::default()
    };
    let places = [
        ("00 00:01.0 01:00.0 02:01.0 04:00.0", 0),
        ("00 00:01.0 01:00.0 02:02.0 05:00.0 06:00.0 07:00.0", 0),
        ("00 00:02.0 08:00.0", 0),
        ("40 40:01.0 41:00.0", 0),
        ("80 80:01.0 81:00.0", 1),
    ];
    let gpus = places.map(|(path, node)| Gpu {
        pci: function(path, node, "10de:20b0"),
        geforce: Some(false),
    });
    let cards = vec![card(0), card(1)];
    let above: BTreeSet<&String> = gpus
        .iter()
        .flat_map(|gpu| &gpu.pci.upstream)
        .chain(&cards[0].pci.upstream)
        .collect();
    let bridge = |address: &String| Bridge {
        address: address.clone(),
        link: GEN3_X16,
        acs_redirect: Some(false),
    };
    Machine {
        cpu: Cpu {
            sockets: Some(2),
            numa_nodes: Some(2),
            governors: vec!["performance".into()],
            ..Default::default()
        },
        peermem: Some(true),
        bridges: above.into_iter().map(bridge).collect(),
        gpus: gpus.into(),
        cards,
        ..Default::default()
    }
}

fn changed(change: impl FnOnce(&mut Machine)) -> Machine {
    let mut machine = server();
    change(&mut machine);
    machine
}

fn bridge<'a>(machine: &'a mut Machine, address: &str) -> &'a mut Bridge {
    machine
        .bridges
        .iter_mut()
        .find(|bridge| bridge.address.ends_with(address))
        .unwrap()
}

#[test]
fn several_machines_are_drawn_within_the_page_and_obey_no_escape() {
    let troubled = changed(|machine| {
        machine.product = Some("Rack\x1b[2J 9".into());
        machine
            .cards
            .iter_mut()
            .for_each(|card| card.pci.link.width = Some(4));
        machine.cpu.deepest_idle = Some(IdleState {
            name: "C6".into(),
            exit_us: 133,
        });
        bridge(machine, "02:02.0").acs_redirect = Some(true);
    });
    let text = crate::inspect::text::render(
        &Inspection::of([("n1".into(), troubled), ("n2".into(), Machine::default())]),
        &Default::default(),
    );
    assert!(
        text.lines()
            .all(|line| line.chars().count() <= 100 && !line.contains('\x1b'))
    );
    insta::assert_snapshot!(text);
}

#[test]
fn the_json_has_the_contracts_fields() {
    let json = serde_json::to_value(Inspection::of([("n1".into(), server())])).unwrap();
    let first =
        ["gpu", "nic", "path", "verdict"].map(|key| json["gpu_paths"][0][key].as_str().unwrap());
    assert_eq!(first, ["0000:04:00.0", NIC, "PIX", "best"]);
    assert_eq!(
        [&json["gpu_paths"], &json["gpu_peers"]].map(|list| list.as_array().unwrap().len()),
        [10, 10]
    );
    assert_eq!(json["machines"][0]["root_complexes"], 2);
}
