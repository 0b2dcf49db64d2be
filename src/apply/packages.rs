//! The software that a file needs on each node, and the one message that says how to install what is missing.

use crate::fabric::{PortRef, Topology, Transit};
use crate::facts::PortFacts;
use crate::facts::software::{Absent, Software};
use crate::record::finding::{Code, Finding, Severity};

/// A package's name on Debian and Ubuntu, on RHEL and Fedora, on SUSE and on Arch. It is empty where there is none.
type Names = [&'static str; 4];

const VERBS: Names = [
    "libibverbs1 rdma-core",
    "libibverbs rdma-core",
    "libibverbs1",
    "rdma-core",
];
const PROVIDERS: Names = ["ibverbs-providers", "libibverbs", "libibverbs", "rdma-core"];
const RDMA_CM: Names = ["librdmacm1", "librdmacm", "librdmacm1", "rdma-core"];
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
    let with_roce = || {
        ports
            .iter()
            .filter(|(at, _)| topology.port(*at).rdma)
            .map(|(_, port)| port)
    };
    let awaits = |driver: &str| {
        !soft
            && with_roce().any(|port| {
                port.rdma.is_none()
                    && port
                        .driver
                        .as_ref()
                        .is_some_and(|its| its.starts_with(driver))
            })
    };
    // No package gives plain Ethernet an RDMA device.
    let rdma = with_roce().any(|port| soft || port.rdma.is_some() || port.devlink.is_some())
        || awaits("mlx");
    let transit = |transit| {
        topology.transit == Some(transit) && ports.iter().any(|(at, _)| topology.passes_on(*at))
    };
    let chains =
        transit(Transit::Firmware) && ports.iter().any(|(_, port)| port.link.pci.is_some());
    let needs = [
        (
            rdma,
            Need::package(Software::library("libibverbs.so.1"), VERBS),
        ),
        (
            rdma,
            Need::package(Software::Provider(soft.then(|| "rxe".into())), PROVIDERS),
        ),
        (
            rdma,
            Need::package(Software::library("librdmacm.so.1"), RDMA_CM).optional(),
        ),
        (
            chains,
            Need::package(Software::program(&["mstconfig", "mlxconfig"]), MSTFLINT),
        ),
        (
            topology.heals_itself,
            Need::package(Software::program(&["bird"]), BIRD),
        ),
        (rdma, Need::module("ib_uverbs")),
        (rdma, Need::module("rdma_ucm").optional()),
        (rdma && soft, Need::module("rdma_rxe")),
        (awaits("mlx5"), Need::module("mlx5_ib")),
        (awaits("mlx4"), Need::module("mlx4_ib")),
    ];
    let filters = TC_MODULES.map(|name| (transit(Transit::Tc), Need::module(name)));
    needs
        .into_iter()
        .chain(filters)
        .filter(|(is_needed, _)| *is_needed)
        .map(|(_, need)| need)
        .collect()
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

    fn optional(self) -> Self {
        Self {
            severity: Severity::Warning,
            ..self
        }
    }
}

#[derive(Clone, Copy)]
enum Family {
    /// Proxmox VE calls itself Debian.
    Debian,
    /// DGX OS calls itself Ubuntu.
    Ubuntu,
    RedHat,
    Suse,
    Arch,
}

impl Family {
    fn of(distribution: &[String]) -> Option<Self> {
        distribution.iter().find_map(|id| match id.as_str() {
            "debian" => Some(Self::Debian),
            "ubuntu" => Some(Self::Ubuntu),
            "rhel" | "centos" | "fedora" => Some(Self::RedHat),
            "suse" | "opensuse" | "sles" => Some(Self::Suse),
            "arch" => Some(Self::Arch),
            _ => None,
        })
    }

    fn installer(self) -> &'static str {
        match self {
            Self::Debian | Self::Ubuntu => "apt-get install",
            Self::RedHat => "dnf install",
            Self::Suse => "zypper install",
            Self::Arch => "pacman -S",
        }
    }

    /// The packages that meet a need, with spaces between them.
    fn packages(self, need: &Need, kernel: &str) -> String {
        match (self, need.names) {
            (Self::Debian | Self::Ubuntu, Some([name, ..]))
            | (Self::RedHat, Some([_, name, ..]))
            | (Self::Suse, Some([.., name, _]))
            | (Self::Arch, Some([.., name])) => name.into(),
            (Self::Ubuntu, None) => format!("linux-modules-extra-{kernel}"),
            (Self::RedHat, None) => {
                format!("kernel-modules-{kernel} kernel-modules-extra-{kernel}")
            }
            (Self::Suse, None) => "kernel-default".into(),
            // A kernel comes whole there.
            (Self::Debian | Self::Arch, None) => String::new(),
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
                .map(|family| family.packages(need, self.kernel))
                .unwrap_or_default();
            names
                .split_whitespace()
                .for_each(|name| push_new(&mut packages, name.into()));
            match need.names {
                _ if !names.is_empty() => {}
                // Red Hat's names are the projects' own.
                Some([_, plain, ..]) => plain
                    .split(' ')
                    .for_each(|name| push_new(&mut otherwise, format!("install {name}"))),
                None => push_new(
                    &mut otherwise,
                    format!("boot a kernel with more modules than {}", self.kernel),
                ),
            }
        }
        let command = family.filter(|_| !packages.is_empty());
        let command =
            command.map(|family| format!("sudo {} {}", family.installer(), packages.join(" ")));
        let missing = Vec::from_iter(self.missing().map(|need| need.software.to_string()));
        let lines = command
            .into_iter()
            .chain((!otherwise.is_empty()).then(|| format!("({})", otherwise.join(", "))));
        missing.join(", ") + &String::from_iter(lines.map(|line| format!("\n    {line}")))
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
    let lines = groups
        .iter()
        .map(|(advice, names)| format!("\n  {}: {advice}", names.join(", ")));
    Some(Finding::new(
        severity,
        Code::PackageMissing,
        cause,
        format!("Install it:{}", String::from_iter(lines)),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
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
            &Vec::from_iter(topology.ports_of(0).map(|(at, _)| (at, port.clone()))),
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
