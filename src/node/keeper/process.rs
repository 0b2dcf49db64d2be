//! The keeper's process, from its order to the job's record.

use std::io::{self, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::prctl;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use nix::sys::stat::{Mode, umask};

use super::boot;
use super::folder::{self, Folder};
use super::state::Keeper;
use crate::error::Exit;
use crate::node::job::processes::{self, Whose};
use crate::node::job::socket::{self, Ask, Login};
use crate::node::job::{container, server};
use crate::node::peer;
use crate::node::protocol::job::{EndMode, Ending};
use crate::node::protocol::keeper::{JobAt, Order};
use crate::store::job::{End, State};

/// A job that is not restarted is given up if its keepers have not all met within this time.
pub const MEETING_TIMEOUT: Duration = Duration::from_secs(60);
/// A node that is silent on the fabric counts as lost after this long. The kernel waits as long for the job's own TCP,
/// so a job that can outlast a pulled cable is not ended for one.
pub const LOST_AFTER: Duration = Duration::from_secs(15 * 60);
const LONGEST_REDIAL: Duration = Duration::from_secs(1);

/// Conducts the job from its first node.
pub type Conduct = fn(&Keeper) -> End;

/// Keeps a new job, whose order comes at the socket.
pub fn keep(name: &str, conduct: Conduct) -> io::Result<()> {
    nix::unistd::setsid()?;
    let listener = socket::listen(name)?;
    let (caller, order, login) = await_order(&listener)?;
    let folder = match open(&order, &login) {
        Ok((folder, warnings)) => {
            socket::send(&caller, &Ok::<_, String>(warnings))?;
            folder
        }
        Err(error) => return socket::send(&caller, &Err::<(), _>(error.to_string())),
    };
    drop(caller);
    let keeper = Keeper::new(order, false, &folder)?;
    run(listener, &folder, keeper, &login, conduct)
}

/// Keeps a job again, after a reboot.
pub fn resume(folder: &Path, conduct: Conduct) -> io::Result<()> {
    let folder = Folder(folder.into());
    let (order, login) = boot::read(&folder)?;
    let listener = socket::listen(&order.record.name)?;
    let keeper = Keeper::new(order, true, &folder)?;
    run(listener, &folder, keeper, &login, conduct)
}

fn await_order(listener: &UnixListener) -> io::Result<(UnixStream, Order, Login)> {
    loop {
        let mut waiting = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
        if poll(&mut waiting, MEETING_TIMEOUT.as_millis() as u16)? == 0 {
            return Err(io::Error::other("no order has come"));
        }
        let (caller, _) = listener.accept()?;
        if socket::is_own_or_root(&caller)
            && let Ok(Ask::Keep(order, login)) = socket::receive(&caller)
        {
            return Ok((caller, *order, login));
        }
    }
}

pub fn place(order: &Order) -> JobAt {
    JobAt {
        node_name: order.node_name.clone(),
        name: order.record.name.clone(),
        id: order.record.id.clone(),
    }
}

/// Makes the job's folder. Returns it, and what the user should know.
fn open(order: &Order, login: &Login) -> io::Result<(Folder, Vec<String>)> {
    let job = place(order);
    for (old, record) in folder::outdated(&job)? {
        if record.end.is_none() {
            let id = record.id.clone();
            sweep(&JobAt { id, ..job.clone() });
        }
        boot::forget(&old);
        if !old.is_in_use() {
            let _ = std::fs::remove_dir_all(old.0);
        }
    }
    let (folder, warning) = Folder::create(&job, &order.record)?;
    let mut warnings: Vec<String> = warning.into_iter().collect();
    if order.record.restart
        && let Err(cause) = boot::enable(&folder, order, login)
    {
        warnings.push(format!(
            "the job will not come back after a reboot: {cause}"
        ));
    }
    Ok((folder, warnings))
}

fn run(
    listener: UnixListener,
    folder: &Folder,
    keeper: Keeper,
    login: &Login,
    conduct: Conduct,
) -> io::Result<()> {
    prctl::set_name(c"hopring-keeper")?;
    prctl::set_child_subreaper(true)?;
    umask(Mode::from_bits_truncate(login.umask));
    let keeper = Arc::new(keeper);
    let answering = keeper.clone();
    thread::spawn(move || answer_all(&listener, &answering));

    thread::scope(|scope| {
        if keeper.order.plan.is_some() {
            scope.spawn(|| keeper.conclude(conduct(&keeper)));
        }
        serve_until_ended(&keeper, login);
    });

    let mut record = keeper.order.record.clone();
    record.end = Some(keeper.end().unwrap_or_else(|| end_alone(&keeper)));
    boot::forget(folder);
    folder.release_reserve();
    let written = folder.write(&record);
    keeper.flush_log();
    written
}

fn answer_all(listener: &UnixListener, keeper: &Arc<Keeper>) {
    for caller in listener.incoming().flatten() {
        if socket::is_own_or_root(&caller) {
            let keeper = keeper.clone();
            let _ = thread::Builder::new().spawn(move || keeper.answer(&caller));
        }
    }
}

/// Calls the conductor and serves it, once or, under `--restart`, again and again.
fn serve_until_ended(keeper: &Keeper, login: &Login) {
    let order = &keeper.order;
    let mut since = Instant::now();
    while keeper.end().is_none() && keeper.stop().is_none() {
        if let Ok(link) = peer::call(None, order.conductor, &order.key, order.node.0 as u32) {
            if let Err(error) = serve(keeper, link, login) {
                keeper.note(&format!("error: the job's agent cannot be run: {error}"));
                thread::sleep(LONGEST_REDIAL);
            }
            if !order.record.restart {
                return;
            }
            since = Instant::now();
        } else if !order.record.restart && since.elapsed() > MEETING_TIMEOUT {
            return;
        }
        if keeper.end().is_none() {
            thread::sleep((since.elapsed() / 4).clamp(Duration::from_millis(2), LONGEST_REDIAL));
        }
    }
}

/// Runs an agent on the link until that closes, and leaves nothing of the job running.
fn serve(keeper: &Keeper, mut link: TcpStream, login: &Login) -> io::Result<()> {
    let order = &keeper.order;
    peer::give_up_after(&link, LOST_AFTER)?;
    if order.node != order.first {
        keeper.add_link(order.first, &link)?;
    }
    link.write_all(format!("{}\n", serde_json::json!(memlock_kib()?)).as_bytes())?;
    let served = Command::new(server::own_binary())
        .arg0("hopring")
        .args(["job", "serve", &order.record.name])
        .envs(login.environment.iter().cloned())
        .env(processes::MARK_VARIABLE, mark(&place(order)))
        .stdin(OwnedFd::from(link.try_clone()?))
        .stdout(OwnedFd::from(link))
        .status();
    if order.node != order.first {
        keeper.close_link(order.first);
    }
    // The agent has ended all of them, unless it was killed.
    processes::end_all(&Whose::Descendants, EndMode::Terminate);
    if order.work.container.is_some() && !served.as_ref().is_ok_and(|status| status.success()) {
        container::remove(&order.record.name);
    }
    keeper.await_output();
    served.map(drop)
}

/// Ends what is left of a job whose keeper was killed.
pub fn sweep(job: &JobAt) {
    processes::end_all(&Whose::Marked(mark(job)), EndMode::Terminate);
}

/// What every process of the job on this node has in its environment.
fn mark(job: &JobAt) -> String {
    format!("{}@{}", job.id, job.node_name)
}

/// The limit of the job's processes; `None` if they have none.
fn memlock_kib() -> io::Result<Option<u64>> {
    let (limit, _) = getrlimit(Resource::RLIMIT_MEMLOCK)?;
    if limit == RLIM_INFINITY || nix::unistd::geteuid().is_root() {
        return Ok(None);
    }
    Ok(Some(limit / 1024))
}

/// The end of a job of which the conductor has said nothing.
fn end_alone(keeper: &Keeper) -> End {
    let first = keeper.order.record.nodes.first().map_or("", String::as_str);
    let (state, status, line) = match keeper.stop() {
        Some(Ending::Interrupted(signal)) => (
            State::Stopped,
            128 + signal as u8,
            "The job was stopped.".into(),
        ),
        _ => (
            State::Lost,
            Exit::CouldNotRun as u8,
            format!("{first} was lost, which ended the job."),
        ),
    };
    End {
        state,
        status,
        seconds: keeper.seconds(),
        report: None,
        lines: vec![line],
        unconfirmed: Vec::new(),
    }
}
