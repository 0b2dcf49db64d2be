//! The controller's saved runs: for each topology file, the recent ones, the last good one and the accepted one.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::diagnose::changes;
use crate::error::{Context, Result};
use crate::fabric::{Node, Topology};
use crate::files::user_folder;
use crate::plan::port_id::Binding;
use crate::record::run::{Run, Verdict};
use crate::store::record;

const LAST_GOOD: &str = "last-good.json";
/// Speed is held against this one, which stays. Against the last good run alone, a slow decline would never show.
const ACCEPTED: &str = "accepted.json";
const KEPT: usize = 20;

/// The folder that has one topology file's runs.
pub struct History {
    folder: PathBuf,
}

impl History {
    /// `None` if the file cannot be found again, or the user has no folder for state.
    pub fn of(file: &Path, topology: &Topology) -> Option<Self> {
        let key = key(&file.canonicalize().ok()?, topology);
        let name = format!("{}-{key}", file.file_stem()?.display());
        let state = user_folder("XDG_STATE_HOME", ".local/state")?;
        Some(Self::in_folder(state.join("runs").join(name)))
    }

    pub fn in_folder(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn last_good(&self, topology: &Topology) -> Option<Run> {
        Some(with_present_names(self.load(LAST_GOOD)?, topology))
    }

    pub fn accepted(&self, topology: &Topology) -> Option<Run> {
        Some(with_present_names(self.load(ACCEPTED)?, topology))
    }

    fn load(&self, name: &str) -> Option<Run> {
        let path = self.folder.join(name);
        if !path.exists() {
            return None;
        }
        match record::load(&path) {
            Ok(run) => Some(run),
            Err(error) => {
                tracing::warn!("no baseline: {error}");
                None
            }
        }
    }

    /// With `accept`, a good run's figures replace the accepted ones.
    pub fn save(&self, run: &Run, accept: bool) -> Result<()> {
        let folder = &self.folder;
        fs::create_dir_all(folder).context(folder.display())?;
        record::save(&folder.join(format!("run-{}.json", run.evidence.time)), run)?;
        if is_good(run) {
            record::save(&folder.join(LAST_GOOD), run)?;
            if self.replaces_accepted(run, accept) {
                record::save(&folder.join(ACCEPTED), run)?;
            }
        }
        self.remove_old_runs().context(folder.display())
    }

    fn replaces_accepted(&self, run: &Run, accept: bool) -> bool {
        let Some(old) = self.load(ACCEPTED) else {
            return true;
        };
        // A run with streams has more to compare with than one without.
        if run.evidence.is_streamed != old.evidence.is_streamed {
            return run.evidence.is_streamed;
        }
        accept
    }

    fn remove_old_runs(&self) -> io::Result<()> {
        let mut runs = entries_named(&self.folder, "run-")?;
        runs.sort();
        for run in runs.iter().rev().skip(KEPT) {
            fs::remove_file(run)?;
        }
        Ok(())
    }
}

/// Whether a run may become the next baseline.
fn is_good(run: &Run) -> bool {
    let is_timed = run
        .evidence
        .paths
        .iter()
        .any(|path| path.latency_us.is_some());
    run.verdict == Verdict::Pass && is_timed && changes::is_no_worse(&run.findings)
}

/// The entries of a folder whose names start with `prefix`.
fn entries_named(folder: &Path, prefix: &str) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)?.flatten() {
        if entry.file_name().to_string_lossy().starts_with(prefix) {
            paths.push(entry.path());
        }
    }
    Ok(paths)
}

/// A file that is edited into another fabric starts a history of its own. Stored baselines are found
/// by this, so what goes into it is spelt out here and must never change.
fn key(file: &Path, topology: &Topology) -> String {
    let nodes: Vec<Value> = topology.nodes.iter().map(node_key).collect();
    let fabric = json!([
        file.to_string_lossy(),
        topology.layout,
        topology.transit,
        nodes
    ]);
    hex::encode(&Sha256::digest(fabric.to_string())[..6])
}

fn node_key(node: &Node) -> Value {
    let mut ports = Vec::new();
    for port in &node.ports {
        ports.push(json!({"side": port.name, "rail": port.rail, "device": port.device, "address": port.address}));
    }
    json!({"name": node.name, "id": node.id, "host": node.host, "address": node.address, "ports": ports})
}

/// A stored run keeps the names that its nodes had then.
fn with_present_names(mut run: Run, topology: &Topology) -> Run {
    for (node, now) in run.evidence.topology.nodes.iter_mut().zip(&topology.nodes) {
        node.name.clone_from(&now.name);
    }
    for (record, now) in run.evidence.environment.iter_mut().zip(&topology.nodes) {
        record.name.clone_from(&now.name);
    }
    run
}

/// If the file has no history, takes over the one that it had while these same ports' nodes had other names or hosts.
pub fn follow_renames(file: &Path, topology: &Topology, binding: &Binding) {
    let Some(new) = History::of(file, topology) else {
        return;
    };
    if new.folder.exists() {
        return;
    }
    if let Some(old) = before_renames(&new, file, topology, binding)
        && let Err(error) = fs::rename(old.folder, new.folder)
    {
        tracing::warn!("the history was not carried over: {error}");
    }
}

/// The history that would be `new` if its nodes had had their present names and hosts.
fn before_renames(
    new: &History,
    file: &Path,
    topology: &Topology,
    binding: &Binding,
) -> Option<History> {
    let prefix = format!("{}-", file.file_stem()?.display());
    for folder in entries_named(new.folder.parent()?, &prefix).ok()? {
        let old = History::in_folder(folder);
        let Some(run) = old.load(LAST_GOOD) else {
            continue;
        };
        let mut renamed = run.evidence.topology.clone();
        for (node, now) in renamed.nodes.iter_mut().zip(&topology.nodes) {
            node.name.clone_from(&now.name);
            node.host.clone_from(&now.host);
        }
        if History::of(file, &renamed)?.folder == new.folder && has_same_ports(&run, binding) {
            return Some(old);
        }
    }
    None
}

fn has_same_ports(run: &Run, binding: &Binding) -> bool {
    run.evidence.ports().all(|(at, port)| {
        binding
            .get(&at)
            .is_some_and(|now| Some(now.mac) == port.facts.link.mac)
    })
}

/// Saves a run in its file's history. A history that cannot be written is no reason to withhold a verdict.
pub fn keep(file: &Path, run: &Run, accept: bool) {
    if let Some(history) = History::of(file, &run.evidence.topology)
        && let Err(error) = history.save(run, accept)
    {
        tracing::warn!("the run was not kept: {error}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_accepted_run_stays_while_the_last_good_one_moves_on() {
        let folder = tempfile::tempdir().unwrap();
        let history = History::in_folder(folder.path().into());
        let keep = |time: &str, accept| {
            let mut run = crate::testing::run(2, "transit: tc");
            run.evidence.time = format!("2026-01-0{time}T00:00:00Z");
            run.evidence.is_streamed = time != "4";
            history.save(&run, accept).unwrap();
            [ACCEPTED, LAST_GOOD]
                .map(|name| history.load(name).unwrap().evidence.time[9..10].to_owned())
        };
        assert_eq!(
            [keep("1", false), keep("2", false), keep("3", true)],
            [["1", "1"], ["1", "2"], ["3", "3"]]
        );
        assert_eq!(
            keep("4", true),
            ["3", "4"],
            "a run without streams has nothing to put in their place"
        );
    }

    #[test]
    fn a_history_has_the_key_that_version_1_gave_it() {
        let run = record::load(
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/run-v1.json").as_ref(),
        )
        .unwrap();
        assert_eq!(
            key("/etc/ring.yaml".as_ref(), &run.evidence.topology),
            "340f16cca0da"
        );
    }
}
