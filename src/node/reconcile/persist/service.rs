//! The installed service: its unit, its copy of hopring, and the link that enables it.
//!
//! Any change may add what is missing, but only a committed `apply` replaces what is there. It stages the new
//! files beside the old ones while it can still fail, so that its commit only renames them.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::unmanaged::{HEADING, is_read_here, persistent_macs};
use crate::files::sync_folder;
use crate::node::host::program;
use crate::node::reconcile::{files, repairs};
use crate::plan::state::NodeState;
use crate::store::state::version_of;

const SERVICE: &str = "hopring.service";
pub(super) const UNIT: &str = "/etc/systemd/system/hopring.service";
pub(super) const BINARY: &str = program::INSTALLED;
pub(super) const ENABLED: &str = "/etc/systemd/system/multi-user.target.wants/hopring.service";
/// systemd passes over hidden files.
const STAGED_UNIT: &str = "/etc/systemd/system/.hopring.service.new";
const STAGED_BINARY: &str = "/usr/local/libexec/.hopring.new";
const THIS_BINARY: &str = "/proc/self/exe";

fn unit_text() -> String {
    format!(
        "{HEADING}\n\
         [Unit]\nDescription=Restore and keep this node's hopring fabrics\nAfter=network-pre.target\nBefore=network-online.target\n\n\
         [Service]\nType=notify\nExecStart={BINARY} -v keep\nRestart=on-failure\nRestartSec=5\n\n\
         [Install]\nWantedBy=multi-user.target\n"
    )
}

pub(super) fn is_wanted(state: &NodeState) -> bool {
    program::has_systemd() && is_read_here(UNIT) && !persistent_macs(state).is_empty()
}

/// A link that leads nowhere counts.
pub(super) fn exists(path: &str) -> bool {
    Path::new(path).symlink_metadata().is_ok()
}

pub(super) fn is_unit_outdated(state: &NodeState, is_apply: bool) -> bool {
    match fs::read_to_string(UNIT) {
        Ok(text) => !is_wanted(state) || (is_apply && text != unit_text()),
        Err(_) => is_wanted(state),
    }
}

/// Whether the service is installed but stopped, or is plainly another build. Comparing the bytes would cost every apply.
pub fn needs_restart(state: &NodeState) -> bool {
    if !is_wanted(state) || size(BINARY).is_none() {
        return false;
    }
    size(BINARY) != size(THIS_BINARY) || !program::is_running(SERVICE)
}

fn size(path: &str) -> Option<u64> {
    fs::metadata(path).map(|file| file.len()).ok()
}

pub(super) fn add_missing(state: &NodeState) -> io::Result<()> {
    if !is_wanted(state) {
        return Ok(());
    }
    if !Path::new(UNIT).exists() {
        files::write(UNIT, 0o644, unit_text().as_bytes())?;
    }
    if size(BINARY).is_none() {
        files::write(BINARY, 0o755, File::open(THIS_BINARY)?)?;
    }
    if !exists(ENABLED) {
        let folder = Path::new(ENABLED).with_file_name("");
        fs::create_dir_all(&folder)?;
        std::os::unix::fs::symlink(UNIT, ENABLED)?;
        sync_folder(&folder)?;
    }
    Ok(())
}

/// A unit that is about to be replaced may be broken, so [`commit`] starts that service instead. One that is
/// masked, or the user's own, is not hopring's to start.
pub(super) fn start(state: &NodeState) -> io::Result<()> {
    let is_own = fs::read(UNIT).is_ok_and(|unit| unit.starts_with(HEADING.as_bytes()));
    if is_wanted(state) && is_own && !exists(STAGED_UNIT) {
        program::systemctl(&["--no-block", "start", SERVICE])?;
    }
    Ok(())
}

/// Writes this build's unit and binary beside the installed ones, where they differ.
pub fn stage(state: &NodeState) -> io::Result<()> {
    if !is_wanted(state) {
        return Ok(());
    }
    if fs::read(UNIT)? != unit_text().as_bytes() {
        files::write(STAGED_UNIT, 0o644, unit_text().as_bytes())?;
    }
    if size(BINARY) != size(THIS_BINARY) || fs::read(BINARY)? != fs::read(THIS_BINARY)? {
        files::write(STAGED_BINARY, 0o755, File::open(THIS_BINARY)?)?;
    }
    Ok(())
}

pub fn discard_staged() -> io::Result<()> {
    for path in [STAGED_UNIT, STAGED_BINARY] {
        // On a file system that is read-only, removing fails even where there is nothing to remove.
        if exists(path) {
            files::remove(path)?;
        }
    }
    Ok(())
}

/// Once `state` is the node's for good: puts what was staged in place, or removes a service that is not needed.
/// It needs no free disk.
pub fn commit(state: &NodeState) -> io::Result<()> {
    if !program::has_systemd() {
        return Ok(());
    }
    if !is_wanted(state) {
        return remove();
    }
    let has_new_unit = exists(STAGED_UNIT);
    let has_new_binary = exists(STAGED_BINARY);
    if has_new_binary {
        files::rename(STAGED_BINARY, BINARY)?;
    }
    if has_new_unit {
        files::rename(STAGED_UNIT, UNIT)?;
        program::systemctl(&["daemon-reload"])?;
    }
    if has_new_unit || has_new_binary {
        program::systemctl(&["--no-block", "restart", SERVICE])?;
    }
    Ok(())
}

/// Whether the service that came with the `old` state may not read the `new` one. The first release's knows of no node device.
pub fn cannot_read(old: &NodeState, new: &NodeState) -> bool {
    let mut fabrics = old.fabrics.iter();
    let is_first_release = fabrics.any(|fabric| fabric.persist && fabric.node_device().is_none());
    is_wanted(old) && (is_first_release || version_of(new) > version_of(old))
}

fn remove() -> io::Result<()> {
    let had_unit = exists(UNIT);
    for path in [UNIT, BINARY, ENABLED] {
        if exists(path) {
            files::remove(path)?;
        }
    }
    if had_unit {
        // It fails if the unit was never loaded. Not waited for, as the service itself may be the caller.
        let _ = program::systemctl(&["--no-block", "stop", SERVICE]);
        repairs::forget()?;
    }
    Ok(())
}
