//! Settings that are files: ECN and CNP where a driver offers them, and rdma_cm's defaults.

use std::path::Path;
use std::{fs, io};

use nix::fcntl::{Flock, FlockArg};

use crate::node::host::unread::lacking;
use crate::node::host::{lock, rdma, sysfs};
use crate::plan::card::{Knob, KnobFile};

const DEBUGFS: &str = "/sys/kernel/debug/mlx5";
const CM: &str = "/sys/kernel/config/rdma_cm";
const CM_MODES: [&str; 2] = ["IB/RoCE v1", "RoCE v2"];

pub fn read(port: &str, knob: Knob) -> io::Result<u32> {
    let text = with_file(port, knob, |file| fs::read_to_string(file))?;
    match CM_MODES.iter().position(|mode| *mode == text.trim()) {
        Some(position) => Ok(position as u32 + 1),
        None => text.trim().parse().map_err(io::Error::other),
    }
}

pub fn write(port: &str, knob: Knob, value: u32) -> io::Result<()> {
    let text = if knob == Knob::CmVersion {
        CM_MODES[usize::from(value == 2)].into()
    } else {
        value.to_string()
    };
    with_file(port, knob, |file| fs::write(file, text))
}

fn with_file<T>(
    port: &str,
    knob: Knob,
    work: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let ecn = sysfs::netdev(port).join("ecn");
    let file = match knob.describe().1 {
        KnobFile::Ecn(path) => ecn.join(path),
        KnobFile::EcnOrDebugfs(path, name) => match sysfs::pci_address(port) {
            Some(address) if !ecn.join(path).exists() => Path::new(DEBUGFS)
                .join(address)
                .join("cc_params")
                .join(name),
            _ => ecn.join(path),
        },
        KnobFile::RdmaCm(name) => return with_cm_file(port, name, work),
    };
    // Under Secure Boot's lockdown, debugfs refuses even root.
    match work(&file) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(lacking()),
        result => result,
    }
}

/// configfs shows a device only while its folder exists. The values outlive the folder.
fn with_cm_file<T>(
    port: &str,
    name: &str,
    work: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let rdma = rdma::port_of(port)
        .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "the port has no RDMA device"))?;
    let folder = Path::new(CM).join(&rdma.device);
    // Or the reconcile service could remove the folder under an agent that found it there.
    let _turn = Flock::lock(lock::file("rdma_cm.lock")?, FlockArg::LockExclusive)
        .map_err(|(_, errno)| errno)?;
    let made = fs::create_dir(&folder).is_ok();
    let result = work(&folder.join(format!("ports/{}/{name}", rdma.number)));
    if made {
        // Someone else may have it open, and it does no harm.
        let _ = fs::remove_dir(folder);
    }
    result
}
