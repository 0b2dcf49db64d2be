//! hopring's own instance of BIRD. It has its own files, socket, table and TCP port, so another daemon can run beside it.

mod config;
mod control;
mod sessions;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use super::link::Links;
use super::{address, lock, program, route, sysfs};
use crate::node::poll::wait_until;
use crate::plan::change::Found;
use crate::plan::router::{Router, RouterReport, SessionState, table_of};
use crate::plan::setting::{Item, Setting};
use config::Role;
use control::Control;

const BFD_PORT: u16 = 3784;
/// The first release whose BFD can listen on the fabric's addresses alone.
const STRICT_BFD: [u32; 3] = [2, 0, 10];
/// For the daemon to start or stop, and for the program to print its version.
const TIMEOUT: Duration = Duration::from_secs(20);

fn file(device: &str, ending: &str) -> PathBuf {
    Path::new(lock::RUN).join(format!("router-{device}.{ending}"))
}

fn control(device: &str) -> io::Result<Option<Control>> {
    Control::open(&file(device, "ctl"))
}

fn is_running(device: &str) -> io::Result<bool> {
    control::is_listening(&file(device, "ctl"))
}

/// The daemon that serves this node device, if it runs.
pub fn find(device: &str) -> io::Result<Option<Found>> {
    let Some(router) = running(device)? else {
        return Ok(None);
    };
    Ok(Some(Found::new(
        Setting::new(device, Item::Router(router)),
        true,
    )))
}

/// What the daemon was configured from, if it runs.
fn running(device: &str) -> io::Result<Option<Router>> {
    if !is_running(device)? {
        return Ok(None);
    }
    let record = file(device, "json");
    match read_record(&record) {
        Ok(router) => Ok(Some(router)),
        // It was being removed.
        Err(_) if !is_running(device)? => Ok(None),
        Err(error) => Err(io::Error::other(format!(
            "hopring's BIRD runs, but {} cannot be read: {error}. Stop it with `birdc -s {} down`",
            record.display(),
            file(device, "ctl").display()
        ))),
    }
}

fn read_record(path: &Path) -> io::Result<Router> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

/// The numbers of BIRD's version; `None` if it is not installed.
fn version() -> io::Result<Option<Vec<u32>>> {
    let Some(bird) = program::find("bird") else {
        return Ok(None);
    };
    let ran = program::attempt(&bird, &["--version"], TIMEOUT)?;
    let text = ran.stderr + &ran.stdout;
    let Some((_, version)) = text.split_once("version ") else {
        return Err(io::Error::other(
            ran.complaint.unwrap_or_else(|| "it printed none".into()),
        ));
    };
    let numbers = version
        .trim_start_matches('v')
        .split(|c: char| !c.is_ascii_digit());
    Ok(Some(
        numbers.map_while(|number| number.parse().ok()).collect(),
    ))
}

/// Why the daemon must do without BFD here, if it must. `own` are the addresses that it would listen on.
pub fn without_bfd(device: &str, own: &[Ipv4Addr]) -> Option<String> {
    let ours_runs = matches!(running(device), Ok(Some(Router { bfd: true, .. })));
    let sockets = match fs::read_to_string("/proc/net/udp") {
        Ok(sockets) => sockets,
        Err(error) => return Some(format!("the UDP ports in use cannot be read: {error}")),
    };
    for address in sockets.lines().filter_map(bfd_listener) {
        if address.is_unspecified() || (own.contains(&address) && !ours_runs) {
            return Some(format!("another program has its UDP port, {BFD_PORT}"));
        }
    }
    if frr_will_start_bfd(Path::new("/etc")) {
        return Some("FRR starts at boot with bfdd, which needs the same UDP port".into());
    }
    if ours_runs {
        return None;
    }
    match version() {
        Ok(Some(version)) if version[..] < STRICT_BFD[..] => Some(
            "this BIRD is older than 2.0.10, and its BFD would listen on the management port too"
                .into(),
        ),
        Ok(_) => None,
        Err(error) => Some(format!("BIRD's version cannot be read: {error}")),
    }
}

/// Proxmox installs FRR with `bfdd=yes`, and leaves its service disabled until something needs it.
fn frr_will_start_bfd(etc: &Path) -> bool {
    let daemons = sysfs::text(etc.join("frr/daemons")).unwrap_or_default();
    let has_bfdd = daemons
        .lines()
        .any(|line| line.trim().replace(['"', '\''], "").starts_with("bfdd=yes"));
    let units = etc.join("systemd/system");
    let is_masked =
        fs::read_link(units.join("frr.service")).is_ok_and(|to| to == Path::new("/dev/null"));
    let is_enabled = sysfs::names(&units)
        .iter()
        .any(|folder| units.join(folder).join("frr.service").is_symlink());
    has_bfdd && is_enabled && !is_masked
}

/// The local address of a line of `/proc/net/udp`, if it has BFD's port. The line's second word is that address in the
/// host's byte order and the port, both in hexadecimal.
fn bfd_listener(line: &str) -> Option<Ipv4Addr> {
    let (address, port) = line.split_whitespace().nth(1)?.split_once(':')?;
    if u16::from_str_radix(port, 16) != Ok(BFD_PORT) {
        return None;
    }
    Some(u32::from_str_radix(address, 16).ok()?.to_ne_bytes().into())
}

/// Starts the daemon or, if it runs, has it take the new configuration without dropping a session.
pub fn put(links: &Links, device: &str, router: &Router) -> io::Result<()> {
    let record = serde_json::to_string(router)?;
    write(device, "conf", &config_text(links, router)?)?;
    if let Some(mut control) = control(device)? {
        control.ask("configure")?;
        write(device, "json", &record)
    } else {
        // The record comes first, so that no daemon runs without one.
        write(device, "json", &record)?;
        start(device)
    }
}

fn config_text(links: &Links, router: &Router) -> io::Result<String> {
    let addresses = address::dump()?;
    let mut ports = Vec::new();
    for session in &router.sessions {
        ports.push(port_with(links, &addresses, session.from)?);
    }
    Ok(config::text(router, &ports))
}

fn port_with<'a>(
    links: &'a Links,
    addresses: &[address::Entry],
    own: Ipv4Addr,
) -> io::Result<&'a str> {
    let holder = addresses.iter().find(|entry| entry.local.addr() == own);
    match holder.and_then(|holder| links.name(holder.index)) {
        // BIRD's strings have no way to quote a quotation mark.
        Some(name) if !name.contains('"') => Ok(name),
        _ => Err(io::Error::other(format!(
            "no port that BIRD can be told of has {own}"
        ))),
    }
}

fn write(device: &str, ending: &str, text: &str) -> io::Result<()> {
    let path = file(device, ending);
    crate::files::swap_in(&path, 0o644, text.as_bytes())
        .map_err(|error| io::Error::other(format!("writing {}: {error}", path.display())))
}

fn start(device: &str) -> io::Result<()> {
    let bird = program::find("bird").ok_or_else(|| io::Error::other("BIRD is not installed"))?;
    // A program that cannot give its version says why when it is started.
    if let Ok(Some(version)) = version()
        && version.first() == Some(&1)
    {
        return Err(io::Error::other("this is BIRD 1. Install BIRD 2 or later"));
    }
    let config = file(device, "conf").display().to_string();
    let socket = file(device, "ctl").display().to_string();
    let arguments = ["-c", &config, "-s", &socket];
    // In a unit of its own, it outlives both the ssh session and a restart of hopring's service.
    let unit = format!("hopring-router-{device}");
    let in_foreground = [&["-f"], &arguments[..]].concat();
    if !program::start_unit(
        &unit,
        &["--property=Restart=on-failure"],
        &bird,
        &in_foreground,
    )? {
        program::run(&bird, &arguments)?;
    }
    wait_until(TIMEOUT, "BIRD did not start", || {
        Ok(control(device)?.is_some())
    })
}

/// The daemon takes its routes out of the kernel as it ends.
pub fn remove(device: &str) -> io::Result<()> {
    if let Some(mut control) = control(device)? {
        control.ask("down")?;
    }
    wait_until(TIMEOUT, "BIRD did not stop", || {
        Ok(control(device)?.is_none())
    })?;
    fs::remove_file(file(device, "conf"))?;
    fs::remove_file(file(device, "json"))
}

pub fn report(device: &str, wanted: &Router) -> io::Result<RouterReport> {
    let mut routes = route::ipv4()?;
    routes.retain(|entry| entry.route.table == table_of(wanted.address));
    Ok(RouterReport {
        without_bfd: without_bfd(device, &wanted.own_addresses()),
        sessions: match control(device)? {
            Some(mut control) => sessions::read(&mut control)?,
            None => Vec::new(),
        },
        routes: routes.iter().map(|entry| entry.route.to.addr()).collect(),
    })
}

/// Ends the wait of every session that is held down. A daemon that another build started gets this build's configuration.
pub fn revive(links: &Links, device: &str) -> io::Result<()> {
    if let Some(router) = running(device)?
        && fs::read_to_string(file(device, "conf"))? != config_text(links, &router)?
    {
        put(links, device, &router)?;
    }
    let Some(mut control) = control(device)? else {
        return Ok(());
    };
    for (far, state) in sessions::read(&mut control)? {
        if state == SessionState::HeldDown {
            control.ask(&format!("restart {}", Role::Main.session_name(far)))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn bfd_is_left_to_frr_only_if_that_will_start() {
        let etc = tempfile::tempdir().unwrap();
        let etc = etc.path();
        let wants = etc.join("systemd/system/multi-user.target.wants");
        fs::create_dir_all(&wants).unwrap();
        fs::create_dir(etc.join("frr")).unwrap();
        fs::write(etc.join("frr/daemons"), "bgpd=yes\nbfdd=yes\n").unwrap();
        assert!(!frr_will_start_bfd(etc));
        symlink("/lib/systemd/system/frr.service", wants.join("frr.service")).unwrap();
        assert!(frr_will_start_bfd(etc));
        fs::write(etc.join("frr/daemons"), "bgpd=yes\n#bfdd=yes\nbfdd=no\n").unwrap();
        assert!(!frr_will_start_bfd(etc));
        fs::write(etc.join("frr/daemons"), "bfdd=\"yes\" # for SDN\n").unwrap();
        assert!(frr_will_start_bfd(etc));
        symlink("/dev/null", etc.join("systemd/system/frr.service")).unwrap();
        assert!(!frr_will_start_bfd(etc));
    }
}
