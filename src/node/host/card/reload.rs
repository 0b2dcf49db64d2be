//! Reloads a port's driver so that pending devlink parameters take effect.

use std::io;
use std::time::Duration;

use super::devlink::Instance;
use super::lacking::unless_lacking;
use super::{hairpin, parameter};
use crate::node::host::link::{self, Links};
use crate::node::host::{foreign, rdma, soft_roce, sysctl};
use crate::node::poll::{Timeout, poll_until};
use crate::plan::card::{CardSetting, ENABLE_ROCE};
use crate::plan::setting::{Item, Setting};

const RELOAD: u8 = 37;
/// For the netdev to come back and get its name from udev, and for the RDMA device to follow.
const PATIENCE: Duration = Duration::from_secs(30);

/// Reloads each port of `pending` once. The port comes back with the MTU, state, sysctls, addresses and
/// routes that were not hopring's; hopring's own follow in later stages.
pub fn activate(links: &mut Links, pending: &[Setting]) -> io::Result<()> {
    let mut ports: Vec<&str> = pending
        .iter()
        .map(|setting| setting.port.as_str())
        .collect();
    ports.sort_unstable();
    ports.dedup();
    for port in ports {
        let names = pending
            .iter()
            .filter(|setting| setting.port == port)
            .filter_map(|setting| match &setting.item {
                Item::Card(CardSetting::Devlink { name, .. }) => Some(name.as_str()),
                _ => None,
            });
        reload(links, port, &names.collect::<Vec<_>>()).map_err(|error| {
            io::Error::other(format!("reloading the driver of {port}: {error}"))
        })?;
    }
    Ok(())
}

fn reload(links: &mut Links, port: &str, names: &[&str]) -> io::Result<()> {
    let instance = Instance::of(port)?;
    let before = links.get(port)?.clone();
    let had_rdma = rdma::port_of(port);
    had_rdma
        .iter()
        .try_for_each(|rdma| soft_roce::check_idle(&rdma.device).map(drop))?;
    let mut kept = foreign::Kept::read(links, &[port])?;
    let sysctls = sysctl::Saved::all_of(port);
    instance.request(RELOAD, |request| request)?;

    let mut timeout = Timeout::after(PATIENCE);
    let index = until(
        &mut timeout,
        "the port did not come back under its name",
        || Some(Links::read().ok()?.get(port).ok()?.index),
    )?;
    link::write(index, &Item::Mtu(before.mtu))?;
    sysctls.restore()?;
    if before.up {
        link::write(index, &Item::Up(true))?;
    }
    kept.restore(links)?;
    names
        .iter()
        .try_for_each(|name| parameter::note_active(&instance, name))?;
    // It may have counted as active only because the driver had never been reloaded.
    unless_lacking(parameter::note_active(&instance, hairpin::QUEUES))?;
    if had_rdma.is_some_and(|rdma| !rdma.soft) || names.contains(&ENABLE_ROCE) {
        let is_settled = || {
            matches!(
                unless_lacking(parameter::read(links, port, ENABLE_ROCE, "")),
                Ok(None | Some((_, false)))
            )
        };
        until(
            &mut timeout,
            "its RDMA device did not follow `enable_roce`. Is its RDMA driver, such as mlx5_ib, installed?",
            || is_settled().then_some(()),
        )?;
    }
    Ok(())
}

fn until<T>(
    timeout: &mut Timeout,
    otherwise: &str,
    look: impl FnMut() -> Option<T>,
) -> io::Result<T> {
    poll_until(timeout, Duration::from_millis(100), look).ok_or_else(|| io::Error::other(otherwise))
}
