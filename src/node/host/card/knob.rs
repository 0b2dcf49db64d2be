//! Settings that are files: ECN and CNP where a driver offers them, and rdma_cm's defaults.

use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::fcntl::{Flock, FlockArg};

use super::lacking::lacking;
use crate::node::host::{lock, rdma, sysfs};
use crate::plan::card::Knob;

const CM: &str = "/sys/kernel/config/rdma_cm";
const CM_MODES: [&str; 2] = ["IB/RoCE v1", "RoCE v2"];

pub fn read(port: &str, knob: Knob) -> io::Result<u32> {
    // A device that is still to be made will start with the kernel's defaults.
    match knob {
        Knob::CmVersion if is_to_come(port) => return Ok(2),
        Knob::CmTos if is_to_come(port) => return Ok(0),
        _ => {}
    }
    let text = with_file(port, knob, |file| fs::read_to_string(file))?;
    match CM_MODES.iter().position(|mode| *mode == text.trim()) {
        Some(position) => Ok(position as u32 + 1),
        None => text.trim().parse().map_err(io::Error::other),
    }
}

fn is_to_come(port: &str) -> bool {
    Path::new(CM).exists() && rdma::port_of(port).is_none()
}

pub fn write(port: &str, knob: Knob, value: u32) -> io::Result<()> {
    let text = if knob == Knob::CmVersion { CM_MODES[usize::from(value == 2)].into() } else { value.to_string() };
    with_file(port, knob, |file| fs::write(file, text))
}

fn with_file<T>(port: &str, knob: Knob, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    // NVIDIA's own driver has all of these in sysfs; the kernel's has the CNP ones, in debugfs.
    let vendor = |name: String| sysfs::netdev(port).join("ecn").join(name);
    let either = |vendor: PathBuf, name: &str| match sysfs::pci_address(port) {
        Some(address) if !vendor.exists() => {
            Path::new("/sys/kernel/debug/mlx5").join(address).join("cc_params").join(name)
        }
        _ => vendor,
    };
    let file = match knob {
        Knob::EcnNotify(priority) => vendor(format!("roce_np/enable/{priority}")),
        Knob::EcnReact(priority) => vendor(format!("roce_rp/enable/{priority}")),
        Knob::CnpDscp => either(vendor("roce_np/cnp_dscp".into()), "np_cnp_dscp"),
        Knob::CnpPriority => either(vendor("roce_np/cnp_802p_prio".into()), "np_cnp_prio"),
        Knob::CnpPriorityMode => either(vendor("roce_np/cnp_prio_mode".into()), "np_cnp_prio_mode"),
        Knob::CmVersion => return with_cm_file(port, "default_roce_mode", work),
        Knob::CmTos => return with_cm_file(port, "default_roce_tos", work),
    };
    // Under Secure Boot's lockdown, debugfs refuses even root.
    work(&file).map_err(|error| if error.kind() == io::ErrorKind::PermissionDenied { lacking() } else { error })
}

/// configfs shows a device only while its folder exists. The values outlive the folder.
fn with_cm_file<T>(port: &str, name: &str, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let rdma =
        rdma::port_of(port).ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "the port has no RDMA device"))?;
    let folder = Path::new(CM).join(&rdma.device);
    // Or the keeper could remove the folder under an agent that found it there.
    let _turn = Flock::lock(lock::file("rdma_cm.lock")?, FlockArg::LockExclusive).map_err(|(_, errno)| errno)?;
    let made = fs::create_dir(&folder).is_ok();
    let result = work(&folder.join(format!("ports/{}/{name}", rdma.number)));
    if made {
        // Someone else may have it open, and it does no harm.
        let _ = fs::remove_dir(folder);
    }
    result
}
