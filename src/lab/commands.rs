//! What can be done to a running lab.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::card::Card;
use super::control::{self, Request, Status, ask};
use super::dir::LabDir;
use super::hardware::{Guest, Hardware};
use super::panel::{CableCount, Change, Unknowns};
use super::preset::Preset;
use super::{access, tool};
use crate::error::{Context, Error, Exit, Result};
use crate::fabric::topology::{Layout, Transit};

const BOOT_TIMEOUT: Duration = Duration::from_secs(240);
const TIMEOUT_PER_GUEST: Duration = Duration::from_secs(30);
const BOOT_POLL_INTERVAL: Duration = Duration::from_millis(200);
const MODEL_PARAMETER: &str = "/sys/module/labnic/parameters/model";

/// Ends the lab and removes its files. Returns whether there was one.
pub fn down(dir: &Path) -> Result<bool> {
    let dir = LabDir::new(dir)?;
    if !dir.has_lab() {
        return Ok(false);
    }
    // The trial connection must be closed first, as the supervisor serves one at a time.
    let is_running = control::connect(&dir)?.is_some();
    if is_running {
        ask(&dir, &Request::Down)?
    } else {
        dir.remove()?
    }
    Ok(true)
}

/// Turns this process into an ssh that runs `words` as root, so it returns only if that fails.
pub fn exec(dir: &Path, name: &str, words: &[String]) -> Result<Exit> {
    let dir = LabDir::new(dir)?;
    let guest = dir.hardware()?.guest(name)?;
    running(&dir, guest, name)?;
    Err(access::as_root(&dir, guest, name, words).exec()).context("running ssh")
}

/// Shuts the guest down cleanly and returns when its next boot takes a login.
pub fn reboot(dir: &Path, name: &str) -> Result<()> {
    let dir = LabDir::new(dir)?;
    let guest = dir.hardware()?.guest(name)?;
    let before = running(&dir, guest, name)?;
    // systemd reboots on SIGINT, as on Ctrl-Alt-Del; this needs neither D-Bus nor logind.
    let asked = tool::run(
        &mut access::as_root(&dir, guest, name, &["kill", "-INT", "1"]),
        &format!("rebooting {name}"),
    );
    // The shutdown may break the connection before the command's status is back.
    let booted = await_boot(&dir, guest, name, before.boots + 1, 1);
    if booted.is_err() {
        asked?;
    }
    booted
}

/// Pulls the guest's plug, or starts it and returns when it takes a login.
pub fn power(dir: &Path, name: &str, on: bool) -> Result<()> {
    let dir = LabDir::new(dir)?;
    let guest = dir.hardware()?.guest(name)?;
    ask::<()>(&dir, &Request::Power { guest, on })?;
    if on {
        await_boot(&dir, guest, name, 1, 1)
    } else {
        Ok(())
    }
}

/// Changes the cable at a port, which is given as `NODE:PORT`.
pub fn cable(dir: &Path, port: &str, change: Change<String>) -> Result<()> {
    let dir = LabDir::new(dir)?;
    let hardware = dir.hardware()?;
    let port = hardware.port_name(port)?;
    let change = change.resolve(|other| hardware.port_name(&other))?;
    ask(&dir, &Request::Cable(port, change))
}

/// Replaces every cable and rewrites the topology file. With no `card`, it is the one that the lab was started with
/// or, if none was named then either, the transit's default.
pub fn recable(
    dir: &Path,
    layout: Layout,
    transit: Option<Transit>,
    card: Option<Card>,
) -> Result<()> {
    let dir = LabDir::new(dir)?;
    let hardware = dir.hardware()?;
    let preset = Preset::new(layout, transit, card.or(hardware.named_card))?;
    ask::<()>(&dir, &Request::Recable(preset))?;
    if preset.card == hardware.card() {
        return Ok(());
    }
    change_cards(&dir, &hardware, preset.card)
}

/// Tells the guests' drivers which card to model from now on.
fn change_cards(dir: &LabDir, hardware: &Hardware, card: Card) -> Result<()> {
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for guest in hardware.guests() {
            let name = &hardware.node(guest).name;
            threads.push(scope.spawn(move || change_card(dir, guest, name, card)));
        }
        for thread in threads {
            thread.join().expect("running ssh does not panic")?;
        }
        Ok(())
    })
}

fn change_card(dir: &LabDir, guest: Guest, name: &str, card: Card) -> Result<()> {
    let status: Status = ask(dir, &Request::Status(guest))?;
    // The supervisor tells each guest as it boots.
    if !status.on {
        return Ok(());
    }
    if !status.ready {
        await_boot(dir, guest, name, status.boots, 1)?;
    }
    let script = format!("echo {card} >{MODEL_PARAMETER}");
    tool::run(
        &mut access::as_root(dir, guest, name, &["sh", "-c", &script]),
        &format!("changing {name}'s card to {card}, which it otherwise gets at its next boot"),
    )
}

/// Chooses how the cards behave where real ones are undocumented. What is not given is the card's default.
pub fn model(
    dir: &Path,
    sibling_delivered: Option<bool>,
    lldp_passed_on: Option<bool>,
) -> Result<()> {
    let dir = LabDir::new(dir)?;
    let default = Unknowns::of(dir.hardware()?.card());
    let unknowns = Unknowns {
        sibling_delivered: sibling_delivered.unwrap_or(default.sibling_delivered),
        lldp_passed_on: lldp_passed_on.unwrap_or(default.lldp_passed_on),
    };
    ask(&dir, &Request::Model(unknowns))
}

/// What each cable has carried. With `reset`, counting then starts again.
pub fn counters(dir: &Path, reset: bool) -> Result<Vec<CableCount>> {
    ask(&LabDir::new(dir)?, &Request::Counters { reset })
}

fn running(dir: &LabDir, guest: Guest, name: &str) -> Result<Status> {
    let status: Status = ask(dir, &Request::Status(guest))?;
    if !status.on {
        return Err(Error::could_not_run(format!(
            "{name} is off. Start it with hopring lab power DIR {name} on."
        )));
    }
    Ok(status)
}

/// Waits until the guest's boot with this number, or a later one, takes a login. `booting` guests share the processors.
pub(super) fn await_boot(
    dir: &LabDir,
    guest: Guest,
    name: &str,
    boot: u32,
    booting: usize,
) -> Result<()> {
    let timeout = BOOT_TIMEOUT + TIMEOUT_PER_GUEST * booting as u32;
    let deadline = Instant::now() + timeout;
    loop {
        let status: Status = ask(dir, &Request::Status(guest))?;
        if !status.on {
            return Err(boot_failure(
                dir,
                guest,
                &format!("{name} stopped while booting"),
            ));
        }
        if status.ready && status.boots >= boot {
            let mut login = access::as_root(dir, guest, name, &["true"]);
            return tool::run(&mut login, &format!("logging in to {name}"));
        }
        if Instant::now() > deadline {
            let what = format!("{name} did not boot within {} s", timeout.as_secs());
            return Err(boot_failure(dir, guest, &what));
        }
        std::thread::sleep(BOOT_POLL_INTERVAL);
    }
}

/// `what` went wrong, followed by the end of the guest's console and of QEMU's log.
fn boot_failure(dir: &LabDir, guest: Guest, what: &str) -> Error {
    let mut output = Vec::new();
    for kind in ["console", "log"] {
        let file = dir.state().join(format!("{guest}.{kind}"));
        output.extend(std::fs::read(file).unwrap_or_default());
    }
    let last = tool::last_lines(&output);
    Error::could_not_run(format!("{what}. Its last output:\n{last}"))
}
