//! Describes the node and its ports to the controller.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use netlink_packet_route::AddressFamily;

use super::link::Device;
use super::{Host, address, card, counters, filter, managers, program, rdma, route, sysfs};
use crate::fabric::{Mac, RoceVersion};
use crate::facts::{
    Counters, Detail, Devlink, ForeignRoute, HOTPLUG_FLAG, Link, NodeFacts, PortFacts,
};
use crate::plan::port_id::PortId;
use crate::plan::setting::MAIN_TABLE;

/// `ssh` is the client's and the server's address of the controller's connection.
pub fn node(host: &Host, ssh: Option<[IpAddr; 2]>) -> io::Result<NodeFacts> {
    let addresses = address::dump()?;
    let addresses: Vec<(u32, IpNet)> = addresses
        .iter()
        .filter_map(|a| Some((a.header.index, address::local(a)?)))
        .collect();
    let entries = |family| {
        io::Result::Ok(
            route::dump(family)?
                .iter()
                .map(route::Entry::new)
                .collect::<Vec<_>>(),
        )
    };
    let (ipv4, ipv6) = (
        entries(AddressFamily::Inet)?,
        entries(AddressFamily::Inet6)?,
    );
    let defaults: Vec<u32> = ipv4
        .iter()
        .chain(&ipv6)
        .filter(is_default)
        .flat_map(|entry| entry.ports.clone())
        .collect();
    let ssh_port = ssh.and_then(|[client, server]| route::egress_port(server, client).ok());

    let rdma_ports = rdma::ports();
    let describe = |device: &Device| {
        let own = || {
            addresses
                .iter()
                .filter(|(index, _)| *index == device.index)
                .map(|(_, net)| *net)
        };
        Link {
            addresses: own()
                .filter_map(|net| {
                    if let IpNet::V4(net) = net {
                        Some(net)
                    } else {
                        None
                    }
                })
                .collect(),
            default_route: defaults.contains(&device.index),
            ssh: ssh_port.as_ref() == Some(&device.name)
                || own().any(|net| ssh.is_some_and(|[_, to]| net.addr() == to)),
            physical_port: sysfs::physical_port(&device.name),
            roce_v1_only: rdma_ports
                .iter()
                .any(|port| port.netdev == device.name && port.is_v1_only()),
            ..link(host, device)
        }
    };
    let foreign = ipv4
        .iter()
        .filter(|entry| !entry.marked && entry.route.table == MAIN_TABLE && !is_default(entry));
    let foreign = foreign.map(|entry| ForeignRoute {
        to: entry.route.to,
        via: entry.route.via,
        port: entry
            .ports
            .first()
            .and_then(|index| host.links.name(*index))
            .map(str::to_owned),
    });
    let kernel = |name: &str| sysfs::text(format!("/proc/sys/kernel/{name}")).unwrap_or_default();
    Ok(NodeFacts {
        hostname: kernel("hostname"),
        kernel: kernel("osrelease"),
        boot_id: kernel("random/boot_id"),
        hypervisor: hypervisor(),
        systemd: program::has_systemd(),
        locked_down: sysfs::is_locked_down(),
        card_hotplug: std::path::Path::new(HOTPLUG_FLAG).exists(),
        links: host.links.0.iter().map(describe).collect(),
        routes: foreign.collect(),
        ..NodeFacts::default()
    })
}

fn is_default(entry: &&route::Entry) -> bool {
    entry.route.to.prefix_len() == 0
}

fn link(host: &Host, device: &Device) -> Link {
    let name_of = |index: Option<u32>| host.links.name(index?).map(str::to_owned);
    Link {
        name: device.name.clone(),
        altnames: device.altnames.clone(),
        mac: device.mac,
        infiniband: device.infiniband,
        kind: device.kind.clone(),
        pci: sysfs::pci_address(&device.name),
        master: name_of(device.master),
        lower: name_of(device.lower),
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
    let virtualised = cpus
        .lines()
        .find(|line| line.starts_with("flags"))?
        .split(' ')
        .any(|flag| flag == "hypervisor");
    virtualised.then(|| {
        sysfs::text("/sys/class/dmi/id/sys_vendor").unwrap_or_else(|| "a hypervisor".into())
    })
}

/// A port's present state. `address` is the one whose GID is looked for.
pub fn port(
    host: &Host,
    name: &str,
    address: Option<Ipv4Addr>,
    version: RoceVersion,
    detail: Detail,
) -> io::Result<PortFacts> {
    let link = link(host, host.links.get(name)?);
    let folder = sysfs::netdev(name);
    let function = sysfs::pci_function(name);
    let id = |part| {
        Some(
            sysfs::text(function.as_ref()?.join(part))?
                .trim_start_matches("0x")
                .to_owned(),
        )
    };
    let rdma = rdma::port_of(name);
    let is_counted = matches!(detail, Detail::Counters | Detail::Everything);
    let counted = if is_counted {
        counters::of_port(name, rdma.as_ref())
    } else {
        Default::default()
    };
    let brief = PortFacts {
        driver: sysfs::driver(name),
        pci_id: id("vendor")
            .zip(id("device"))
            .map(|(vendor, device)| format!("{vendor}:{device}")),
        speed_mbps: sysfs::speed_mbps(&folder),
        rdma: rdma.map(|rdma| rdma.facts(address, version)),
        counters: counted.by_name,
        received_by_priority: counted.received_by_priority,
        link,
        ..PortFacts::default()
    };
    Ok(match detail {
        Detail::Link | Detail::Counters => brief,
        Detail::Claims => with_claims(host, brief),
        Detail::Everything => PortFacts {
            devlink: devlink(name),
            qos: card::qos(name),
            offloaded: host
                .links
                .get(name)
                .ok()
                .and_then(|device| filter::is_offloaded(&host.links, device.index)),
            phy: Some(card::ethtool::phy(name)),
            ..with_claims(host, brief)
        },
    })
}

fn with_claims(host: &Host, brief: PortFacts) -> PortFacts {
    let name = brief.link.name.as_str();
    PortFacts {
        physical_port: sysfs::physical_port(name),
        virtual_functions: sysfs::virtual_functions(name),
        // Through devlink, a port that has no RDMA device may yet be given one.
        devlink: if brief.rdma.is_none() {
            devlink(name)
        } else {
            None
        },
        claimed_by: managers::claimed_by(name, managed_ports(host)),
        ..brief
    }
}

fn devlink(port: &str) -> Option<Devlink> {
    card::devlink::Instance::of(port)
        .ok()
        .map(|instance| instance.facts())
}

pub fn counters(host: &Host, ports: &[String]) -> io::Result<Counters> {
    let unread = |what: &str| io::Error::other(format!("the counters of {what} cannot be read"));
    let mut counters = Counters {
        tcp_segments: tcp_segments().ok_or_else(|| unread("TCP"))?,
        ..Counters::default()
    };
    let rdma_ports = rdma::ports();
    for port in ports {
        let folder = sysfs::netdev(&host.links.get(port)?.name);
        counters.port_packets += sysfs::number::<u64>(folder.join("statistics/tx_packets"))
            .ok_or_else(|| unread(port))?;
        for rdma in rdma_ports.iter().filter(|rdma| rdma.netdev == *port) {
            let sent = rdma.packets_sent().ok_or_else(|| unread(&rdma.device))?;
            counters.rdma_packets += sent;
            counters.soft_rdma_packets += if rdma.soft { sent } else { 0 };
        }
    }
    Ok(counters)
}

/// The file has a line of names and then a line of values for each protocol.
fn tcp_segments() -> Option<u64> {
    let snmp = sysfs::text("/proc/net/snmp")?;
    let mut lines = snmp
        .lines()
        .filter(|line| line.starts_with("Tcp:"))
        .map(str::split_whitespace);
    lines
        .next()?
        .zip(lines.next()?)
        .find(|(name, _)| *name == "OutSegs")?
        .1
        .parse()
        .ok()
}

/// Every port that has an address of its own, as VLANs, bridges and bonds have not.
pub fn port_ids(host: &Host) -> Vec<PortId> {
    let own = |device: &&Device| {
        device.lower.is_none() && !host.links.0.iter().any(|d| d.master == Some(device.index))
    };
    host.links
        .0
        .iter()
        .filter(own)
        .map(|device| link(host, device).id())
        .collect()
}

/// The Ethernet links, as other network managers know them. One that shares a port's MAC address is left out.
pub fn managed_ports(host: &Host) -> Vec<managers::Port> {
    let port = |device: &Device| managers::Port {
        names: [&device.name]
            .into_iter()
            .chain(&device.altnames)
            .cloned()
            .collect(),
        mac: device.mac,
        driver: sysfs::driver(&device.name),
    };
    host.links
        .0
        .iter()
        .filter(|device| device.mac.is_some() && device.lower.is_none())
        .map(port)
        .collect()
}

/// The ports by which a default route leaves, which makes them management ports.
pub fn with_default_route(host: &Host) -> io::Result<Vec<String>> {
    let routes = [
        route::dump(AddressFamily::Inet)?,
        route::dump(AddressFamily::Inet6)?,
    ]
    .concat();
    let defaults = routes
        .iter()
        .map(route::Entry::new)
        .filter(|entry| is_default(&entry));
    Ok(defaults
        .flat_map(|entry| entry.ports)
        .filter_map(|index| Some(host.links.name(index)?.to_owned()))
        .collect())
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
    Ok((
        device.index,
        device
            .mac
            .ok_or_else(|| io::Error::other(format!("{name} is not an Ethernet port")))?,
    ))
}
