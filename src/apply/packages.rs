//! The software that a file needs on each node, and the one message that says how to install what is missing.

use crate::fabric::{PortRef, Topology, Transit};
use crate::facts::PortFacts;
use crate::facts::family::{Family, Names};
use crate::facts::software::{Absent, Software};
use crate::record::finding::{Code, Finding, Severity};

const VERBS: Names = [
    "libibverbs1 rdma-core",
    "libibverbs rdma-core",
    "libibverbs1",
    "rdma-core",
];
const PROVIDERS: Names = ["ibverbs-providers", "libibverbs", "libibverbs", "rdma-core"];
const RDMA_CM: Names = ["librdmacm1", "librdmacm", "librdmacm1", "rdma-core"];
const MLX5: Names = ["ibverbs-providers", "libibverbs", "libmlx5-1", "rdma-core"];
/// Arch has it only in the AUR.
const MSTFLINT: Names = ["mstflint", "mstflint", "mstflint", ""];
const BIRD: Names = ["bird2", "bird", "bird", "bird"];
const TC_MODULES: [&str; 5] = [
    "sch_ingress",
    "cls_flower",
    "act_gact",
    "act_mirred",
    "act_skbedit",
];
const RELAY_MODULES: [&str; 4] = ["sch_ingress", "cls_flower", "act_pedit", "act_mirred"];

pub struct Need {
    pub software: Software,
    /// `None` for a kernel module, whose package goes by the kernel.
    names: Option<Names>,
    /// An error if the fabric cannot work without it.
    severity: Severity,
}

/// What one node needs, given its ports.
pub fn needs(topology: &Topology, ports: &[(PortRef, PortFacts)]) -> Vec<Need> {
    let soft = topology.roce.soft;
    let mut with_roce = Vec::new();
    for (at, port) in ports {
        if topology.port(*at).rdma {
            with_roce.push(port);
        }
    }
    // No package gives plain Ethernet an RDMA device.
    let can_have_rdma = with_roce.iter().any(|port| {
        soft || port.rdma.is_some() || port.devlink.is_some() || lacks_rdma_driver(port, "mlx")
    });
    let passes_on = ports.iter().any(|(at, _)| topology.passes_on(*at));
    let has_card = ports.iter().any(|(_, port)| port.link.pci.is_some());

    let mut needs = Vec::new();
    if can_have_rdma {
        let provider = if soft { Some("rxe".into()) } else { None };
        needs.push(Need::package(Software::library("libibverbs.so.1"), VERBS));
        needs.push(Need::package(Software::Provider(provider), PROVIDERS));
        needs.push(Need::package(Software::library("librdmacm.so.1"), RDMA_CM).optional());
    }
    if topology.transit == Some(Transit::Firmware) && passes_on && has_card {
        needs.push(Need::package(
            Software::program(&["mstconfig", "mlxconfig"]),
            MSTFLINT,
        ));
    }
    if topology.heals_itself {
        needs.push(Need::package(Software::program(&["bird"]), BIRD));
    }
    if can_have_rdma {
        needs.push(Need::module("ib_uverbs"));
        needs.push(Need::module("rdma_ucm").optional());
    }
    if can_have_rdma && soft {
        needs.push(Need::module("rdma_rxe"));
    }
    for (driver, module) in [("mlx5", "mlx5_ib"), ("mlx4", "mlx4_ib")] {
        if !soft && with_roce.iter().any(|port| lacks_rdma_driver(port, driver)) {
            needs.push(Need::module(module));
        }
    }
    if topology.transit == Some(Transit::Tc) && passes_on {
        needs.extend(TC_MODULES.map(Need::module));
    }
    if topology.has_relays() {
        needs.push(Need::package(Software::library("libmlx5.so.1"), MLX5).optional());
    }
    if topology.has_relays() && passes_on {
        needs.extend(RELAY_MODULES.map(Need::module));
    }
    needs
}

/// Whether the port has an Ethernet driver of this family, but no RDMA device.
fn lacks_rdma_driver(port: &PortFacts, family: &str) -> bool {
    port.rdma.is_none()
        && port
            .driver
            .as_ref()
            .is_some_and(|driver| driver.starts_with(family))
}

impl Need {
    fn package(software: Software, names: Names) -> Self {
        Self {
            software,
            names: Some(names),
            severity: Severity::Error,
        }
    }

    fn module(name: &str) -> Self {
        Self {
            software: Software::Module(name.into()),
            names: None,
            severity: Severity::Error,
        }
    }

    /// The packages that meet it, with spaces between them.
    fn packages(&self, family: Family, kernel: &str) -> String {
        match self.names {
            Some(names) => family.name(names).into(),
            None => family.modules(kernel),
        }
    }

    fn optional(self) -> Self {
        Self {
            severity: Severity::Warning,
            ..self
        }
    }
}

/// A node's needs, and its answer about them.
pub struct Checked<'a> {
    pub name: &'a str,
    pub kernel: &'a str,
    pub needs: Vec<Need>,
    pub absent: Absent,
}

impl Checked<'_> {
    pub fn lacks_firmware_tool(&self) -> bool {
        self.missing().any(|need| need.names == Some(MSTFLINT))
    }

    fn missing(&self) -> impl Iterator<Item = &Need> {
        self.needs
            .iter()
            .filter(|need| self.absent.software.contains(&need.software))
    }

    /// What is missing, and what to do about it.
    fn advice(&self) -> String {
        let family = Family::of(&self.absent.distribution);
        let mut packages: Vec<String> = Vec::new();
        let mut otherwise: Vec<String> = Vec::new();
        for need in self.missing() {
            let names = family
                .map(|family| need.packages(family, self.kernel))
                .unwrap_or_default();
            if !names.is_empty() {
                for name in names.split_whitespace() {
                    push_new(&mut packages, name.into());
                }
            } else if let Some([_, plain, ..]) = need.names {
                // Red Hat's names are the projects' own.
                for name in plain.split(' ') {
                    push_new(&mut otherwise, format!("install {name}"));
                }
            } else {
                push_new(
                    &mut otherwise,
                    format!("boot a kernel with more modules than {}", self.kernel),
                );
            }
        }
        let missing: Vec<String> = self
            .missing()
            .map(|need| need.software.to_string())
            .collect();
        let mut advice = missing.join(", ");
        if let Some(family) = family
            && !packages.is_empty()
        {
            advice += &format!("\n    {}", family.install(&packages.join(" ")));
        }
        if !otherwise.is_empty() {
            advice += &format!("\n    ({})", otherwise.join(", "));
        }
        advice
    }
}

fn push_new(list: &mut Vec<String>, item: String) {
    if !list.contains(&item) {
        list.push(item);
    }
}

/// One finding for all nodes. Those with the same advice are named together.
pub fn finding(nodes: &[Checked<'_>]) -> Option<Finding> {
    let severity = nodes
        .iter()
        .flat_map(Checked::missing)
        .map(|need| need.severity)
        .min()?;
    let mut groups: Vec<(String, Vec<&str>)> = Vec::new();
    for node in nodes.iter().filter(|node| node.missing().next().is_some()) {
        let advice = node.advice();
        match groups.iter_mut().find(|(other, _)| *other == advice) {
            Some((_, names)) => names.push(node.name),
            None => groups.push((advice, vec![node.name])),
        }
    }
    let cause = match severity {
        Severity::Error => "Software that this file needs is missing.",
        _ => "The fabric can work without some missing software, but programs that use it cannot.",
    };
    let mut fix = String::from("Install it:");
    for (advice, names) in groups {
        fix += &format!("\n  {}: {advice}", names.join(", "));
    }
    Some(Finding::new(severity, Code::PackageMissing, cause, fix))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::NodeId;
    use crate::fabric::testing::topology;
    use crate::facts::Link;

    fn needs_of(head: &str, driver: &str) -> Vec<Need> {
        let topology = topology(3, head);
        let link = Link {
            pci: Some("0000:01:00.0".into()),
            ..Link::default()
        };
        let port = PortFacts {
            link,
            driver: Some(driver.into()),
            ..PortFacts::default()
        };
        needs(
            &topology,
            &Vec::from_iter(
                topology
                    .ports_of(NodeId(0))
                    .map(|(at, _)| (at, port.clone())),
            ),
        )
    }

    fn lacking_all<'a>(name: &'a str, distribution: &str, needs: Vec<Need>) -> Checked<'a> {
        let software = needs.iter().map(|need| need.software.clone()).collect();
        let distribution = distribution.split(' ').map(Into::into).collect();
        Checked {
            name,
            kernel: "6.8.0-1",
            needs,
            absent: Absent {
                software,
                distribution,
            },
        }
    }

    #[test]
    fn each_distribution_gets_its_own_command_and_like_nodes_share_one() {
        let nodes = [
            ("pve1", "debian"),
            ("spark", "ubuntu debian"),
            ("pve2", "debian"),
            ("rocky", "rocky rhel centos fedora"),
            ("fedora", "fedora"),
            ("leap", "opensuse-leap suse opensuse"),
            ("arch", "arch"),
            ("nix", "nixos"),
        ];
        let nodes = nodes
            .map(|(name, id)| lacking_all(name, id, needs_of("transit: firmware", "mlx5_core")));
        insta::assert_snapshot!(finding(&nodes).unwrap());
    }

    #[test]
    fn only_what_the_file_uses_is_needed() {
        let listed = |head| {
            Vec::from_iter(
                needs_of(head, "igb")
                    .iter()
                    .map(|need| need.software.to_string()),
            )
            .join(", ")
        };
        assert_eq!(
            [
                listed("transit: routed\nroce: off"),
                listed("transit: routed")
            ],
            ["", ""]
        );
        assert!(listed("transit: tc\nroce: off").contains("cls_flower"));
        let soft = listed("transit: routed\nroce: {soft: true}");
        assert!(
            soft.contains("rxe provider")
                && soft.contains("rdma_rxe")
                && !soft.contains("mstconfig"),
            "{soft}"
        );
    }

    #[test]
    fn without_rdma_cm_alone_the_fabric_is_applied_with_a_warning() {
        let mut node = lacking_all("n1", "debian", needs_of("transit: routed", "mlx5_core"));
        node.absent.software = vec![Software::library("librdmacm.so.1")];
        assert_eq!(
            finding(std::slice::from_ref(&node)).unwrap().severity,
            Severity::Warning
        );
        node.absent.software.clear();
        assert_eq!(finding(&[node]), None);
    }
}
