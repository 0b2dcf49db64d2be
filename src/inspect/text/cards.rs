//! A few lines on each network function.

use super::text::{Page, known, label, model};
use crate::facts::machine::{Card, Machine};
use crate::facts::pcie_link;

const INDENT: &str = "        ";

pub fn write(page: &mut Page, machine: &Machine) {
    page.heading(if machine.cards.is_empty() {
        "Cards: none found"
    } else {
        "Cards"
    });
    for card in &machine.cards {
        let name = label(machine, &card.pci.address).unwrap_or_else(|| "-".into());
        let netdevs = card.netdevs.iter().map(|netdev| match netdev.speed_mbps {
            Some(speed) => format!(", {} at {}", netdev.name, pcie_link::gigabits(speed.into())),
            None => format!(", {}", netdev.name),
        });
        let title = format!(
            "{} {}{}",
            card.pci.address,
            model(&card.pci),
            netdevs.collect::<String>()
        );
        page.wrapped(&format!("  {name:<5} "), &title);
        page.wrapped(
            INDENT,
            &format!("{}, NUMA node {}", rdma(card), known(card.pci.numa_node)),
        );
        page.wrapped(INDENT, &pcie(machine, card));
    }
}

fn rdma(card: &Card) -> String {
    let devices = card.rdma_devices.join(", ");
    let roce = match card.roce_versions.as_deref() {
        None => "RoCE versions unknown".into(),
        Some([]) => "InfiniBand".into(),
        Some(versions) => format!(
            "RoCE {}",
            Vec::from_iter(versions.iter().map(ToString::to_string)).join(" and ")
        ),
    };
    match card.soft {
        _ if devices.is_empty() => "no RDMA device".into(),
        true => format!("{devices} (Soft-RoCE), {roce}"),
        false => format!(
            "{devices}, firmware {}, {roce}",
            known(card.firmware.as_ref())
        ),
    }
}

fn pcie(machine: &Machine, card: &Card) -> String {
    let link = card.pci.link;
    let state = format!("PCIe {link} (maximum {})", link.at_maximum());
    let Some((_, _, capacity)) =
        pcie_link::narrowest(machine, card).filter(|_| link.capacity_mbps().is_some())
    else {
        return state;
    };
    if !pcie_link::is_real(machine, card) {
        return format!("{state}, a nominal figure");
    }
    let siblings = machine
        .cards
        .iter()
        .filter(|other| other.pci.slot() == card.pci.slot());
    let need: u64 = siblings
        .map(|card| u64::from(pcie_link::port_speeds(card)))
        .sum();
    let need = match need {
        0 => "port speeds unknown".into(),
        _ => format!("the card's ports need {}", pcie_link::gigabits(need)),
    };
    format!(
        "{state}, {} to the CPU; {need}",
        pcie_link::gigabits(capacity)
    )
}
