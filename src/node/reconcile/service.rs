//! The reconcile service: restores the node's fabrics at boot, and again whenever a port is recreated or set up.
//!
//! The kernel drops a port's routes for good when it is set down, and everything when its driver
//! reloads. Anything else that differs was someone's doing, and is left for `validate` to report.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::net::UnixDatagram;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use super::store::{self, Lock, SERVICE_HOLDER};
use super::{engine, transaction};
use crate::node::host::{Changes, Host, inventory};
use crate::plan::change::Goal;
use crate::plan::setting::{LOOPBACK, Setting, Stage};
use crate::plan::state::{AppliedFabric, NodeState, Wanted};

/// Changes come in bursts.
const CALM: Duration = Duration::from_millis(200);
/// After a failure, such as an RDMA device that is not there yet. It doubles each time.
const FIRST_RETRY: Duration = Duration::from_millis(500);
const RETRIES: u32 = 10;
/// The boot waits this long for a late port.
const LATEST_READY: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Service {
    /// The index of each port when it was last restored.
    restored: BTreeMap<String, u32>,
    /// The indexes of the ports that have been down since.
    bounced: BTreeSet<u32>,
    has_all_ports: bool,
}

/// Runs the service. Its hidden command is `keep`, which installed units name.
pub fn keep() -> io::Result<()> {
    let changes = Changes::listen()?;
    let (notices, inbox) = channel();
    std::thread::spawn(move || while notices.send(changes.next()).is_ok() {});
    std::thread::spawn(|| {
        std::thread::sleep(LATEST_READY);
        say_ready();
    });
    let mut service = Service::default();
    let mut failures = 0;
    loop {
        failures = if service.restore(failures > 0)? { 0 } else { (failures + 1) % RETRIES };
        if failures == 0 && service.has_all_ports {
            say_ready();
        }
        let mut wait = if failures == 0 { Duration::MAX } else { FIRST_RETRY * (1 << (failures - 1)) };
        loop {
            match inbox.recv_timeout(wait) {
                Ok(Ok(down)) => service.bounced.extend(down),
                // The socket's queue overflowed (netlink(7)), so any port may have bounced unseen.
                Ok(Err(lost)) if lost.raw_os_error() == Some(libc::ENOBUFS) => {
                    service.bounced.extend(service.restored.values())
                }
                // systemd starts the service again, and it then restores everything.
                Ok(Err(error)) => return Err(error),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return Err(io::Error::other("the kernel's notices stopped")),
            }
            wait = CALM;
        }
    }
}

/// Lets the boot go on to whatever waits for the network, such as mounts over node addresses.
fn say_ready() {
    if let (Some(systemd), Ok(socket)) = (std::env::var_os("NOTIFY_SOCKET"), UnixDatagram::unbound()) {
        // If this is lost, systemd's own timeout ends the wait.
        let _ = socket.send_to(b"READY=1", systemd);
    }
}

impl Service {
    /// Restores each fabric that has a new or bounced port, or all `again`. Returns whether all went well.
    fn restore(&mut self, again: bool) -> io::Result<bool> {
        let lock = Lock::take(SERVICE_HOLDER).map_err(io::Error::other)?;
        let mut host = Host::open()?;
        let mut failures = Vec::from_iter(transaction::undo(&lock, &mut host).err().map(|error| error.to_string()));
        let state = store::state(&host)?;
        let links = inventory::indexes(&host);
        for fabric in state.fabrics.iter().filter(|fabric| fabric.persist) {
            let present = || fabric.ports.iter().filter_map(|port| Some((&port.name, *links.get(&port.name)?)));
            // A port that someone has set down stays down.
            let usable = present().filter(|(name, (index, up))| *up || self.restored.get(*name) != Some(index));
            let usable: BTreeMap<&String, u32> = usable.map(|(name, (index, _))| (name, index)).collect();
            if again
                || usable
                    .iter()
                    .any(|(name, index)| self.restored.get(*name) != Some(index) || self.bounced.contains(index))
            {
                let mut goals = goals(&mut host, &state, fabric)?;
                let is_the_nodes = |port: &String| port == LOOPBACK || Some(port) == fabric.node_device();
                goals.retain(|goal| is_the_nodes(&goal.setting().port) || usable.contains_key(&goal.setting().port));
                failures.extend(engine::enforce_most(&mut host, &goals)?);
                let waiting = goals.iter().filter(|goal| engine::lacks_device(goal));
                failures.extend(waiting.map(|goal| format!("{}: the port has no RDMA device", goal.setting())));
                // A reload has given the port a new index.
                for (name, (index, _)) in
                    inventory::indexes(&host).into_iter().filter(|(name, _)| usable.contains_key(name))
                {
                    self.bounced.remove(&index);
                    self.restored.insert(name, index);
                }
            }
        }
        self.has_all_ports =
            state.fabrics.iter().flat_map(|fabric| &fabric.ports).all(|port| links.contains_key(&port.name));
        self.bounced.retain(|index| self.restored.values().any(|ours| ours == index));
        failures.iter().for_each(|failure| tracing::warn!("{failure}"));
        Ok(failures.is_empty())
    }
}

/// Firmware keeps its own settings, and is never written without a controller.
fn goals(host: &mut Host, state: &NodeState, fabric: &AppliedFabric) -> io::Result<Vec<Goal>> {
    let mut fabric = fabric.clone();
    fabric
        .entries
        .retain(|entry| entry.setting.stage() != Stage::Firmware && !fabric.declined.contains(&entry.setting));
    let settings = fabric.entries.iter().map(|entry| entry.setting.clone()).collect();
    let wanted = Wanted { ports: fabric.ports.clone(), settings, ..Wanted::default() };
    let others = state.fabrics.iter().filter(|other| !other.shares_a_port(&wanted.ports)).cloned();
    let state = NodeState { fabrics: others.chain([fabric]).collect(), left: Vec::new() };
    let (mut next, live) = transaction::transition(host, &state, &wanted)?;
    // With RoCE enabled and no RDMA device, its driver is late or missing. Reloading would only take TCP down too.
    let is_enabled = |setting: &Setting| {
        setting.is_enable_roce() && live.get(&setting.slot()).is_some_and(|found| found.setting == *setting)
    };
    next.goals.retain(|goal| !is_enabled(goal.setting()));
    // A value that cannot be read yet, such as one of an RDMA device that is still to come, is tried all the same.
    let unread = wanted.settings.into_iter().filter(|setting| {
        setting.is_value() && !live.contains_key(&setting.slot()) && !next.deferred.contains(setting)
    });
    Ok(next.goals.into_iter().chain(unread.map(Goal::Present)).collect())
}
