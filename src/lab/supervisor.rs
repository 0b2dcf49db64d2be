//! The background process that owns a lab's guests, panel and files. It works in the state folder.

use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use socket2::Socket;

use super::control::{self, Request, Status};
use super::dir::{LabDir, MARKER};
use super::guest::{self, Qemu};
use super::hardware::Guest;
use super::panel::Panel;
use super::start::Launch;
use super::wire::Wires;
use super::{access, lifetime};
use crate::error::{Context, Error, Result};

const CONSOLE_GLANCE: Duration = Duration::from_millis(250);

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
    if let Err(error) = dir
        .claim()
        .and_then(|()| std::env::set_current_dir(dir.state()).context("entering the lab"))
    {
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
    let asker = serving.then(|| supervisor.serve(&inbox)).flatten();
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

fn stop_if(events: &Sender<Event>, wait: impl FnOnce() -> bool + Send + 'static) {
    let events = events.clone();
    thread::spawn(move || wait() && events.send(Event::Stop).is_ok());
}

impl Supervisor {
    fn start(&mut self) -> Result<()> {
        let listener =
            UnixListener::bind(control::SOCKET).context("opening the lab's control socket")?;
        let events = self.events.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if let Ok(request) = control::receive(&stream) {
                    let _ = events.send(Event::Asked(request, stream));
                }
            }
        });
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
            let Ok(event) = inbox.recv_timeout(CONSOLE_GLANCE) else {
                continue;
            };
            match event {
                Event::Stop => return None,
                Event::Asked(Request::Down, asker) => return Some(asker),
                Event::Asked(request, asker) => control::answer(asker, self.handle(request)),
                Event::Ended { guest, boot, reset } => {
                    let machine = &self.machines[guest.0];
                    if machine.boots == boot && machine.qemu.is_some() {
                        // A failure leaves the guest off, and the next command reports that.
                        let _ = self
                            .power(guest, false)
                            .and_then(|()| self.power(guest, reset));
                    }
                }
            }
        }
    }

    /// Tells the panel of each booting guest's chaining, once the guest has said.
    fn follow_firmware(&mut self) {
        for (guest, machine) in self
            .launch
            .blueprint
            .hardware
            .guests()
            .zip(&mut self.machines)
        {
            if let Some(on) = machine.booting.then(|| guest::chaining(guest)).flatten() {
                machine.booting = false;
                self.wires.panel().set_chaining(guest, on);
            }
        }
    }

    fn handle(&mut self, request: Request) -> Result<Value> {
        // hopring 0.1.0 asks about any guest that its user names.
        if let Some(guest) = request
            .guests()
            .into_iter()
            .find(|guest| guest.0 >= self.machines.len())
        {
            return Err(Error::bad_input(format!("this lab has no {guest}.")));
        }
        match request {
            Request::Status(guest) => {
                let machine = &self.machines[guest.0];
                let on = machine.qemu.is_some();
                return Ok(json!(Status {
                    on,
                    ready: on && guest::is_ready(guest),
                    boots: machine.boots
                }));
            }
            Request::Counters { reset } => return Ok(json!(self.wires.panel().counters(reset))),
            Request::Power { guest, on } => self.power(guest, on)?,
            Request::Cable(port, change) => {
                let hardware = &self.launch.blueprint.hardware;
                let change = change.resolve(|other| hardware.jack(&other))?;
                self.wires.panel().change(hardware.jack(&port)?, change)?;
                self.update_carriers()?;
            }
            Request::Recable(_) if !self.launch.blueprint.is_preset => {
                let refusal = "this lab has the ports of a topology file. Move its plugs with hopring lab cable.";
                return Err(Error::bad_input(refusal));
            }
            Request::Recable(preset) => {
                self.dir
                    .write_topology(&preset.topology_file(self.machines.len()))?;
                self.wires
                    .panel()
                    .recable(&preset.cables(self.machines.len()));
                self.update_carriers()?;
            }
            Request::Model(unknowns) => self.wires.panel().unknowns = unknowns,
            Request::Down => unreachable!("ends the loop that calls this"),
        }
        Ok(Value::Null)
    }

    fn power(&mut self, guest: Guest, on: bool) -> Result<()> {
        let machine = &mut self.machines[guest.0];
        if !on {
            (machine.qemu, machine.booting) = (None, false);
            self.wires.panel().set_chaining(guest, false);
        } else if machine.qemu.is_none() {
            (machine.boots, machine.booting) = (machine.boots + 1, true);
            let (events, boot) = (self.events.clone(), machine.boots);
            let ended = move |reset| drop(events.send(Event::Ended { guest, boot, reset }));
            let Launch {
                blueprint,
                image,
                kvm,
                ..
            } = &self.launch;
            machine.qemu = Some(Qemu::start(
                guest,
                blueprint.hardware.node(guest),
                image,
                machine.ssh_port,
                *kvm,
                ended,
            )?);
        }
        self.update_carriers()?;
        self.machines[guest.0]
            .qemu
            .as_ref()
            .map_or(Ok(()), Qemu::resume)
    }

    /// Tells each running guest which of its ports have a whole cable with something powered at the other end.
    fn update_carriers(&self) -> Result<()> {
        let qemu = |guest: Guest| self.machines[guest.0].qemu.as_ref();
        let hardware = &self.launch.blueprint.hardware;
        for jack in hardware.guests().flat_map(|guest| hardware.jacks(guest)) {
            let Some(own) = qemu(jack.guest) else {
                continue;
            };
            let carrier = self
                .wires
                .panel()
                .has_carrier(jack, |peer| qemu(peer).is_some());
            // A guest that is rebooting just now is told when it starts again.
            own.set_carrier(jack, carrier)
                .or_else(|error| if own.has_ended() { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }
}
