//! The background process that owns a lab's guests, panel and files. It works in the state folder.

use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use socket2::Socket;

use super::card::Card;
use super::control::{self, Request, Status};
use super::dir::{LabDir, MARKER};
use super::guest::{self, Qemu};
use super::hardware::{Guest, PortName};
use super::panel::{Change, Panel};
use super::preset::Preset;
use super::start::Launch;
use super::wire::Wires;
use super::{access, lifetime};
use crate::error::{Context, Error, Result};

const CONSOLE_POLL_INTERVAL: Duration = Duration::from_millis(250);

enum Event {
    Asked(Request, UnixStream),
    Ended {
        guest: Guest,
        boot: u32,
        reset: bool,
    },
    Stop,
}

struct Machine {
    qemu: Option<Qemu>,
    boots: u32,
    /// It has not yet said whether its card passes frames on.
    booting: bool,
    ssh_port: u16,
    _reservation: Socket,
}

struct Supervisor {
    launch: Launch,
    dir: LabDir,
    wires: Wires,
    machines: Vec<Machine>,
    events: Sender<Event>,
}

/// Runs the lab described on stdin until something ends it. How the start went is the one line on stdout.
pub fn supervise() -> Result<()> {
    // Out of the terminal's reach: Ctrl-C must end `lab up` alone, so that this process can clear up.
    nix::unistd::setsid().context("leaving the terminal's session")?;
    let launch: Launch =
        control::receive(std::io::stdin()).context("reading the lab's description")?;
    let dir = LabDir::new(&launch.dir)?;
    let (events, inbox) = channel();
    stop_if(&events, || lifetime::await_signal().is_ok());
    stop_if(&events, || !lifetime::was_kept());
    if let Err(error) = enter(&dir) {
        control::answer(std::io::stdout(), Err::<(), _>(error));
        return Ok(());
    }

    let wires = Wires::new(Panel::new(
        launch.blueprint.hardware.clone(),
        &launch.blueprint.cables,
    ));
    let mut supervisor = Supervisor {
        launch,
        dir: dir.clone(),
        wires,
        machines: Vec::new(),
        events,
    };
    let started = supervisor.start();
    let serving = started.is_ok();
    control::answer(std::io::stdout(), started);
    let asker = if serving {
        supervisor.serve(&inbox)
    } else {
        None
    };
    drop(supervisor);

    // If our folder was deleted, whatever has its name now is someone else's.
    let removed = if Path::new(MARKER).exists() {
        dir.remove()
    } else {
        Ok(())
    };
    if let Some(asker) = asker {
        control::answer(asker, removed);
    }
    Ok(())
}

/// Claims the lab's folder, and makes its state folder the current one.
fn enter(dir: &LabDir) -> Result<()> {
    dir.claim()?;
    std::env::set_current_dir(dir.state()).context("entering the lab")
}

/// Runs `wait` in a thread of its own, and ends the lab if it returns true.
fn stop_if(events: &Sender<Event>, wait: impl FnOnce() -> bool + Send + 'static) {
    let events = events.clone();
    thread::spawn(move || {
        if wait() {
            let _ = events.send(Event::Stop);
        }
    });
}

/// Takes the commands' requests, one connection at a time.
fn accept_requests(listener: &UnixListener, events: &Sender<Event>) {
    for stream in listener.incoming().flatten() {
        if let Ok(request) = control::receive(&stream) {
            let _ = events.send(Event::Asked(request, stream));
        }
    }
}

impl Supervisor {
    fn start(&mut self) -> Result<()> {
        let listener =
            UnixListener::bind(control::SOCKET).context("opening the lab's control socket")?;
        let events = self.events.clone();
        thread::spawn(move || accept_requests(&listener, &events));
        let owner = self.launch.owner;
        stop_if(&self.events, move || {
            lifetime::await_orphaning(owner);
            true
        });

        let hardware = self.launch.blueprint.hardware.clone();
        for _ in hardware.guests() {
            let (_reservation, ssh_port) =
                guest::reserve_port().context("finding a free port on 127.0.0.1")?;
            self.machines.push(Machine {
                qemu: None,
                boots: 0,
                booting: false,
                ssh_port,
                _reservation,
            });
        }
        let ports: Vec<u16> = self
            .machines
            .iter()
            .map(|machine| machine.ssh_port)
            .collect();
        access::write_ssh(&self.dir, &hardware, &ports)?;
        self.dir.write_hardware(&hardware)?;
        self.dir
            .write_topology(&self.launch.blueprint.topology_file)?;
        for guest in hardware.guests() {
            guest::prepare(guest, hardware.node(guest), &self.launch.image)?;
            for jack in hardware.jacks(guest) {
                self.wires
                    .listen(jack)
                    .context(format!("opening the socket of {}", hardware.label(jack)))?;
            }
            self.power(guest, true)?;
        }
        Ok(())
    }

    /// Returns when the lab is to end, with the connection of the command that asked, if one did.
    fn serve(&mut self, inbox: &Receiver<Event>) -> Option<UnixStream> {
        loop {
            self.follow_firmware();
            let Ok(event) = inbox.recv_timeout(CONSOLE_POLL_INTERVAL) else {
                continue;
            };
            match event {
                Event::Stop => return None,
                Event::Asked(Request::Down, asker) => return Some(asker),
                Event::Asked(request, asker) => control::answer(asker, self.handle(request)),
                Event::Ended { guest, boot, reset } => {
                    // A failure leaves the guest off, and the next command reports that.
                    let _ = self.handle_end(guest, boot, reset);
                }
            }
        }
    }

    /// Notes that the QEMU of this boot has ended, and starts another if the guest was rebooting.
    fn handle_end(&mut self, guest: Guest, boot: u32, reset: bool) -> Result<()> {
        let machine = &self.machines[guest.0];
        if machine.boots != boot || machine.qemu.is_none() {
            return Ok(());
        }
        self.power(guest, false)?;
        self.power(guest, reset)
    }

    /// Tells the panel of each booting guest's chaining, once the guest has said.
    fn follow_firmware(&mut self) {
        let guests = self.launch.blueprint.hardware.guests();
        for (guest, machine) in guests.zip(&mut self.machines) {
            if machine.booting
                && let Some(on) = guest::chaining(guest)
            {
                machine.booting = false;
                self.wires.panel().set_chaining(guest, on);
            }
        }
    }

    fn handle(&mut self, request: Request) -> Result<Value> {
        for guest in request.guests() {
            if guest.0 >= self.machines.len() {
                return Err(Error::bad_input(format!("this lab has no {guest}.")));
            }
        }
        match request {
            Request::Status(guest) => return Ok(json!(self.status(guest))),
            Request::Counters { reset } => return Ok(json!(self.wires.panel().counters(reset))),
            Request::Power { guest, on } => self.power(guest, on)?,
            Request::Cable(port, change) => self.change_cable(&port, change)?,
            Request::Recable(preset) => self.recable(preset)?,
            Request::Model(unknowns) => self.wires.panel().chosen = Some(unknowns),
            Request::Down => unreachable!("ends the loop that calls this"),
        }
        Ok(Value::Null)
    }

    fn status(&self, guest: Guest) -> Status {
        let machine = &self.machines[guest.0];
        let on = machine.qemu.is_some();
        Status {
            on,
            ready: on && guest::is_ready(guest),
            boots: machine.boots,
        }
    }

    fn change_cable(&self, port: &PortName, change: Change<PortName>) -> Result<()> {
        let hardware = &self.launch.blueprint.hardware;
        let change = change.resolve(|other| hardware.jack(&other))?;
        let jack = hardware.jack(port)?;
        self.wires.panel().change(jack, change)?;
        self.update_carriers()
    }

    fn recable(&mut self, preset: Preset) -> Result<()> {
        if !self.launch.blueprint.is_preset {
            let refusal =
                "this lab has the ports of a topology file. Move its plugs with hopring lab cable.";
            return Err(Error::bad_input(refusal));
        }
        self.change_card(preset.card)?;
        let nodes = self.machines.len();
        self.dir.write_topology(&preset.topology_file(nodes))?;
        self.wires.panel().recable(&preset.cables(nodes));
        self.update_carriers()
    }

    /// Changes the card for the guests' later boots, and for the panel.
    fn change_card(&mut self, card: Card) -> Result<()> {
        let hardware = &mut self.launch.blueprint.hardware;
        let present = hardware.card();
        if card == present {
            return Ok(());
        }
        if !present.can_become(card) {
            return Err(Error::bad_input(format!(
                "a running lab cannot change from {present} to {card}. Start another with hopring lab up DIR --card {card}."
            )));
        }
        hardware.set_card(card);
        self.wires.panel().set_card(card);
        self.dir.write_hardware(hardware)
    }

    fn power(&mut self, guest: Guest, on: bool) -> Result<()> {
        let machine = &mut self.machines[guest.0];
        if !on {
            machine.qemu = None;
            machine.booting = false;
            self.wires.panel().set_chaining(guest, false);
        } else if machine.qemu.is_none() {
            self.start_qemu(guest)?;
        }
        self.update_carriers()?;
        match self.qemu(guest) {
            Some(qemu) => qemu.resume(),
            None => Ok(()),
        }
    }

    /// Begins the guest's next boot, with its processor paused.
    fn start_qemu(&mut self, guest: Guest) -> Result<()> {
        let machine = &mut self.machines[guest.0];
        machine.boots += 1;
        machine.booting = true;
        let boot = machine.boots;
        let events = self.events.clone();
        let qemu = Qemu::start(
            guest,
            self.launch.blueprint.hardware.node(guest),
            &self.launch.image,
            machine.ssh_port,
            self.launch.kvm,
            move |reset| {
                let _ = events.send(Event::Ended { guest, boot, reset });
            },
        )?;
        machine.qemu = Some(qemu);
        Ok(())
    }

    /// The guest's QEMU, unless it is off.
    fn qemu(&self, guest: Guest) -> Option<&Qemu> {
        self.machines[guest.0].qemu.as_ref()
    }

    /// Tells each running guest which of its ports have a whole cable with something powered at the other end.
    fn update_carriers(&self) -> Result<()> {
        let hardware = &self.launch.blueprint.hardware;
        for guest in hardware.guests() {
            let Some(qemu) = self.qemu(guest) else {
                continue;
            };
            for jack in hardware.jacks(guest) {
                let carrier = self
                    .wires
                    .panel()
                    .has_carrier(jack, |peer| self.qemu(peer).is_some());
                // A guest that is rebooting just now is told when it starts again.
                if let Err(error) = qemu.set_carrier(jack, carrier)
                    && !qemu.has_ended()
                {
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}
