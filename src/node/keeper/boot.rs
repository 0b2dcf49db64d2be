//! Has systemd start a job's keeper again at boot, for `--restart`.
//!
//! The job's folder then also holds its order, with the user's arguments and variables, and a copy of this binary. Both go
//! when the job ends. The unit is the user's own where their manager lingers, and otherwise the system's.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use super::folder::{self, Folder};
use super::login;
use crate::files;
use crate::node::home::in_home;
use crate::node::host::program;
use crate::node::job::socket::Login;
use crate::node::protocol::keeper::Order;

const ORDER: &str = "order.json";
const BINARY: &str = "hopring";
const INSTALL: &str = r#"umask 022; mkdir -p "${2%/*}" && printf %s "$3" >"$1" && ln -sf "$1" "$2" && sync "$1" "${1%/*}" "${2%/*}""#;
const REMOVE: &str = r#"rm -f "$1" "$2" && sync "${2%/*}""#;

#[derive(Clone, Copy, PartialEq)]
enum Manager {
    User,
    System,
}

impl Manager {
    fn target(self) -> &'static str {
        match self {
            Self::User => "default.target",
            Self::System => "multi-user.target",
        }
    }

    /// The unit's file, and the link that enables it. Nodes that share a home each have their own.
    fn paths(self, job: &Folder) -> [PathBuf; 2] {
        let units = match self {
            Self::User => in_home(".config/systemd/user".as_ref()),
            Self::System => "/etc/systemd/system".into(),
        };
        let name = job.0.file_stem().unwrap_or_default().to_string_lossy();
        let hash = blake3::hash(job.0.as_os_str().as_encoded_bytes()).to_hex();
        let unit = format!("hopring-job-{name}-{}.service", &hash[..8]);
        let wants = units.join(format!("{}.wants", self.target()));
        [units.join(&unit), wants.join(unit)]
    }

    fn install(self, job: &Folder) -> io::Result<()> {
        self.run(INSTALL, job, &unit(self, job)?)
    }

    /// Runs one of the scripts above. sudo is used only if it needs no password.
    fn run(self, script: &str, job: &Folder, unit: &str) -> io::Result<()> {
        let [file, link] = self.paths(job).map(|path| path.display().to_string());
        let words = ["-n", "sh", "-c", script, "sh", &file, &link, unit];
        if self == Self::System && !nix::unistd::geteuid().is_root() {
            return program::run(Path::new("sudo"), &words).map(drop);
        }
        program::run(Path::new("sh"), &words[2..]).map(drop)
    }
}

/// The error says why the job will not come back.
pub fn enable(job: &Folder, order: &Order, login: &Login) -> io::Result<()> {
    if !program::has_systemd() {
        return Err(io::Error::other("the node has no systemd"));
    }
    let stored = serde_json::to_vec(&(order, login))?;
    files::swap_in(&job.0.join(ORDER), 0o600, &stored[..])?;
    files::swap_in(&job.0.join(BINARY), 0o700, File::open("/proc/self/exe")?)?;
    // Lingering is turned on only as the last resort, since it outlasts the job.
    let has_own_manager = !nix::unistd::geteuid().is_root() && login::lingers();
    if !has_own_manager && Manager::System.install(job).is_ok() {
        return Ok(());
    }
    if login::linger() {
        return Manager::User.install(job);
    }
    let advice = login::advice();
    Err(io::Error::other(format!(
        "this user has no services at boot. {advice}"
    )))
}

pub fn read(job: &Folder) -> io::Result<(Order, Login)> {
    Ok(serde_json::from_slice(&fs::read(job.0.join(ORDER))?)?)
}

/// Without its order a job never comes back, even if its unit cannot be removed.
pub fn forget(job: &Folder) {
    if fs::remove_file(job.0.join(ORDER)).is_ok() {
        let _ = files::sync_folder(&job.0);
    }
    let _ = fs::remove_file(job.0.join(BINARY));
    for manager in [Manager::User, Manager::System] {
        if manager.paths(job)[0].exists() {
            let _ = manager.run(REMOVE, job, "");
        }
    }
}

fn unit(manager: Manager, job: &Folder) -> io::Result<String> {
    let folder = job
        .0
        .to_str()
        .filter(|path| !path.contains(char::is_control));
    let folder = folder.ok_or_else(|| io::Error::other("systemd cannot name the home folder"))?;
    let folder = folder.replace('%', "%%");
    let quoted = folder
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('$', "$$");
    let mut text = format!(
        "# hopring removes this when the job ends.\n\
         [Unit]\nDescription=A job that hopring restarts\n\
         After=hopring.service docker.service remote-fs.target\n\
         ConditionHost={}\nConditionPathExists={folder}/{ORDER}\n\n[Service]\n",
        folder::hostname()
    );
    if manager == Manager::System {
        text += &format!("User={}\n", login::user());
    }
    let (_, hard) = getrlimit(Resource::RLIMIT_MEMLOCK)?;
    if hard == RLIM_INFINITY {
        text += "LimitMEMLOCK=infinity\n";
    } else {
        text += &format!("LimitMEMLOCK={hard}\n");
    }
    // Through a shell, since SELinux lets systemd start nothing from a home folder.
    text += &format!(
        "WorkingDirectory=~\nTasksMax=infinity\nOOMPolicy=continue\nRestart=on-abnormal\n\
         ExecStart=/bin/sh -c 'exec \"$$0/{BINARY}\" job resume \"$$0\"' \"{quoted}\"\n\n\
         [Install]\nWantedBy={}\n",
        manager.target()
    );
    Ok(text)
}
