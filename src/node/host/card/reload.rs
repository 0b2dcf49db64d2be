//! Reloads a port's driver so that pending devlink parameters take effect.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use super::devlink::Instance;
use super::{hairpin, parameter};
use crate::node::host::link::{self, Links};
use crate::node::host::netlink::Builder;
use crate::node::host::unread::unless_lacking;
use crate::node::host::{foreign, rdma, soft_roce, sysctl};
use crate::node::poll::{Timeout, poll_until};
use crate::plan::card::{CardSetting, ENABLE_ROCE};
use crate::plan::setting::{Item, Setting};

const RELOAD: u8 = 37;
/// For the netdev to come back and get its name from udev, and for the RDMA device to follow.
const TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Reloads each port of `pending` once. The port comes back with the MTU, state, sysctls, addresses and
/// routes that were not hopring's; hopring's own follow in later stages.
pub fn activate(links: &mut Links, pending: &[Setting]) -> io::Result<()> {
    let mut parameters: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for setting in pending {
        let names = parameters.entry(&setting.port).or_default();
        if let Item::Card(CardSetting::Devlink { name, .. }) = &setting.item {
            names.push(name);
        }
    }
    for (port, names) in parameters {
        reload(links, port, &names).map_err(|error| {
            io::Error::other(format!("reloading the driver of {port}: {error}"))
        })?;
    }
    Ok(())
}

fn reload(links: &mut Links, port: &str, names: &[&str]) -> io::Result<()> {
    let instance = Instance::of(port)?;
    let before = links.get(port)?.clone();
    let had_rdma = rdma::port_of(port);
    if let Some(rdma) = &had_rdma {
        soft_roce::check_idle(&rdma.device, 0)?;
    }
    let mut kept = foreign::Kept::read(links, &[port])?;
    let sysctls = sysctl::Saved::all_of(port);
    instance.request(RELOAD, &Builder::default())?;

    let mut timeout = Timeout::after(TIMEOUT);
    let Some(index) = poll_until(&mut timeout, POLL_INTERVAL, || index_of(port)) else {
        return Err(io::Error::other(
            "the port did not come back under its name",
        ));
    };
    link::write(index, &Item::Mtu(before.mtu))?;
    sysctls.restore()?;
    if before.up {
        link::write(index, &Item::Up(true))?;
    }
    kept.restore(links)?;
    for name in names {
        parameter::note_active(&instance, name)?;
    }
    // It may have counted as active only because the driver had never been reloaded.
    unless_lacking(parameter::note_active(&instance, hairpin::QUEUES))?;
    if had_rdma.is_some_and(|rdma| !rdma.soft) || names.contains(&ENABLE_ROCE) {
        wait_for_rdma(links, port, &mut timeout)?;
    }
    Ok(())
}

fn index_of(port: &str) -> Option<u32> {
    Some(Links::read().ok()?.get(port).ok()?.index)
}

/// Waits until the port has an RDMA device, or has none, as `enable_roce` says.
fn wait_for_rdma(links: &Links, port: &str, timeout: &mut Timeout) -> io::Result<()> {
    let followed = poll_until(timeout, POLL_INTERVAL, || {
        match unless_lacking(parameter::read(links, port, ENABLE_ROCE, "")) {
            Ok(None | Some((_, false))) => Some(()),
            Ok(Some((_, true))) | Err(_) => None,
        }
    });
    followed.ok_or_else(|| io::Error::other("its RDMA device did not follow `enable_roce`. Is its RDMA driver, such as mlx5_ib, installed?"))
}
