//! Finds the device that a file means, and refuses one that hopring must not touch.

use super::{HOTPLUG_FLAG, Link, NodeFacts};
use crate::fabric::Selector;

/// The one link that `selector` names.
pub fn resolve<'a>(selector: &Selector, links: &'a [Link]) -> Result<&'a Link, String> {
    let mut found: Vec<&Link> = links
        .iter()
        .filter(|link| is_named_by(link, selector))
        .collect();
    if found.len() > 1 {
        // VLANs, bridges and bonds borrow the MAC address of the port under them.
        found.retain(|link| {
            link.lower.is_none() && !links.iter().any(|l| l.master.as_ref() == Some(&link.name))
        });
    }
    match found[..] {
        [link] if link.mac.is_some() || link.infiniband => Ok(link),
        [link] => Err(format!(
            "{} is not an Ethernet port. Name another",
            link.name
        )),
        [] => {
            let ports: Vec<String> = links.iter().filter_map(as_choice).take(12).collect();
            let ports = ports.join(", ");
            Err(format!(
                "there is no port {selector}. The node has: {ports}. Correct the name in the file"
            ))
        }
        _ => {
            let names: Vec<&str> = found.iter().map(|link| link.name.as_str()).collect();
            Err(format!(
                "{selector} could be any of {}. Give the port by name",
                names.join(", ")
            ))
        }
    }
}

/// The link as it is offered in place of a wrong name, if it could be a fabric's port.
fn as_choice(link: &Link) -> Option<String> {
    match &link.pci {
        Some(pci) if link.infiniband => {
            Some(format!("{} (in InfiniBand mode, at {pci})", link.name))
        }
        _ if link.mac.is_some() => Some(link.name.clone()),
        _ => None,
    }
}

/// Why the node has no port to use for `selector`, if it has none.
pub fn why_missing(selector: &Selector, node: &NodeFacts) -> Option<String> {
    let cause = resolve(selector, &node.links).err()?;
    if node.card_hotplug
        && !node
            .links
            .iter()
            .any(|link| link.physical_port.is_some() || is_named_by(link, selector))
    {
        return Some(format!(
            "there is no port {selector}, nor any ConnectX port. This node powers its card off while it sees no cable. \
             Plug the cable in again with both ends switched on, or remove {HOTPLUG_FLAG} and reboot"
        ));
    }
    Some(cause)
}

fn is_named_by(link: &Link, selector: &Selector) -> bool {
    match selector {
        Selector::Name(name) => link.name == *name || link.altnames.contains(name),
        Selector::Mac(mac) => link.mac == Some(*mac),
        Selector::Pci(address) => link.pci.as_ref() == Some(address),
    }
}

/// Whether `holds` is true of `link` or of anything stacked on it.
pub fn carries(link: &Link, links: &[Link], holds: fn(&Link) -> bool) -> bool {
    let mut stack = vec![link];
    let mut next = 0;
    while let Some(&below) = stack.get(next) {
        for upper in links {
            let above = upper.lower.as_ref() == Some(&below.name)
                || below.master.as_ref() == Some(&upper.name);
            if above && !stack.iter().any(|seen| seen.name == upper.name) {
                stack.push(upper);
            }
        }
        next += 1;
    }
    stack.into_iter().any(holds)
}

/// Another function of the same physical port, as on a DGX Spark, that is a management port. Pause, PFC, trust
/// and FEC belong to the physical port, and changing them can bounce its link.
fn management_function<'a>(link: &Link, links: &'a [Link]) -> Option<&'a Link> {
    let mut functions = links
        .iter()
        .filter(|other| other.physical_port.is_some() && other.physical_port == link.physical_port);
    functions.find(|function| carries(function, links, |link| link.ssh || link.default_route))
}

/// Why hopring will not configure this link with this MTU, and what to do about it.
pub fn objection(link: &Link, links: &[Link], mtu: u32) -> Option<(String, &'static str)> {
    let name = &link.name;
    if carries(link, links, |link| link.ssh) {
        let cause = format!("{name} carries hopring's own ssh connection.");
        return Some((cause, "Reach the node through its management port."));
    }
    if carries(link, links, |link| link.default_route) {
        let cause = format!("{name} carries the node's default route, so it is a management port.");
        return Some((cause, "Name another port."));
    }
    if let Some(function) = management_function(link, links) {
        let cause = format!(
            "{name} shares its socket, and so its link, with the management port {}.",
            function.name
        );
        let fix = "Name a port of another socket, or manage the node through another port.";
        return Some((cause, fix));
    }
    if let Some(master) = &link.master {
        let cause = format!("{name} is a member of {master}.");
        return Some((cause, "Take it out, or name another port."));
    }
    if let Some(most) = link.max_mtu
        && mtu > most
        && !link.infiniband
    {
        let cause = format!("{name} takes an MTU of at most {most}, and the file asks for {mtu}.");
        return Some((cause, "Lower `mtu`."));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::Mac;

    const MAC: Mac = Mac([2, 0, 0, 0, 0, 1]);

    fn port_with_vlan() -> [Link; 2] {
        let port = Link {
            name: "p0".into(),
            mac: Some(MAC),
            ..Link::default()
        };
        [
            Link {
                name: "p0.7".into(),
                lower: Some("p0".into()),
                default_route: true,
                ..port.clone()
            },
            port,
        ]
    }

    #[test]
    fn a_mac_address_means_the_port_and_not_its_vlan() {
        assert_eq!(
            resolve(&Selector::Mac(MAC), &port_with_vlan())
                .unwrap()
                .name,
            "p0"
        );
    }

    #[test]
    fn a_default_route_on_a_vlan_protects_the_port_under_it() {
        let links = port_with_vlan();
        assert!(
            objection(&links[1], &links, 1500)
                .unwrap()
                .0
                .contains("default route")
        );
        assert_eq!(objection(&links[1], &links[1..], 1500), None);
    }

    #[test]
    fn a_pci_function_with_two_ports_is_ambiguous() {
        let link = |name: &str| Link {
            name: name.into(),
            mac: Some(MAC),
            pci: Some("0000:03:00.0".into()),
            ..Link::default()
        };
        let refusal = resolve(
            &Selector::Pci("0000:03:00.0".into()),
            &[link("a"), link("b")],
        )
        .unwrap_err();
        assert!(refusal.contains("any of a, b"), "{refusal}");
    }

    /// A DGX Spark's two sockets, each with two functions.
    fn spark() -> Vec<Link> {
        let names = [
            "enp1s0f0np0",
            "enp1s0f1np1",
            "enP2p1s0f0np0",
            "enP2p1s0f1np1",
        ];
        let link = |name: &str| Link {
            name: name.into(),
            mac: Some(MAC),
            physical_port: Some(format!("card {}", &name[name.len() - 2..])),
            ..Link::default()
        };
        names.map(link).into()
    }

    #[test]
    fn the_other_function_of_the_management_ports_socket_is_refused_and_the_other_socket_is_not() {
        let mut links = spark();
        links.push(Link {
            name: "lan".into(),
            lower: Some("enp1s0f0np0".into()),
            ssh: true,
            ..Link::default()
        });
        assert_eq!(
            [0, 1, 2, 3].map(|at| objection(&links[at], &links, 1500).is_some()),
            [true, false, true, false]
        );
        assert!(
            objection(&links[2], &links, 1500)
                .unwrap()
                .0
                .ends_with("with the management port enp1s0f0np0.")
        );
    }

    #[test]
    fn a_card_that_is_powered_off_is_told_from_a_wrong_name() {
        let why = |links, card_hotplug| {
            let node = NodeFacts {
                links,
                card_hotplug,
                ..NodeFacts::default()
            };
            why_missing(&Selector::Name("enp1s0f0".into()), &node).unwrap()
        };
        assert!(
            why(Vec::new(), true).ends_with("remove /etc/nvidia/cx7-hotplug-enabled and reboot")
        );
        assert!(
            [why(spark(), true), why(Vec::new(), false)]
                .iter()
                .all(|why| why.ends_with("the name in the file"))
        );
    }
}
