//! What the guests run: a release of Debian, and the real parts that start with it.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct System {
    pub release: Release,
    pub parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ValueEnum)]
pub enum Release {
    #[default]
    Debian12,
    Debian13,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ValueEnum)]
pub enum Part {
    Docker,
    Frr,
    Selinux,
}

/// Mostly for speed under emulation. QEMU translates code once per virtual address, so `norandmaps` lets processes share it.
const KERNEL_ARGUMENTS: &str = "console=ttyS0 quiet mitigations=off net.ifnames=0 no_timer_check \
    tsc=reliable nowatchdog cryptomgr.notests init_on_alloc=0 norandmaps SYSTEMD_SECCOMP=0 \
    systemd.show_status=error preempt=none nokaslr randomize_kstack_offset=off hardened_usercopy=off rodata=off \
    rcupdate.rcu_expedited=1";

impl System {
    /// Whether the small image will do, which has none of the parts installed.
    pub fn is_default(&self) -> bool {
        self.release == Release::Debian12 && self.parts.is_empty()
    }

    pub fn memory_mb(&self) -> u32 {
        if self.parts.contains(&Part::Docker) {
            1024
        } else {
            512
        }
    }

    pub fn kernel_arguments(&self) -> String {
        let security = if self.parts.contains(&Part::Selinux) {
            "lsm=capability,selinux"
        } else {
            "lsm=capability audit=0"
        };
        let unused_cgroups = if self.parts.contains(&Part::Docker) {
            "pressure"
        } else {
            "memory,pressure"
        };
        format!("{KERNEL_ARGUMENTS} {security} cgroup_disable={unused_cgroups}")
    }

    /// The parts' names, one on each line, for a guest's first boot.
    pub fn list_of_parts(&self) -> String {
        let mut list = String::new();
        for part in &self.parts {
            list += &format!("{}\n", part.name());
        }
        list
    }
}

impl Release {
    pub fn suite(self) -> &'static str {
        match self {
            Self::Debian12 => "bookworm",
            Self::Debian13 => "trixie",
        }
    }

    /// The packages of all the parts.
    pub fn packages_of_parts(self) -> String {
        let common =
            "docker.io libpam-systemd frr selinux-policy-default policycoreutils selinux-utils";
        match self {
            Self::Debian12 => common.to_owned(),
            Self::Debian13 => format!("{common} docker-cli"),
        }
    }
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Frr => "frr",
            Self::Selinux => "selinux",
        }
    }

    /// A script for a guest, which gives the part's state on stderr and fails unless it is at work.
    pub fn check(self) -> &'static str {
        match self {
            Self::Docker => "systemctl status docker >&2",
            Self::Frr => "systemctl status frr >&2 && pidof fabricd",
            Self::Selinux => "sestatus >&2 && [ $(getenforce) = Enforcing ]",
        }
    }
}
