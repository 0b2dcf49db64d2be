//! What the hardware at a cable's two ends allows a stream.

use crate::fabric::{Path, PortRef, Transport};
use crate::facts::pcie_link;
use crate::record::run::Evidence;

/// For each RoCE packet: the preamble and gap, Ethernet with its checksum, IP, UDP, the transport header and its checksum.
const WIRE_OVERHEAD_BYTES: u32 = 20 + 18 + 20 + 8 + 12 + 4;
/// What of those must fit in the port's MTU beside the payload, with the header that opens a write.
const IP_OVERHEAD_BYTES: u32 = 20 + 8 + 12 + 16 + 4;
const PAYLOADS: [u32; 5] = [4096, 2048, 1024, 512, 256];
/// The usual PCIe packet carries 256 bytes for 26 of headers, and acknowledgements and descriptors take a little more.
const PCIE_EFFICIENCY: f64 = 0.85;

/// In Gb/s of payload. `None` for TCP and Soft-RoCE, which go as fast as the processor does, and for a link of unknown speed.
pub fn of_hardware(evidence: &Evidence, ends: [PortRef; 2], transport: Transport) -> Option<f64> {
    let [near, far] = ends.map(|end| of_port(evidence, end));
    (transport == Transport::Rdma).then_some(near?.min(far?))
}

/// Groups paths, by their positions, into those that stream together: the functions of one physical port, each of which
/// is due its share of the cable.
pub fn bundles(evidence: &Evidence, paths: &[Path]) -> Vec<Vec<usize>> {
    let cable = |path: &Path| {
        let port =
            Some(&evidence.port(path.from)?.facts).filter(|port| port.has_hardware_rdma())?;
        Some((path.from.node, path.to.node, port.physical_port.as_ref()?))
    };
    let mut bundles: Vec<Vec<usize>> = Vec::new();
    for (position, path) in paths.iter().enumerate() {
        let own = cable(path);
        match bundles
            .iter_mut()
            .find(|bundle| own.is_some() && cable(&paths[bundle[0]]) == own)
        {
            Some(bundle) => bundle.push(position),
            None => bundles.push(vec![position]),
        }
    }
    bundles
}

/// The file's own limit. It is for the fast cables, not for a LAN beside them.
pub fn of_file(evidence: &Evidence, end: PortRef) -> Option<f64> {
    let is_lan = evidence.topology.fabric.segment(end).tcp_only;
    evidence
        .topology
        .expect
        .bandwidth_mbps
        .filter(|_| !is_lan)
        .map(|mbps| f64::from(mbps) / 1e3)
}

/// The bytes that a full RoCE packet carries at this MTU.
pub fn rdma_payload(mtu: u32) -> Option<u32> {
    PAYLOADS
        .into_iter()
        .find(|payload| payload + IP_OVERHEAD_BYTES <= mtu)
}

fn of_port(evidence: &Evidence, at: PortRef) -> Option<f64> {
    let node = &evidence.environment[at.node];
    let port = Some(&evidence.port(at)?.facts).filter(|port| port.has_hardware_rdma())?;
    let functions = node
        .ports
        .iter()
        .filter(|other| {
            port.physical_port.is_some() && other.facts.physical_port == port.physical_port
        })
        .count()
        .max(1);
    let payload = rdma_payload(evidence.topology.port(at).mtu)?;
    let efficiency = f64::from(payload) / f64::from(payload + WIRE_OVERHEAD_BYTES);
    let wire = f64::from(port.speed_mbps?) * efficiency / functions as f64;
    let card = port
        .link
        .pci
        .as_ref()
        .and_then(|address| node.machine.card(address));
    let pcie = card
        .filter(|card| pcie_link::is_real(&node.machine, card))
        .and_then(|card| pcie_link::narrowest(&node.machine, card));
    Some(pcie.map_or(wire, |(_, _, mbps)| wire.min(mbps as f64 * PCIE_EFFICIENCY)) / 1e3)
}
