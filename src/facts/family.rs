//! The families of Linux distributions, and how each installs a package.

/// A package's name on Debian and Ubuntu, on RHEL and Fedora, on SUSE and on Arch. It is empty where there is none.
pub type Names = [&'static str; 4];

#[derive(Clone, Copy)]
pub enum Family {
    /// Proxmox VE calls itself Debian.
    Debian,
    /// DGX OS calls itself Ubuntu.
    Ubuntu,
    RedHat,
    Suse,
    Arch,
}

impl Family {
    pub fn of(distribution: &[String]) -> Option<Self> {
        distribution.iter().find_map(|id| match id.as_str() {
            "debian" => Some(Self::Debian),
            "ubuntu" => Some(Self::Ubuntu),
            "rhel" | "centos" | "fedora" => Some(Self::RedHat),
            "suse" | "opensuse" | "sles" => Some(Self::Suse),
            "arch" => Some(Self::Arch),
            _ => None,
        })
    }

    pub fn name(self, names: Names) -> &'static str {
        match self {
            Self::Debian | Self::Ubuntu => names[0],
            Self::RedHat => names[1],
            Self::Suse => names[2],
            Self::Arch => names[3],
        }
    }

    /// The packages that bring more of this kernel's modules.
    pub fn modules(self, kernel: &str) -> String {
        match self {
            Self::Ubuntu => format!("linux-modules-extra-{kernel}"),
            Self::RedHat => format!("kernel-modules-{kernel} kernel-modules-extra-{kernel}"),
            Self::Suse => "kernel-default".into(),
            // A kernel comes whole there.
            Self::Debian | Self::Arch => String::new(),
        }
    }

    /// The command that installs these packages.
    pub fn install(self, packages: &str) -> String {
        let installer = match self {
            Self::Debian | Self::Ubuntu => "apt-get install",
            Self::RedHat => "dnf install",
            Self::Suse => "zypper install",
            Self::Arch => "pacman -S",
        };
        format!("sudo {installer} {packages}")
    }
}
