//! The controller's saved runs: for each topology file, the recent ones, the last good one and the accepted one.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::diagnose::baseline;
use crate::error::{Context, Result};
use crate::fabric::{Node, Port, Topology};
use crate::files::user_folder;
use crate::plan::port_id::Binding;
use crate::record::run::{PortRecord, Run, Verdict};
use crate::store::record;

const LAST_GOOD: &str = "last-good.json";
/// Speed is held against this one, which stays. Against the last good run alone, a slow decline would never show.
const ACCEPTED: &str = "accepted.json";
const KEPT: usize = 20;

/// A file that is edited into another fabric starts a history of its own. Stored baselines are found
/// by this, so what goes into it is spelt out here and must never change.
fn key(file: &Path, topology: &Topology) -> String {
    let port = |port: &Port| json!({"side": port.name, "rail": port.rail, "device": port.device, "address": port.address});
    let node = |node: &Node| {
        let ports: Vec<Value> = node.ports.iter().map(port).collect();
        json!({"name": node.name, "id": node.id, "host": node.host, "address": node.address, "ports": ports})
    };
    let nodes: Vec<Value> = topology.nodes.iter().map(node).collect();
    let fabric = json!([
        file.to_string_lossy(),
        topology.layout,
        topology.transit,
        nodes
    ]);
    hex::encode(&Sha256::digest(fabric.to_string())[..6])
}

fn folder(file: &Path, topology: &Topology) -> Option<PathBuf> {
    let key = key(&file.canonicalize().ok()?, topology);
    let base = user_folder("XDG_STATE_HOME", ".local/state")?;
    Some(
        base.join("runs")
            .join(format!("{}-{key}", file.file_stem()?.display())),
    )
}

pub fn last_good(file: &Path, topology: &Topology) -> Option<Run> {
    load(&folder(file, topology)?, LAST_GOOD).map(|run| with_present_names(run, topology))
}

pub fn accepted(file: &Path, topology: &Topology) -> Option<Run> {
    load(&folder(file, topology)?, ACCEPTED).map(|run| with_present_names(run, topology))
}

/// A stored run keeps the names that its nodes had then.
fn with_present_names(mut run: Run, topology: &Topology) -> Run {
    let nodes = run
        .evidence
        .topology
        .nodes
        .iter_mut()
        .zip(&mut run.evidence.environment);
    for ((node, record), now) in nodes.zip(&topology.nodes) {
        node.name.clone_from(&now.name);
        record.name.clone_from(&now.name);
    }
    run
}

/// If the file has no history, takes over the one that it had while these same ports' nodes had other names or hosts.
pub fn follow_renames(file: &Path, topology: &Topology, binding: &Binding) {
    let Some(new) = folder(file, topology).filter(|new| !new.exists()) else {
        return;
    };
    let stem = format!("{}-", file.file_stem().unwrap_or_default().display());
    let is_ours = |old: &PathBuf| {
        let Some(run) = load(old, LAST_GOOD) else {
            return false;
        };
        let mut renamed = run.evidence.topology.clone();
        for (node, now) in renamed.nodes.iter_mut().zip(&topology.nodes) {
            node.name.clone_from(&now.name);
            node.host.clone_from(&now.host);
        }
        let is_the_same_port = |(at, port): (_, &PortRecord)| {
            binding
                .get(&at)
                .is_some_and(|now| Some(now.mac) == port.facts.link.mac)
        };
        folder(file, &renamed).as_ref() == Some(&new) && run.evidence.ports().all(is_the_same_port)
    };
    let others = new
        .parent()
        .and_then(|runs| fs::read_dir(runs).ok())
        .into_iter()
        .flatten()
        .flatten();
    let mut others = others
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(&stem))
        .map(|entry| entry.path());
    if let Some(Err(error)) = others.find(is_ours).map(|old| fs::rename(old, &new)) {
        tracing::warn!("the history was not carried over: {error}");
    }
}

fn load(folder: &Path, name: &str) -> Option<Run> {
    let path = Some(folder.join(name)).filter(|path| path.exists())?;
    record::load(&path)
        .inspect_err(|error| tracing::warn!("no baseline: {error}"))
        .ok()
}

/// With `accept`, a good run's figures replace the accepted ones. A history that cannot be written is no reason to
/// withhold a verdict.
pub fn keep(file: &Path, run: &Run, accept: bool) {
    if let Some(Err(error)) =
        folder(file, &run.evidence.topology).map(|folder| save(&folder, run, accept))
    {
        tracing::warn!("the run was not kept: {error}");
    }
}

fn save(folder: &Path, run: &Run, accept: bool) -> Result<()> {
    fs::create_dir_all(folder).context(folder.display())?;
    record::save(&folder.join(format!("run-{}.json", run.evidence.time)), run)?;
    let is_timed = run
        .evidence
        .paths
        .iter()
        .any(|path| path.latency_us.is_some());
    if run.verdict == Verdict::Pass && is_timed && baseline::is_no_worse(&run.findings) {
        record::save(&folder.join(LAST_GOOD), run)?;
        let replaces = |old: Run| match run.evidence.is_streamed == old.evidence.is_streamed {
            true => accept,
            false => run.evidence.is_streamed,
        };
        if load(folder, ACCEPTED).is_none_or(replaces) {
            record::save(&folder.join(ACCEPTED), run)?;
        }
    }
    let entries = fs::read_dir(folder).context(folder.display())?.flatten();
    let mut runs: Vec<PathBuf> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("run-"))
        .map(|e| e.path())
        .collect();
    runs.sort();
    runs.iter()
        .rev()
        .skip(KEPT)
        .try_for_each(fs::remove_file)
        .context(folder.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_accepted_run_stays_while_the_last_good_one_moves_on() {
        let folder = tempfile::tempdir().unwrap();
        let keep = |time: &str, accept| {
            let mut run = crate::testing::run(2, "transit: tc");
            run.evidence.time = format!("2026-01-0{time}T00:00:00Z");
            run.evidence.is_streamed = time != "4";
            save(folder.path(), &run, accept).unwrap();
            [ACCEPTED, LAST_GOOD]
                .map(|name| load(folder.path(), name).unwrap().evidence.time[9..10].to_owned())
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
