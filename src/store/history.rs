//! The controller's saved runs: for each topology file, the recent ones and the last good one.

use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::record;
use crate::analysis::diagnose::baseline;
use crate::analysis::run::{Run, Verdict};
use crate::error::{Context, Result};
use crate::fabric::topology::Topology;
use crate::files::user_folder;

const LAST_GOOD: &str = "last-good.json";
const KEPT: usize = 20;

/// A file that is edited into another fabric starts a history of its own.
fn folder(file: &Path, topology: &Topology) -> Option<PathBuf> {
    let fabric = serde_json::json!([
        file.canonicalize().ok()?.to_string_lossy(),
        topology.layout,
        topology.transit,
        topology.nodes
    ]);
    let key = hex::encode(&Sha256::digest(fabric.to_string())[..6]);
    let base = user_folder("XDG_STATE_HOME", ".local/state")?;
    Some(base.join("runs").join(format!("{}-{key}", file.file_stem()?.display())))
}

pub fn last_good(file: &Path, topology: &Topology) -> Option<Run> {
    let path = Some(folder(file, topology)?.join(LAST_GOOD)).filter(|path| path.exists())?;
    record::load(&path).inspect_err(|error| tracing::warn!("no baseline: {error}")).ok()
}

/// A history that cannot be written is no reason to withhold a verdict.
pub fn keep(file: &Path, run: &Run) {
    if let Some(Err(error)) = folder(file, &run.evidence.topology).map(|folder| save(&folder, run)) {
        tracing::warn!("the run was not kept: {error}");
    }
}

fn save(folder: &Path, run: &Run) -> Result<()> {
    fs::create_dir_all(folder).context(folder.display())?;
    record::save(&folder.join(format!("run-{}.json", run.evidence.time)), run)?;
    let is_timed = run.evidence.paths.iter().any(|path| path.latency_us.is_some());
    if run.verdict == Verdict::Pass && is_timed && baseline::is_no_worse(&run.findings) {
        record::save(&folder.join(LAST_GOOD), run)?;
    }
    let entries = fs::read_dir(folder).context(folder.display())?.flatten();
    let mut runs: Vec<PathBuf> =
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("run-")).map(|e| e.path()).collect();
    runs.sort();
    runs.iter().rev().skip(KEPT).try_for_each(fs::remove_file).context(folder.display())
}
