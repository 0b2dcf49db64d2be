//! A few lines on each network function.

use super::lines::Lines;
use super::names::{known, label, model};
use crate::facts::machine::{Card, Machine};
use crate::facts::pcie_link;

const INDENT: &str = "        ";

pub fn write(out: &mut Lines, machine: &Machine) {
    if machine.cards.is_empty() {
        out.heading("Cards: none found");
        return;
    }
    out.heading("Cards");
    for card in &machine.cards {
        let name = label(machine, &card.pci.address).unwrap_or_else(|| "-".into());
        out.wrapped(&format!("  {name:<5} "), &title(card));
        let numa_node = known(card.pci.numa_node);
        out.wrapped(INDENT, &format!("{}, NUMA node {numa_node}", rdma(card)));
        out.wrapped(INDENT, &pcie(machine, card));
    }
}

fn title(card: &Card) -> String {
    let mut title = format!("{} {}", card.pci.address, model(&card.pci));
    for netdev in &card.netdevs {
        title += &format!(", {}", netdev.name);
        if let Some(speed) = netdev.speed_mbps {
            title += &format!(" at {}", pcie_link::gigabits(speed.into()));
        }
    }
    title
}

fn rdma(card: &Card) -> String {
    let devices = card.rdma_devices.join(", ");
    if devices.is_empty() {
        return "no RDMA device".into();
    }
    let roce = match card.roce_versions.as_deref() {
        None => "RoCE versions unknown".into(),
        Some([]) => "InfiniBand".into(),
        Some(versions) => {
            let versions: Vec<String> = versions.iter().map(ToString::to_string).collect();
            format!("RoCE {}", versions.join(" and "))
        }
    };
    if card.soft {
        format!("{devices} (Soft-RoCE), {roce}")
    } else {
        format!(
            "{devices}, firmware {}, {roce}",
            known(card.firmware.as_ref())
        )
    }
}

fn pcie(machine: &Machine, card: &Card) -> String {
    let link = card.pci.link;
    let state = format!("PCIe {link} (maximum {})", link.at_maximum());
    if link.capacity_mbps().is_none() {
        return state;
    }
    let Some((_, _, capacity)) = pcie_link::narrowest(machine, card) else {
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
