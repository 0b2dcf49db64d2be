//! One guest's QEMU process. Paths are relative to the state folder, so no user's text reaches QEMU's option syntax.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use serde_json::{Value, json};
use socket2::{Domain, Socket, Type};

use super::card::Card;
use super::hardware::{Guest, Jack, Node};
use super::image::Image;
use super::{control, initramfs, tool};
use crate::error::{Context, Error, Result};

/// Printed by the guest's ssh.service.
const READY: &str = "lab-guest-ready";
/// For `inspect` to look at, the second guest has two NUMA nodes, and its first card is behind a PCIe switch on the far one.
const SERVER_BOARD: &str = "
    -numa node,nodeid=0,cpus=0,memdev=near -numa node,nodeid=1,memdev=far
    -device pxb-pcie,id=socket,bus_nr=128,numa_node=1,addr=5 -device pcie-root-port,id=root,bus=socket,chassis=1
    -device x3130-upstream,id=switch,bus=root -device xio3130-downstream,id=bay,bus=switch,chassis=2";
const MONITOR_TIMEOUT: Duration = Duration::from_secs(30);

/// Makes the guest's disk, an overlay on the base image, and its initramfs.
pub fn prepare(guest: Guest, node: &Node, image: &Image) -> Result<()> {
    let mut create = Command::new("qemu-img");
    create
        .args(["create", "-q", "-f", "qcow2", "-F", "raw", "-b"])
        .arg(image.folder.join("root.img"));
    tool::run(
        create.arg(format!("{guest}.qcow2")),
        &format!("creating {guest}'s disk"),
    )?;
    initramfs::write(guest, node, image).context(format!("writing {guest}'s initramfs"))
}

/// Picks a loopback port for a guest's ssh. The socket keeps others off the port while QEMU is not running;
/// as it never listens, QEMU can bind the port too.
pub fn reserve_port() -> std::io::Result<(Socket, u16)> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
    socket.set_reuse_address(true)?;
    let port = socket
        .local_addr()?
        .as_socket()
        .expect("an IPv4 socket")
        .port();
    Ok((socket, port))
}

fn has_printed(guest: Guest, text: &str) -> bool {
    fs::read(format!("{guest}.console"))
        .is_ok_and(|console| String::from_utf8_lossy(&console).contains(text))
}

pub fn is_ready(guest: Guest) -> bool {
    has_printed(guest, READY)
}

/// Whether this boot found host chaining on, once init.sh has said.
pub fn chaining(guest: Guest) -> Option<bool> {
    [false, true]
        .into_iter()
        .find(|on| has_printed(guest, &format!("lab-chaining={};", u8::from(*on))))
}

/// A running QEMU. Dropping it pulls the plug.
pub struct Qemu {
    guest: Guest,
    child: Child,
    replies: Receiver<Value>,
}

impl Qemu {
    /// Starts QEMU with its processor paused. When it ends, `ended` is told whether the guest asked to reboot.
    ///
    /// QEMU dies with the thread that calls this.
    pub fn start(
        guest: Guest,
        node: &Node,
        image: &Image,
        ssh_port: u16,
        kvm: bool,
        ended: impl FnOnce(bool) + Send + 'static,
    ) -> Result<Self> {
        let _ = fs::rename(format!("{guest}.console"), format!("{guest}.console.old"));
        let log =
            File::create(format!("{guest}.log")).context(format!("creating {guest}'s log"))?;
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL", "qemu-system-x86_64"]);
        let memory_mb = image.system.memory_mb();
        command.args(arguments(guest, node, memory_mb, ssh_port, kvm).split_whitespace());
        command
            .arg("-kernel")
            .arg(image.folder.join("vmlinux"))
            .args(["-append", &kernel_arguments(node, image)]);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log);
        let mut child = command
            .spawn()
            .context(format!("starting QEMU for {guest}"))?;

        let (sender, replies) = channel();
        let monitor = child.stdout.take().expect("piped");
        std::thread::spawn(move || ended(read_monitor(monitor, sender)));
        let qemu = Self {
            guest,
            child,
            replies,
        };
        qemu.execute("qmp_capabilities", json!({}))?;
        Ok(qemu)
    }

    pub fn resume(&self) -> Result<()> {
        self.execute("cont", json!({}))
    }

    pub fn set_carrier(&self, jack: Jack, up: bool) -> Result<()> {
        self.execute("set_link", json!({"name": jack.id(), "up": up}))
    }

    /// Whether the process has closed its monitor, which it does only as it ends.
    pub fn has_ended(&self) -> bool {
        self.replies.try_recv() == Err(std::sync::mpsc::TryRecvError::Disconnected)
    }

    fn execute(&self, command: &str, arguments: Value) -> Result<()> {
        let monitor = self.child.stdin.as_ref().expect("piped");
        // If the write fails QEMU has ended, and the missing reply says so.
        let _ = control::send(
            monitor,
            &json!({"execute": command, "arguments": arguments}),
        );
        let cause = match self.replies.recv_timeout(MONITOR_TIMEOUT) {
            Ok(reply) if reply.get("return").is_some() => return Ok(()),
            Ok(reply) => reply["error"]["desc"].to_string(),
            Err(_) => {
                tool::last_lines(&fs::read(format!("{}.log", self.guest)).unwrap_or_default())
            }
        };
        Err(Error::could_not_run(format!(
            "{}: QEMU did not carry out {command}: {cause}",
            self.guest
        )))
    }
}

impl Drop for Qemu {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Passes on QMP's replies until QEMU ends, and returns whether it ended because the guest reset itself.
fn read_monitor(monitor: ChildStdout, replies: Sender<Value>) -> bool {
    let mut reset = false;
    let lines = BufReader::new(monitor).lines().map_while(Result::ok);
    for message in lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok()) {
        if message["event"] == "SHUTDOWN" {
            reset = message["data"]["reason"] == "guest-reset";
        } else if message.get("return").or(message.get("error")).is_some() {
            let _ = replies.send(message);
        }
    }
    reset
}

/// The kernel passes the variables on to init.sh.
fn kernel_arguments(node: &Node, image: &Image) -> String {
    let mut arguments = format!("{} LAB_CARD={}", image.system.kernel_arguments(), node.card);
    if node.starts_chained {
        arguments += " LAB_CHAINED=1";
    }
    if node.has_spare_addresses {
        arguments += " LAB_SPARE_ADDRESSES=1";
    }
    arguments
}

fn arguments(guest: Guest, node: &Node, memory_mb: u32, ssh_port: u16, kvm: bool) -> String {
    let processor = if kvm {
        "-accel kvm -cpu host"
    } else {
        "-accel tcg,tb-size=256 -cpu qemu64,+rdrand"
    };
    // A reset inside one QEMU process can lock up under traffic, hence -no-reboot.
    let mut arguments = format!(
        "-name {guest} -machine q35,sata=off,smbus=off,i8042=off {processor} -m {memory_mb} -nodefaults -no-user-config
         -display none -no-reboot -S -qmp stdio -serial file:{guest}.console -initrd {guest}.initramfs
         -drive file={guest}.qcow2,format=qcow2,if=none,id=disk,cache=unsafe -device virtio-blk-pci,drive=disk,addr=2
         -netdev user,id=mgmt,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:{ssh_port}-:22
         -device virtio-net-pci,netdev=mgmt,addr=3,romfile=,mac={}",
        guest.management_mac()
    );
    // Sparks are all alike.
    let is_server = guest.number() == 2 && node.card != Card::Connectx7;
    if is_server {
        for name in ["near", "far"] {
            arguments += &format!(
                " -object memory-backend-ram,id={name},size={}M",
                memory_mb / 2
            );
        }
        arguments += SERVER_BOARD;
    }
    for (index, port) in node.ports.iter().enumerate() {
        let slot = match port.slot {
            0 if is_server => "bus=bay,addr=0".into(),
            0 => "bus=pcie.0,addr=4".into(),
            slot => format!("bus=pcie.0,addr={:x}", 5 + slot),
        };
        let function = port.function;
        let id = guest.jack(index).id();
        arguments += &format!(
            " -netdev stream,id=wire{index},server=off,addr.type=unix,addr.path={id}
              -device virtio-net-pci,id={id},netdev=wire{index},{slot}.{function},multifunction=on,romfile=,mac={}",
            port.mac
        );
    }
    arguments
}
