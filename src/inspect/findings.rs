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

/// What would slow the fabric on one machine.
/// `ports` has each fabric port's PCI address and its link speed in Mb/s, 0 if that is not known.
pub fn fabric_findings(
    node: &str,
    machine: &Machine,
    ports: &[(impl AsRef<str>, u32)],
) -> Vec<Finding> {
    let mut cards = Vec::new();
    // For each slot, its first function and the speed that all its ports need.
    let mut slots: BTreeMap<&str, (&Card, u64)> = BTreeMap::new();
    for (address, speed) in ports {
        let Some(card) = machine.card(address.as_ref()) else {
            continue;
        };
        cards.push(card);
        if pcie_link::is_real(machine, card) {
            let (_, need) = slots.entry(card.pci.slot()).or_insert((card, 0));
            *need += u64::from(*speed);
        }
    }
    let mut findings = Vec::new();
    for (card, need) in slots.into_values() {
        findings.extend(degraded(machine, card));
        findings.extend(too_slow(machine, card, need));
    }
    findings.extend(peer_obstacles(machine, &cards));
    findings.extend(governor(&machine.cpu));
    findings.extend(idle(&machine.cpu));
    findings
        .into_iter()
        .map(|finding| finding.on(node))
        .collect()
}

fn degraded(machine: &Machine, card: &Card) -> Option<Finding> {
    let link = card.pci.link;
    if !link.is_below_maximum() {
        return None;
    }
    let cause = format!(
        "The card at {} runs at PCIe {link}, and can do {}.",
        card.pci.address,
        link.at_maximum()
    );
    let fix = match lesser_slot(machine, card) {
        Some(slot) => {
            format!("Its slot gives at most {slot}. Move the card to a faster or wider slot.")
        }
        None => "Reseat the card and its riser, and check the slot's lanes and speed in the BIOS."
            .into(),
    };
    Some(Finding::warning(Code::PcieDegraded, cause, fix))
}

/// The best that the card's slot can do, if that is known to be less than the card can.
fn lesser_slot(machine: &Machine, card: &Card) -> Option<PcieLink> {
    if machine.virtualised {
        return None;
    }
    let slot = machine.bridge(card.pci.upstream.last()?)?.link.at_maximum();
    if slot.capacity_mbps()? >= card.pci.link.at_maximum().capacity_mbps()? {
        return None;
    }
    Some(slot)
}

fn too_slow(machine: &Machine, card: &Card, need: u64) -> Option<Finding> {
    let (at, narrowest, capacity) = pcie_link::narrowest(machine, card)?;
    if capacity >= need {
        return None;
    }
    let address = &card.pci.address;
    let place = if at == address {
        String::new()
    } else {
        format!(" at the bridge {at}")
    };
    let capacity = pcie_link::gigabits(capacity);
    let need = pcie_link::gigabits(need);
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

/// The settings that hinder traffic between a GPU and one of `cards`.
fn peer_obstacles(machine: &Machine, cards: &[&Card]) -> Vec<Finding> {
    let mut redirecting = BTreeSet::new();
    let mut is_translated = false;
    for gpu in &machine.gpus {
        for nic in cards {
            if gpudirect::unsupported(machine, gpu, nic).is_some() {
                continue;
            }
            let path = path::between(machine, &gpu.pci, &nic.pci);
            redirecting.extend(path.bridges_with_acs(machine, Some(true)));
            is_translated |= gpudirect::is_translated(gpu, nic);
        }
    }
    let mut findings = Vec::new();
    if !redirecting.is_empty() {
        let bridges = redirecting.into_iter().collect::<Vec<_>>().join(", ");
        findings.push(Finding::warning(
            Code::AcsRedirect,
            format!("ACS on {bridges} sends traffic between a GPU and a fabric card up to the CPU."),
            "For GPUDirect RDMA, turn ACS off in the BIOS, unless virtual machines rely on it for isolation.",
        ));
    }
    if is_translated {
        findings.push(Finding::warning(
            Code::IommuTranslating,
            "The IOMMU translates addresses between a GPU and a fabric card, which can slow or stop GPUDirect RDMA.",
            "Boot with iommu=pt (iommu.passthrough=1 on Arm), unless you rely on the IOMMU's protection.",
        ));
    }
    findings
}

fn governor(cpu: &Cpu) -> Option<Finding> {
    let slow: Vec<&str> = cpu
        .governors
        .iter()
        .map(String::as_str)
        .filter(|name| *name != "performance")
        .collect();
    if slow.is_empty() {
        return None;
    }
    let pinned = slow.contains(&"powersave")
        && cpu
            .frequency_driver
            .as_deref()
            .is_some_and(|driver| !SELF_SCALING.contains(&driver));
    let (severity, effect) = if pinned {
        (Severity::Warning, "holds the clock at its lowest")
    } else {
        (
            Severity::Info,
            "lowers the clock when idle and so adds latency",
        )
    };
    let cause = format!(
        "The CPU governor is {}, which {effect}.",
        slow.join(" and ")
    );
    let fix = "Run `cpupower frequency-set -g performance`.";
    Some(Finding::new(severity, Code::CpuGovernor, cause, fix))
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
