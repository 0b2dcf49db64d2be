//! What the hardware at a cable's two ends allows a stream.

use crate::fabric::{NodeId, Path, PortRef, Transport};
use crate::facts::{PortFacts, pcie_link};
use crate::record::run::{Evidence, StreamRecord};

/// For each RoCE packet: the preamble and gap, Ethernet with its checksum, IP, UDP, the transport header and its checksum.
const WIRE_OVERHEAD_BYTES: u32 = 20 + 18 + 20 + 8 + 12 + 4;
/// What of those must fit in the port's MTU beside the payload, with the header that opens a write.
const IP_OVERHEAD_BYTES: u32 = 20 + 8 + 12 + 16 + 4;
const PAYLOADS: [u32; 5] = [4096, 2048, 1024, 512, 256];
/// The usual PCIe packet carries 256 bytes for 26 of headers, and acknowledgements and descriptors take a little more.
const PCIE_EFFICIENCY: f64 = 0.85;

/// What the slower end allows, in Gb/s of payload. `None` for TCP and Soft-RoCE, which go as fast as the processor does, and for a link of unknown speed.
pub fn of_hardware(evidence: &Evidence, ends: [PortRef; 2], transport: Transport) -> Option<f64> {
    if transport != Transport::Rdma {
        return None;
    }
    let [near, far] = ends;
    Some(of_port(evidence, near)?.min(of_port(evidence, far)?))
}

/// By the file, which speaks of cables alone, or else by the hardware.
pub fn of_stream(evidence: &Evidence, stream: &StreamRecord) -> Option<f64> {
    if stream.is_of_a_cable()
        && let Some(least) = of_file(evidence, stream.from)
    {
        return Some(least);
    }
    of_hardware(evidence, [stream.from, stream.to], stream.transport)
}

/// The speed of the slowest port on a stream's way that states one, in Gb/s.
pub fn of_links(evidence: &Evidence, stream: &StreamRecord) -> Option<f64> {
    let topology = &evidence.topology;
    let cables = stream.cables(topology).into_iter();
    let ends = cables.flat_map(|cable| topology.fabric.cables()[cable].ends());
    let mbps = ends
        .filter_map(|end| evidence.port(end)?.facts.speed_mbps)
        .min()?;
    Some(f64::from(mbps) / 1e3)
}

/// Groups paths, by their positions, into those that stream together: the functions of one physical port, each of which
/// is due its share of the cable.
pub fn bundles(evidence: &Evidence, paths: &[Path]) -> Vec<Vec<usize>> {
    let mut bundles: Vec<Vec<usize>> = Vec::new();
    for (position, path) in paths.iter().enumerate() {
        let own = physical_link(evidence, path);
        match bundles
            .iter_mut()
            .find(|bundle| own.is_some() && physical_link(evidence, &paths[bundle[0]]) == own)
        {
            Some(bundle) => bundle.push(position),
            None => bundles.push(vec![position]),
        }
    }
    bundles
}

/// What the paths of one bundle have in common: their nodes, and the physical port that they leave by.
fn physical_link<'a>(evidence: &'a Evidence, path: &Path) -> Option<(NodeId, NodeId, &'a str)> {
    let physical_port = card_port(evidence, path.from)?.physical_port.as_deref()?;
    Some((path.from.node, path.to.node, physical_port))
}

/// A port's facts, if it is on an RDMA card.
fn card_port(evidence: &Evidence, at: PortRef) -> Option<&PortFacts> {
    let port = &evidence.port(at)?.facts;
    if port.has_hardware_rdma() {
        Some(port)
    } else {
        None
    }
}

/// The file's own limit. It is for the fast cables, not for a LAN beside them.
pub fn of_file(evidence: &Evidence, end: PortRef) -> Option<f64> {
    if evidence.topology.fabric.segment(end).tcp_only {
        return None;
    }
    let mbps = evidence.topology.expect.bandwidth_mbps?;
    Some(f64::from(mbps) / 1e3)
}

/// The bytes that a full RoCE packet carries at this MTU.
pub fn rdma_payload(mtu: u32) -> Option<u32> {
    PAYLOADS
        .into_iter()
        .find(|payload| payload + IP_OVERHEAD_BYTES <= mtu)
}

fn of_port(evidence: &Evidence, at: PortRef) -> Option<f64> {
    let node = &evidence.environment[at.node];
    let port = card_port(evidence, at)?;
    let functions = if port.physical_port.is_some() {
        let ports = node.ports.iter();
        ports
            .filter(|other| other.facts.physical_port == port.physical_port)
            .count()
            .max(1)
    } else {
        1
    };
    let payload = rdma_payload(evidence.topology.port(at).mtu)?;
    let efficiency = f64::from(payload) / f64::from(payload + WIRE_OVERHEAD_BYTES);
    let mut mbps = f64::from(port.speed_mbps?) * efficiency / functions as f64;
    if let Some(address) = &port.link.pci
        && let Some(card) = node.machine.card(address)
        && pcie_link::is_real(&node.machine, card)
        && let Some((_, _, pcie_mbps)) = pcie_link::narrowest(&node.machine, card)
    {
        mbps = mbps.min(pcie_mbps as f64 * PCIE_EFFICIENCY);
    }
    Some(mbps / 1e3)
}
