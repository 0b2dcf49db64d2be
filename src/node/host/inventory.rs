//! Describes the node and its ports to the controller.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::path::Path;

use ipnet::IpNet;

use super::foreign::object::is_a_daemons;
use super::link::Device;
use super::unread::Unread;
use super::{
    Host, address, card, counters, filter, libraries, managers, program, rdma, route, sockets,
    software, sysfs, tags,
};
use crate::fabric::{Mac, RoceVersion};
use crate::facts::{
    Counters, Detail, Devlink, ForeignRoute, HOTPLUG_FLAG, Link, NodeFacts, PortAddresses,
    PortFacts,
};
use crate::plan::port_id::PortId;
use crate::plan::setting::MAIN_TABLE;

/// `ssh` is the client's and the server's address of the controller's connection.
pub fn node(host: &Host, ssh: Option<[IpAddr; 2]>) -> io::Result<NodeFacts> {
    let addresses = address::dump()?;
    let routes = route::ipv4()?;
    let with_default_route = with_default_route(host)?;
    // Where the kernel cannot say, as for a link-local client, the server's address alone shows the port.
    let ssh_port = ssh.and_then(|[client, server]| route::egress_port(server, client).ok());
    let ssh_address = ssh.map(|[_, server]| server);
    let rdma_ports = rdma::ports();

    let mut links = Vec::new();
    for device in &host.links.0 {
        let mut link = link(host, device);
        link.default_route = with_default_route.contains(&device.name);
        link.ssh = ssh_port.as_ref() == Some(&device.name);
        for entry in addresses.iter().filter(|entry| entry.index == device.index) {
            link.ssh |= ssh_address == Some(entry.local.addr());
            if let IpNet::V4(address) = entry.local {
                link.addresses.push(address);
            }
        }
        link.physical_port = sysfs::physical_port(&device.name);
        link.roce_v1_only = rdma_ports
            .iter()
            .any(|port| port.netdev == device.name && port.is_v1_only());
        links.push(link);
    }
    Ok(NodeFacts {
        hostname: kernel_value("hostname"),
        kernel: kernel_value("osrelease"),
        boot_id: kernel_value("random/boot_id"),
        hypervisor: hypervisor(),
        distribution: software::own_distribution(),
        libraries: libraries::of_system(),
        has_nvidia_gpu: Path::new("/dev/nvidiactl").exists(),
        rdma_ports_up: rdma::ports_up(),
        systemd: program::has_systemd(),
        locked_down: sysfs::is_locked_down(),
        card_hotplug: Path::new(HOTPLUG_FLAG).exists(),
        links,
        routes: foreign_routes(host, &routes),
        ..NodeFacts::default()
    })
}

fn kernel_value(name: &str) -> String {
    sysfs::text(format!("/proc/sys/kernel/{name}")).unwrap_or_default()
}

fn foreign_routes(host: &Host, routes: &[route::Entry]) -> Vec<ForeignRoute> {
    let mut foreign = Vec::new();
    for entry in routes {
        if !entry.marked && entry.route.table == MAIN_TABLE && !entry.is_default() {
            foreign.push(ForeignRoute {
                to: entry.route.to,
                via: entry.route.via,
                port: name_of(host, entry.ports.first().copied()),
                is_dynamic: is_a_daemons(entry.protocol),
            });
        }
    }
    foreign
}

fn name_of(host: &Host, index: Option<u32>) -> Option<String> {
    host.links.name(index?).map(str::to_owned)
}

fn link(host: &Host, device: &Device) -> Link {
    Link {
        name: device.name.clone(),
        altnames: device.altnames.clone(),
        mac: device.mac,
        infiniband: device.infiniband,
        kind: device.kind.clone(),
        pci: sysfs::pci_address(&device.name),
        master: name_of(host, device.master),
        lower: name_of(host, device.lower),
        mtu: device.mtu,
        max_mtu: device.max_mtu,
        up: device.up,
        carrier: device.carrier,
        carrier_changes: device.carrier_changes,
        ..Link::default()
    }
}

fn hypervisor() -> Option<String> {
    let cpus = sysfs::text("/proc/cpuinfo")?;
    let flags = cpus.lines().find(|line| line.starts_with("flags"))?;
    if !flags.split(' ').any(|flag| flag == "hypervisor") {
        return None;
    }
    Some(sysfs::text("/sys/class/dmi/id/sys_vendor").unwrap_or_else(|| "a hypervisor".into()))
}

/// A port's present state. The GIDs of `addresses` are looked for.
pub fn port(
    host: &Host,
    name: &str,
    addresses: PortAddresses,
    version: RoceVersion,
    detail: Detail,
) -> io::Result<PortFacts> {
    let device = host.links.get(name)?;
    let rdma = rdma::port_of(name);
    let mut unread = Unread::default();
    let counted = match detail {
        Detail::Counters | Detail::Everything => {
            counters::of_port(name, rdma.as_ref(), &mut unread)
        }
        Detail::Link | Detail::Claims => counters::Counted::default(),
    };
    let mut facts = PortFacts {
        link: link(host, device),
        driver: sysfs::driver(name),
        pci_id: pci_id(name),
        physical_port: sysfs::physical_port(name),
        speed_mbps: sysfs::speed_mbps(&sysfs::netdev(name)),
        rdma: rdma.map(|rdma| rdma.facts(addresses, version)),
        counters: counted.by_name,
        received_by_priority: counted.received_by_priority,
        ..PortFacts::default()
    };
    if matches!(detail, Detail::Claims | Detail::Everything) {
        facts.virtual_functions = sysfs::virtual_functions(name);
        (facts.claimed_by, facts.obstacles) = managers::claims_on(name, managed_ports(host));
    }
    // Through devlink, a port that has no RDMA device may yet be given one.
    if detail == Detail::Everything || (detail == Detail::Claims && facts.rdma.is_none()) {
        facts.devlink = devlink(name, &mut unread);
    }
    if detail == Detail::Everything {
        facts.qos = card::qos(name, &mut unread);
        let offloaded = filter::is_offloaded(&host.links, device.index);
        facts.offloaded = unread.note("its tc filters", offloaded).flatten();
        let holder = unread.note("its relay tags", tags::status(name)).flatten();
        facts.tags_refused = holder.and_then(|holder| holder.refusal);
        facts.phy = Some(card::phy::read(name));
    }
    facts.unread = unread.0;
    Ok(facts)
}

/// The vendor and device of the port's PCI function, as `15b3:1017`.
fn pci_id(port: &str) -> Option<String> {
    let function = sysfs::pci_function(port)?;
    let vendor = sysfs::text(function.join("vendor"))?;
    let device = sysfs::text(function.join("device"))?;
    Some(format!(
        "{}:{}",
        vendor.trim_start_matches("0x"),
        device.trim_start_matches("0x")
    ))
}

fn devlink(port: &str, unread: &mut Unread) -> Option<Devlink> {
    let instance = unread.note("devlink", card::devlink::Instance::of(port))?;
    Some(instance.facts(unread))
}

pub fn counters(host: &Host, ports: &[String]) -> io::Result<Counters> {
    let mut counters = Counters {
        tcp_segments: sockets::tcp_segments()?,
        ..Counters::default()
    };
    let rdma_ports = rdma::ports();
    for port in ports {
        let file = sysfs::netdev(&host.links.get(port)?.name).join("statistics/tx_packets");
        counters.port_packets += sysfs::number::<u64>(file).ok_or_else(|| unreadable(port))?;
        let mut rdma_packets = 0;
        for rdma in rdma_ports.iter().filter(|rdma| rdma.netdev == *port) {
            let sent = rdma
                .packets_sent()
                .ok_or_else(|| unreadable(&rdma.device))?;
            rdma_packets += sent;
            if rdma.soft {
                counters.soft_rdma_packets += sent;
            }
        }
        counters.rdma_packets.push(rdma_packets);
    }
    Ok(counters)
}

fn unreadable(what: &str) -> io::Error {
    io::Error::other(format!("the counters of {what} cannot be read"))
}

/// Every port that has an address of its own, as VLANs, bridges and bonds have not.
pub fn port_ids(host: &Host) -> Vec<PortId> {
    let devices = &host.links.0;
    let mut ids = Vec::new();
    for device in devices {
        let has_members = devices
            .iter()
            .any(|other| other.master == Some(device.index));
        if device.lower.is_none() && !has_members {
            ids.push(link(host, device).id());
        }
    }
    ids
}

/// The Ethernet links, as other network managers know them. One that shares a port's MAC address is left out.
pub fn managed_ports(host: &Host) -> Vec<managers::Port> {
    let mut ports = Vec::new();
    for device in &host.links.0 {
        if device.mac.is_none() || device.lower.is_some() {
            continue;
        }
        let mut names = vec![device.name.clone()];
        names.extend_from_slice(&device.altnames);
        ports.push(managers::Port {
            names,
            mac: device.mac,
            driver: sysfs::driver(&device.name),
        });
    }
    ports
}

/// The ports by which a default route leaves, which makes them management ports.
pub fn with_default_route(host: &Host) -> io::Result<Vec<String>> {
    let mut routes = route::ipv4()?;
    routes.extend(route::ipv6()?);
    let mut ports = Vec::new();
    for entry in routes.iter().filter(|entry| entry.is_default()) {
        let names = entry
            .ports
            .iter()
            .filter_map(|index| host.links.name(*index));
        ports.extend(names.map(str::to_owned));
    }
    Ok(ports)
}

/// Each link's index, and whether it is set up.
pub fn indexes(host: &Host) -> BTreeMap<String, (u32, bool)> {
    host.links
        .0
        .iter()
        .map(|device| (device.name.clone(), (device.index, device.up)))
        .collect()
}

/// The kernel's index of a port, and the port's address.
pub fn index_of(host: &Host, name: &str) -> io::Result<(u32, Mac)> {
    let device = host.links.get(name)?;
    let Some(mac) = device.mac else {
        return Err(io::Error::other(format!("{name} is not an Ethernet port")));
    };
    Ok((device.index, mac))
}
