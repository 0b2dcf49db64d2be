//! The things about a machine that slow its fabric. What is merely unknown gives no finding.

use std::collections::{BTreeMap, BTreeSet};

use super::{gpudirect, path};
use crate::facts::machine::{Card, Cpu, Machine, PcieLink};
use crate::facts::pcie_link;
use crate::record::finding::{Code, Finding, Severity};

/// Waking from a state slower than this takes several times a RoCE round trip.
const DEEP_IDLE_US: u32 = 20;
/// Drivers under which `powersave` still raises the clock with load.
const SELF_SCALING: [&str; 2] = ["intel_pstate", "amd-pstate-epp"];

/// `ports` has each fabric port's PCI address and its link speed in Mb/s, 0 if that is not known.
pub fn fabric_findings(
    node: &str,
    machine: &Machine,
    ports: &[(impl AsRef<str>, u32)],
) -> Vec<Finding> {
    let cards: Vec<(&Card, u32)> = ports
        .iter()
        .filter_map(|(address, speed)| Some((machine.card(address.as_ref())?, *speed)))
        .collect();
    let mut slots: BTreeMap<&str, (&Card, u64)> = BTreeMap::new();
    for (card, speed) in cards
        .iter()
        .filter(|(card, _)| pcie_link::is_real(machine, card))
    {
        slots.entry(card.pci.slot()).or_insert((card, 0)).1 += u64::from(*speed);
    }
    let links = slots
        .into_values()
        .flat_map(|(card, need)| [degraded(machine, card), too_slow(machine, card, need)]);
    let cards: Vec<&Card> = cards.iter().map(|(card, _)| *card).collect();
    let others = peer_obstacles(machine, &cards)
        .into_iter()
        .chain([governor(&machine.cpu), idle(&machine.cpu)]);
    links
        .chain(others)
        .flatten()
        .map(|finding| finding.on(node))
        .collect()
}

fn degraded(machine: &Machine, card: &Card) -> Option<Finding> {
    let (address, link) = (&card.pci.address, card.pci.link);
    link.is_below_maximum().then(|| {
        let above = card
            .pci
            .upstream
            .last()
            .filter(|_| !machine.virtualised)
            .and_then(|at| machine.bridge(at));
        let slot = above.map(|bridge| bridge.link.at_maximum());
        let lesser = |slot: &PcieLink| {
            let both = slot.capacity_mbps().zip(link.at_maximum().capacity_mbps());
            both.is_some_and(|(slot, card)| slot < card)
        };
        let fix = match slot.filter(lesser) {
            Some(slot) => {
                format!("Its slot gives at most {slot}. Move the card to a faster or wider slot.")
            }
            None => {
                "Reseat the card and its riser, and check the slot's lanes and speed in the BIOS."
                    .into()
            }
        };
        let cause = format!(
            "The card at {address} runs at PCIe {link}, and can do {}.",
            link.at_maximum()
        );
        Finding::warning(Code::PcieDegraded, cause, fix)
    })
}

fn too_slow(machine: &Machine, card: &Card, need: u64) -> Option<Finding> {
    let (at, narrowest, capacity) =
        pcie_link::narrowest(machine, card).filter(|(_, _, capacity)| *capacity < need)?;
    let address = &card.pci.address;
    let place = if at == address {
        String::new()
    } else {
        format!(" at the bridge {at}")
    };
    let (capacity, need) = (pcie_link::gigabits(capacity), pcie_link::gigabits(need));
    let cause = format!(
        "The ports of the card at {address} need {need}; PCIe {narrowest}{place} carries {capacity}."
    );
    let (severity, fix) = if at != address || narrowest.is_below_maximum() {
        (
            Severity::Warning,
            "Give the card a faster or wider link to the CPU.",
        )
    } else if machine.is_dgx_spark() {
        (
            Severity::Info,
            "A DGX Spark is built so. List both of each port's devices as rails, to use both links.",
        )
    } else {
        (
            Severity::Warning,
            "This is the card's limit. Expect less than line rate, or use one card for each port.",
        )
    };
    Some(Finding::new(severity, Code::PcieBottleneck, cause, fix))
}

fn peer_obstacles(machine: &Machine, cards: &[&Card]) -> [Option<Finding>; 2] {
    let (mut redirecting, mut translated) = (BTreeSet::new(), false);
    for (gpu, nic) in machine
        .gpus
        .iter()
        .flat_map(|gpu| cards.iter().map(move |nic| (gpu, *nic)))
    {
        if gpudirect::unsupported(machine, gpu, nic).is_none() {
            let path = path::between(machine, &gpu.pci, &nic.pci);
            redirecting.extend(
                path.bridges_with_acs(machine, Some(true))
                    .into_iter()
                    .map(str::to_owned),
            );
            translated |= gpudirect::is_translated(gpu, nic);
        }
    }
    let bridges = Vec::from_iter(redirecting).join(", ");
    let acs = Finding::warning(
        Code::AcsRedirect,
        format!("ACS on {bridges} sends traffic between a GPU and a fabric card up to the CPU."),
        "For GPUDirect RDMA, turn ACS off in the BIOS, unless virtual machines rely on it for isolation.",
    );
    let iommu = Finding::warning(
        Code::IommuTranslating,
        "The IOMMU translates addresses between a GPU and a fabric card, which can slow or stop GPUDirect RDMA.",
        "Boot with iommu=pt (iommu.passthrough=1 on Arm), unless you rely on the IOMMU's protection.",
    );
    [
        (!bridges.is_empty()).then_some(acs),
        translated.then_some(iommu),
    ]
}

fn governor(cpu: &Cpu) -> Option<Finding> {
    let slow: Vec<&str> = cpu
        .governors
        .iter()
        .map(String::as_str)
        .filter(|name| *name != "performance")
        .collect();
    let pinned = slow.contains(&"powersave")
        && cpu
            .frequency_driver
            .as_deref()
            .is_some_and(|driver| !SELF_SCALING.contains(&driver));
    let (severity, effect) = match pinned {
        true => (Severity::Warning, "holds the clock at its lowest"),
        false => (
            Severity::Info,
            "lowers the clock when idle and so adds latency",
        ),
    };
    let cause = format!(
        "The CPU governor is {}, which {effect}.",
        slow.join(" and ")
    );
    let fix = "Run `cpupower frequency-set -g performance`.";
    (!slow.is_empty()).then(|| Finding::new(severity, Code::CpuGovernor, cause, fix))
}

fn idle(cpu: &Cpu) -> Option<Finding> {
    let state = cpu
        .deepest_idle
        .as_ref()
        .filter(|state| state.exit_us > DEEP_IDLE_US)?;
    Some(Finding::info(
        Code::CpuIdleStates,
        format!(
            "The idle state {} is enabled and takes {} µs to wake from.",
            state.name, state.exit_us
        ),
        format!(
            "For programs that sleep between messages, run `cpupower idle-set -D {}`.",
            DEEP_IDLE_US + 1
        ),
    ))
}
