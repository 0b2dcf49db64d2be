//! The options and the ending that every command which probes a fabric shares.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::output::Output;
use crate::cluster::Cluster;
use crate::error::{Exit, Result};
use crate::files;
use crate::measure::paths::Options;
use crate::plan::probe::spec::Completion;
use crate::record::run::Run;
use crate::report::{self, View};
use crate::store::document::RUN;
use crate::store::{record, v1};
use crate::validate::{self, Extras};

#[derive(clap::Args, Default)]
pub struct Probing {
    /// Save the run in this file
    #[arg(long, value_name = "RUN")]
    pub out: Option<PathBuf>,
    /// Probe every path, even with more than 16 nodes
    #[arg(long)]
    pub all_paths: bool,
    /// Only prove the paths, and time none
    #[arg(long, conflicts_with = "samples")]
    pub no_latency: bool,
    /// Stream over no cable; --no-latency implies it
    #[arg(long)]
    pub no_bandwidth: bool,
    /// How RDMA probes wait
    #[arg(long, value_enum, default_value_t)]
    pub completion: Completion,
    /// Round trips to time on each path [default: by the path's speed]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub samples: Option<u32>,
    /// Show every pair, path and stream, and every notice
    #[arg(long)]
    pub full: bool,
}

impl Probing {
    pub fn check(&self, input: &Path) -> Result<()> {
        files::check_outputs(self.out.as_deref().as_slice(), &[input])
    }

    pub fn options(&self) -> Options {
        let samples = self.samples.map(|count| count as usize);
        Options {
            timed: !self.no_latency,
            streamed: !self.no_latency && !self.no_bandwidth,
            loaded: false,
            all_paths: self.all_paths,
            completion: self.completion,
            samples,
        }
    }

    pub async fn run(&self, cluster: &mut Cluster) -> Run {
        validate::validate(cluster, &self.options(), Extras::default()).await
    }

    /// Saves and prints a run, with `extra` beside it in the JSON, and returns its exit status.
    /// It is printed even if it cannot be saved.
    pub fn finish(&self, run: &Run, extra: Value, out: &Output) -> Exit {
        #[derive(Serialize)]
        struct Body {
            #[serde(flatten)]
            run: v1::Run,
            #[serde(flatten)]
            extra: Value,
        }
        let saved = match &self.out {
            Some(path) => out.save(path, &record::text(run)),
            None => Ok(()),
        };
        let body = Body {
            run: v1::Run::of(run),
            extra,
        };
        let view = View {
            is_brief: !self.full,
            saved_as: self.out.as_deref(),
        };
        out.result(RUN, &body, || report::text(run, view));
        if let Err(error) = saved {
            return out.complain(&error);
        }
        validate::exit(run)
    }
}
