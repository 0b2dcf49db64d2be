//! What a card's PCIe link can carry, and whether the figures that it reports mean anything.

use super::machine::{Card, Machine, PcieLink};

/// Intel's X722 is inside the chipset and reports one slow lane whatever it can carry.
const NOMINAL_LINKS: [&str; 6] = [
    "8086:37ce",
    "8086:37cf",
    "8086:37d0",
    "8086:37d1",
    "8086:37d2",
    "8086:37d3",
];

/// False for an emulated device. A card passed through to a guest reports its real link.
pub fn is_real(machine: &Machine, card: &Card) -> bool {
    let nominal = card
        .pci
        .id
        .as_deref()
        .is_some_and(|id| NOMINAL_LINKS.contains(&id));
    !nominal && (!machine.virtualised || card.has_hardware_rdma())
}

/// The narrowest known link between the card and the CPU, with its device's address and its Mb/s.
pub fn narrowest<'a>(machine: &'a Machine, card: &'a Card) -> Option<(&'a str, PcieLink, u64)> {
    let mut links = vec![(card.pci.address.as_str(), card.pci.link)];
    if !machine.virtualised {
        for bridge in card.pci.upstream.iter().filter_map(|at| machine.bridge(at)) {
            links.push((&bridge.address, bridge.link));
        }
    }
    links
        .into_iter()
        .filter_map(|(at, link)| Some((at, link, link.capacity_mbps()?)))
        .min_by_key(|(_, _, mbps)| *mbps)
}

/// The known speeds of the function's ports together, in Mb/s.
pub fn port_speeds(card: &Card) -> u32 {
    card.netdevs
        .iter()
        .filter_map(|netdev| netdev.speed_mbps)
        .fold(0, u32::saturating_add)
}

pub fn gigabits(mbps: u64) -> String {
    let gbps = mbps as f64 / 1000.0;
    let rounded = if gbps < 100.0 {
        (gbps * 10.0).round() / 10.0
    } else {
        gbps.round()
    };
    format!("{rounded} Gb/s")
}
