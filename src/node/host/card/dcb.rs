//! PFC, ETS, the DSCP map and the DCBX mode, through dcbnl. Numbers and layouts are `dcbnl.h`'s.

use std::io;

use crate::node::host::netlink::{Attributes, Builder, rtnl};
use crate::node::host::sysfs;
use crate::node::host::unread::lacking;
use crate::plan::card::Ets;

const HEADER_BYTES: usize = 4;
const IEEE_SET: u8 = 20;
const IEEE_GET: u8 = 21;
const GET_DCBX: u8 = 22;
const SET_DCBX: u8 = 23;
const IEEE_DELETE: u8 = 27;

const IFNAME: u16 = 1;
const IEEE: u16 = 13;
const DCBX: u16 = 14;
const IEEE_ETS: u16 = 1;
const IEEE_PFC: u16 = 2;
const IEEE_APP_TABLE: u16 = 3;
const IEEE_APP: u16 = 1;

const DCBX_HOST: u8 = 0x01;
const DCBX_IEEE: u8 = 0x08;
const SELECT_DSCP: u8 = 5;
/// Offsets in `struct ieee_pfc` and `struct ieee_ets`.
const PFC_ENABLED: usize = 1;
const PFC_SENT: usize = 8;
const PFC_RECEIVED: usize = 72;
const ETS_SHARES: usize = 3;
const ETS_ALGORITHMS: usize = 19;
const ETS_CLASSES: usize = 27;

fn exchange(port: &str, command: u8, attributes: Builder) -> io::Result<Vec<u8>> {
    let kind = if matches!(command, IEEE_GET | GET_DCBX) {
        libc::RTM_GETDCB
    } else {
        libc::RTM_SETDCB
    };
    let request = Builder::after(&[0, command, 0, 0])
        .text(IFNAME, port)
        .append(&attributes);
    let reply = rtnl::socket()?
        .request(kind, 0, &request)?
        .pop()
        .ok_or_else(lacking)?;
    Ok(reply.get(HEADER_BYTES..).unwrap_or_default().to_vec())
}

fn get(port: &str, part: u16) -> io::Result<Vec<u8>> {
    let reply = exchange(port, IEEE_GET, Builder::default())?;
    Attributes::new(&reply)
        .nested(IEEE)
        .bytes(part)
        .map(<[u8]>::to_vec)
        .ok_or_else(lacking)
}

/// The request is acknowledged whatever the driver says: its errno comes back in one byte.
fn set(port: &str, command: u8, parts: Builder) -> io::Result<()> {
    let reply = exchange(port, command, Builder::default().nested(IEEE, parts))?;
    match Attributes::new(&reply).number(IEEE).ok_or_else(lacking)? as u8 {
        0 => Ok(()),
        negated => Err(io::Error::from_raw_os_error(negated.wrapping_neg().into())),
    }
}

pub fn is_host_managed(port: &str) -> io::Result<bool> {
    let mode = Attributes::new(&exchange(port, GET_DCBX, Builder::default())?)
        .number(DCBX)
        .ok_or_else(lacking)?;
    Ok(mode as u8 & DCBX_HOST != 0)
}

pub fn set_host_managed(port: &str, host: bool) -> io::Result<()> {
    let mode = if host { DCBX_HOST | DCBX_IEEE } else { 0 };
    let reply = exchange(port, SET_DCBX, Builder::default().bytes(DCBX, &[mode]))?;
    if Attributes::new(&reply).number(DCBX) == Some(0) {
        Ok(())
    } else {
        Err(lacking())
    }
}

pub fn pfc(port: &str) -> io::Result<u8> {
    get(port, IEEE_PFC)?
        .get(PFC_ENABLED)
        .copied()
        .ok_or_else(lacking)
}

/// The PFC frames received and sent at the priorities that have PFC. The others are left out: mlx5 counts plain pause
/// frames at priority 0. With no such priority, the port lacks these counters.
pub fn pfc_frames(port: &str) -> io::Result<[u64; 2]> {
    let pfc = get(port, IEEE_PFC)?;
    let enabled = *pfc.get(PFC_ENABLED).ok_or_else(lacking)?;
    if enabled == 0 {
        return Err(lacking());
    }
    let mut received = 0;
    let mut sent = 0;
    for priority in 0..8 {
        if enabled >> priority & 1 == 1 {
            received += u64::from_ne_bytes(eight_bytes(&pfc, PFC_RECEIVED + 8 * priority)?);
            sent += u64::from_ne_bytes(eight_bytes(&pfc, PFC_SENT + 8 * priority)?);
        }
    }
    Ok([received, sent])
}

fn eight_bytes(structure: &[u8], at: usize) -> io::Result<[u8; 8]> {
    let rest = structure.get(at..).unwrap_or_default();
    rest.first_chunk().copied().ok_or_else(lacking)
}

/// The rest of the structure, such as the cable's length, is written back as it was read.
pub fn set_pfc(port: &str, mask: u8) -> io::Result<()> {
    let mut pfc = get(port, IEEE_PFC)?;
    *pfc.get_mut(PFC_ENABLED).ok_or_else(lacking)? = mask;
    set(port, IEEE_SET, Builder::default().bytes(IEEE_PFC, &pfc))
}

pub fn ets(port: &str) -> io::Result<Ets> {
    let bytes = get(port, IEEE_ETS)?;
    let algorithms = eight_bytes(&bytes, ETS_ALGORITHMS)?;
    let mut shares = eight_bytes(&bytes, ETS_SHARES)?;
    for (share, algorithm) in shares.iter_mut().zip(algorithms) {
        // mlx5 reports 100 for a class that has no share.
        if algorithm != Ets::SHARED {
            *share = 0;
        }
    }
    Ok(Ets {
        classes: eight_bytes(&bytes, ETS_CLASSES)?,
        algorithms,
        shares,
    })
}

pub fn set_ets(port: &str, ets: &Ets) -> io::Result<()> {
    let mut bytes = get(port, IEEE_ETS)?;
    for (at, array) in [
        (ETS_SHARES, ets.shares),
        (ETS_ALGORITHMS, ets.algorithms),
        (ETS_CLASSES, ets.classes),
    ] {
        bytes
            .get_mut(at..at + 8)
            .ok_or_else(lacking)?
            .copy_from_slice(&array);
    }
    set(port, IEEE_SET, Builder::default().bytes(IEEE_ETS, &bytes))
}

pub fn trust(port: &str) -> io::Result<Vec<(u8, u8)>> {
    // mlx4 has no `ieee_setapp`. The kernel would keep a map for it that the card never sees.
    if sysfs::driver(port).is_some_and(|driver| driver.starts_with("mlx4")) {
        return Err(lacking());
    }
    let table = get(port, IEEE_APP_TABLE)?;
    let mut map = Vec::new();
    for (_, app) in Attributes::new(&table).iter() {
        if let [SELECT_DSCP, priority, a, b] = *app {
            map.push((u16::from_ne_bytes([a, b]) as u8, priority));
        }
    }
    map.sort_unstable();
    Ok(map)
}

/// Adds before it deletes: a port with no entry left falls back to PCP trust.
pub fn set_trust(port: &str, map: &[(u8, u8)]) -> io::Result<()> {
    change_trust(port, IEEE_SET, map, &trust(port)?)?;
    change_trust(port, IEEE_DELETE, &trust(port)?, map)
}

/// Adds or deletes those of `entries` that are not among `except`.
fn change_trust(
    port: &str,
    command: u8,
    entries: &[(u8, u8)],
    except: &[(u8, u8)],
) -> io::Result<()> {
    let mut table = Builder::default();
    for &(dscp, priority) in entries {
        if !except.contains(&(dscp, priority)) {
            let [a, b] = u16::from(dscp).to_ne_bytes();
            table = table.bytes(IEEE_APP, &[SELECT_DSCP, priority, a, b]);
        }
    }
    if table.as_bytes().is_empty() {
        return Ok(());
    }
    set(
        port,
        command,
        Builder::default().nested(IEEE_APP_TABLE, table),
    )
}
