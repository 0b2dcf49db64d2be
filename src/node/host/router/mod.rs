//! hopring's own instance of BIRD. It has its own files, socket, table and TCP port, so another daemon can run beside it.

mod config;
mod control;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use netlink_packet_route::AddressFamily;

use super::link::Links;
use super::{address, lock, program, route, sysfs};
use crate::node::poll::{Timeout, poll_until};
use crate::plan::change::Found;
use crate::plan::router::{Router, RouterReport, SessionState, table_of};
use crate::plan::setting::{Item, Setting};
use control::Control;

const BFD_PORT: u16 = 3784;
/// The first release whose BFD can listen on the fabric's addresses alone.
const STRICT_BFD: [u32; 3] = [2, 0, 10];
const PATIENCE: Duration = Duration::from_secs(20);

fn file(device: &str, ending: &str) -> PathBuf {
    Path::new(lock::RUN).join(format!("router-{device}.{ending}"))
}

fn control(device: &str) -> io::Result<Option<Control>> {
    Control::open(&file(device, "ctl"))
}

/// The daemon that serves this node device, if it runs.
pub fn find(device: &str) -> io::Result<Option<Found>> {
    let router = control(device)?
        .and_then(|_| serde_json::from_slice(&fs::read(file(device, "json")).ok()?).ok());
    Ok(router.map(|router| Found::new(Setting::new(device, Item::Router(router)), true)))
}

fn version() -> Option<Vec<u32>> {
    let output = std::process::Command::new(program::find("bird")?)
        .arg("--version")
        .output()
        .ok()?;
    let text = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    let numbers = text
        .split_once("version ")?
        .1
        .trim_start_matches('v')
        .split(|c: char| !c.is_ascii_digit());
    Some(numbers.map_while(|number| number.parse().ok()).collect())
}

/// Why the daemon must do without BFD here, if it must. `own` are the addresses that it would listen on.
pub fn without_bfd(device: &str, own: &[Ipv4Addr]) -> Option<String> {
    let ours_runs = matches!(
        find(device),
        Ok(Some(Found {
            setting: Setting {
                item: Item::Router(Router { bfd: true, .. }),
                ..
            },
            ..
        }))
    );
    let is_in_the_way =
        |address: Ipv4Addr| address.is_unspecified() || (own.contains(&address) && !ours_runs);
    let frr = sysfs::text("/etc/frr/daemons").unwrap_or_default();
    if bfd_listeners(&sysfs::text("/proc/net/udp").unwrap_or_default()).any(is_in_the_way) {
        Some(format!("another program has its UDP port, {BFD_PORT}"))
    } else if frr.lines().any(|line| line.trim() == "bfdd=yes") {
        Some("FRR's bfdd is enabled, and needs the same UDP port".into())
    } else if !ours_runs && version().is_some_and(|version| version[..] < STRICT_BFD[..]) {
        Some(
            "this BIRD is older than 2.0.10, and its BFD would listen on the management port too"
                .into(),
        )
    } else {
        None
    }
}

/// The second word of a line is the local address in the host's byte order and the port, both in hexadecimal.
fn bfd_listeners(sockets: &str) -> impl Iterator<Item = Ipv4Addr> {
    sockets.lines().filter_map(|line| {
        let (address, port) = line.split_whitespace().nth(1)?.split_once(':')?;
        let address = u32::from_str_radix(address, 16).ok()?.to_ne_bytes().into();
        (u16::from_str_radix(port, 16) == Ok(BFD_PORT)).then_some(address)
    })
}

/// Starts the daemon or, if it runs, has it take the new configuration without dropping a session.
pub fn put(links: &Links, device: &str, router: &Router) -> io::Result<()> {
    let addresses = address::dump()?;
    let port_with = |own: Ipv4Addr| {
        let holder = addresses
            .iter()
            .find(|one| address::local(one).is_some_and(|local| local.addr() == own));
        // BIRD's strings have no way to quote a quotation mark.
        let name = holder
            .and_then(|holder| links.name(holder.header.index))
            .filter(|name| !name.contains('"'));
        name.ok_or_else(|| io::Error::other(format!("no port that BIRD can be told of has {own}")))
    };
    let ports = router
        .sessions
        .iter()
        .map(|session| port_with(session.from))
        .collect::<io::Result<Vec<_>>>()?;
    let write = |ending: &str, text: &str| {
        let path = file(device, ending);
        crate::files::swap_in(&path, 0o644, text.as_bytes())
            .map_err(|error| io::Error::other(format!("writing {}: {error}", path.display())))
    };
    write("conf", &config::text(router, &ports))?;
    match control(device)? {
        Some(mut control) => drop(control.ask("configure")?),
        None => start(device)?,
    }
    write("json", &serde_json::to_string(router)?)
}

fn start(device: &str) -> io::Result<()> {
    let bird = program::find("bird").ok_or_else(|| io::Error::other("BIRD is not installed"))?;
    if version().is_some_and(|version| version.first() == Some(&1)) {
        return Err(io::Error::other("this is BIRD 1. Install BIRD 2 or later"));
    }
    let [config, socket] = ["conf", "ctl"].map(|ending| file(device, ending).display().to_string());
    let arguments = ["-c", &config, "-s", &socket];
    match program::find("systemd-run").filter(|_| program::has_systemd()) {
        // In a unit of its own, it outlives both the ssh session and a restart of hopring's service.
        Some(run) => {
            let unit = format!("hopring-router-{device}");
            // It fails unless an earlier one is waiting to be restarted.
            let _ = program::systemctl(&["stop", &unit]);
            let start = [
                "--unit",
                &unit,
                "--collect",
                "--property=Restart=on-failure",
                &bird.to_string_lossy(),
                "-f",
            ];
            program::run(&run, &[&start[..], &arguments].concat())?
        }
        None => program::run(&bird, &arguments)?,
    };
    until("BIRD did not start", || Ok(control(device)?.is_some()))
}

/// The daemon takes its routes out of the kernel as it ends.
pub fn remove(device: &str) -> io::Result<()> {
    if let Some(mut control) = control(device)? {
        control.ask("down")?;
    }
    until("BIRD did not stop", || Ok(control(device)?.is_none()))?;
    ["conf", "json"]
        .into_iter()
        .try_for_each(|ending| fs::remove_file(file(device, ending)))
}

fn until(otherwise: &str, is_so: impl Fn() -> io::Result<bool>) -> io::Result<()> {
    let mut timeout = Timeout::after(PATIENCE);
    let ended = poll_until(&mut timeout, Duration::from_millis(20), || match is_so() {
        Ok(false) => None,
        Ok(true) => Some(Ok(())),
        Err(error) => Some(Err(error)),
    });
    ended.unwrap_or_else(|| Err(io::Error::other(otherwise)))
}

fn sessions(control: &mut Control) -> io::Result<Vec<(Ipv4Addr, SessionState)>> {
    let protocols = control.ask("show protocols")?;
    let has_bfd = protocols
        .iter()
        .any(|line| line.split_whitespace().nth(1) == Some("BFD"));
    let watched = if has_bfd {
        control.ask("show bfd sessions")?
    } else {
        Vec::new()
    };
    let is_watched = |far: Ipv4Addr| {
        watched
            .iter()
            .map(|line| Vec::from_iter(line.split_whitespace()))
            .any(|words| {
                words.first().and_then(|word| word.parse().ok()) == Some(far)
                    && words.get(2) == Some(&"Up")
            })
    };
    let session = |line: &String| {
        let far = config::far_address(line.split_whitespace().next()?)?;
        let state = match line.split_once(" Idle") {
            _ if line.contains("Established") && is_watched(far) => SessionState::Up,
            _ if line.contains("Established") => SessionState::Unwatched,
            Some((_, error)) if !error.trim().is_empty() => SessionState::HeldDown,
            _ => SessionState::Down,
        };
        Some((far, state))
    };
    Ok(protocols.iter().filter_map(session).collect())
}

pub fn report(device: &str, wanted: &Router) -> io::Result<RouterReport> {
    let routes = route::dump(AddressFamily::Inet)?;
    let routes = routes
        .iter()
        .map(route::Entry::new)
        .filter(|entry| entry.route.table == table_of(wanted.address));
    Ok(RouterReport {
        without_bfd: without_bfd(device, &wanted.own_addresses()),
        sessions: control(device)?.map_or(Ok(Vec::new()), |mut control| sessions(&mut control))?,
        routes: routes.map(|entry| entry.route.to.addr()).collect(),
    })
}

/// Ends the wait of every session that is held down.
pub fn revive(device: &str) -> io::Result<()> {
    let Some(mut control) = control(device)? else {
        return Ok(());
    };
    for (far, _) in sessions(&mut control)?
        .into_iter()
        .filter(|(_, state)| *state == SessionState::HeldDown)
    {
        control.ask(&format!("restart {}", config::session_name(far)))?;
    }
    Ok(())
}
