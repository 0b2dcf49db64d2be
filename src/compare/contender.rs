//! One side of a comparison: the figures of one transport, whatever file they came from.

use std::collections::BTreeMap;

use serde::Serialize;

use super::import::Import;
use super::mpi_paths::{self, MpiPaths};
use super::series::{Series, ordered};
use crate::fabric::{Layout, Transport};
use crate::plan::probe::subject::{Metric, Verb};
use crate::record::bench::Bench;
use crate::record::job::{Job, Routing};
use crate::record::run::Run;

#[derive(Debug, Serialize)]
pub struct Contender {
    pub name: String,
    /// What it is, as `the ring over RDMA`. [`super::compare`] sets it.
    pub title: String,
    /// The program that took the figures.
    pub tool: &'static str,
    pub layout: Option<Layout>,
    /// The transport, if the file names it.
    pub transport: Option<Transport>,
    /// The most rounds that any figure has.
    pub rounds: usize,
    /// What another tool's output says of how it ran, such as `device mlx5_0`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub setup: Vec<String>,
    #[serde(skip)]
    pub(super) series: Vec<Series>,
    /// The ways that MPI takes between all its nodes.
    #[serde(skip)]
    pub(super) routing: Option<Routing>,
    #[serde(skip)]
    pub(super) mpi: Option<MpiPaths>,
    /// What the first side to have each of its nodes calls that.
    #[serde(skip)]
    pub(super) aliases: BTreeMap<String, String>,
    #[serde(skip)]
    pub(super) job: Option<Job>,
    #[serde(skip)]
    pub run: Option<Run>,
    /// What a reader should know about its figures, each with its warning's code.
    #[serde(skip)]
    pub(super) caveats: Vec<(&'static str, String)>,
}

impl Contender {
    /// The run's RDMA figures, or its TCP figures if those are asked for, are all that it has, or are what its job had.
    pub fn of_run(name: &str, run: Run, tcp: bool) -> Result<Self, String> {
        let rdma = figures(&run, Transport::Rdma);
        let has_rdma = !rdma.is_empty();
        let first_job = run.bench.as_ref().and_then(|bench| bench.job.as_ref());
        let has_tcp_job = first_job.and_then(Job::transport) == Some(Transport::Tcp);
        let (transport, series) = if has_rdma && !tcp && !has_tcp_job {
            (Transport::Rdma, rdma)
        } else {
            (Transport::Tcp, figures(&run, Transport::Tcp))
        };
        let Some(rounds) = series.iter().map(|series| series.rounds.len()).max() else {
            return Err(why_no_figures(&run, tcp));
        };
        let job = match first_job {
            // A `--run` command took whatever it chose; picking the TCP figures does not make it a TCP job.
            Some(job) if job.setup.is_none() && !(tcp && has_rdma) => Some(job),
            _ => run
                .bench
                .as_ref()
                .and_then(|bench| bench.job_over(transport)),
        };
        let (routing, doubt) = mpi_paths::routing(&run, job, transport);
        Ok(Self {
            name: name.into(),
            tool: "hopring",
            layout: Some(run.evidence.topology.layout),
            transport: Some(transport),
            rounds,
            setup: Vec::new(),
            series,
            title: String::new(),
            mpi: Some(MpiPaths::of(&run, job, &routing)),
            routing: Some(routing),
            aliases: BTreeMap::new(),
            job: job.cloned(),
            run: Some(run),
            caveats: doubt
                .map(|text| ("mpi-ways", text.into()))
                .into_iter()
                .collect(),
        })
    }

    pub fn of_import(name: &str, import: Import) -> Self {
        let Import {
            tool,
            transport,
            setup,
            series,
            caveats,
        } = import;
        Self {
            name: name.into(),
            tool,
            layout: None,
            transport,
            rounds: 1,
            setup,
            series,
            title: String::new(),
            routing: None,
            mpi: None,
            aliases: BTreeMap::new(),
            job: None,
            run: None,
            caveats,
        }
    }

    /// `ring.json (ring, RDMA)`: a side is never named without its transport.
    pub fn label(&self) -> String {
        let origin = match self.layout {
            Some(layout) => layout.to_string(),
            None => self.tool.to_owned(),
        };
        format!("{} ({origin}, {})", self.name, self.transport_name())
    }

    pub fn is_one_way(&self) -> bool {
        self.routing.as_ref().is_some_and(|it| it.is_one_way)
    }

    pub fn transport_name(&self) -> String {
        match self.transport {
            Some(transport) => transport.to_string(),
            None => "unknown transport".into(),
        }
    }
}

/// A run's figures over one transport: its bench's if there are any, or else its validation's.
fn figures(run: &Run, transport: Transport) -> Vec<Series> {
    if let Some(bench) = &run.bench {
        let series = benched(bench, transport);
        // Registering memory sends nothing, so alone it does not make a side RDMA.
        if series
            .iter()
            .any(|series| series.metric != Metric::Registration)
        {
            return series;
        }
    }
    validated(run, transport)
}

fn why_no_figures(run: &Run, tcp: bool) -> String {
    if run.evidence.is_untimed() {
        return "no path of it was timed. Use hopring bench, or validate without --no-latency."
            .into();
    }
    let which = if tcp { "TCP " } else { "" };
    format!("it has no {which}figures, since no such path passed. Run hopring report on it.")
}

/// A bench's measurements on best paths.
fn benched(bench: &Bench, transport: Transport) -> Vec<Series> {
    let mut series = Vec::new();
    for measurement in &bench.measurements {
        let subject = &measurement.subject;
        let is_best = subject.pair.as_ref().is_none_or(|pair| pair.best);
        if subject.verb.transport() != transport || !is_best || measurement.rounds.is_empty() {
            continue;
        }
        series.push(Series {
            metric: subject.metric,
            verb: Some(subject.verb),
            bytes: subject.bytes,
            rail: subject.rail,
            pair: subject
                .pair
                .as_ref()
                .map(|pair| ordered(&pair.from, &pair.to)),
            rounds: measurement.rounds.iter().map(|round| round.value).collect(),
        });
    }
    series
}

/// A validation's shortest paths, as one round.
fn validated(run: &Run, transport: Transport) -> Vec<Series> {
    let topology = &run.evidence.topology;
    let verb = match transport {
        Transport::Rdma => Verb::Send,
        Transport::Tcp => Verb::Tcp,
    };
    let mut series = Vec::new();
    for path in &run.evidence.paths {
        if path.transport != transport || !path.facing || !path.outcome.passed() {
            continue;
        }
        let Some(latency) = &path.latency_us else {
            continue;
        };
        let shortest = topology.paths.between(path.from.node, path.to.node);
        if shortest.is_none_or(|shortest| shortest.hops != path.hops) {
            continue;
        }
        series.push(Series {
            metric: Metric::Latency,
            verb: Some(verb),
            bytes: latency.bytes,
            rail: path.rail,
            pair: Some(ordered(
                topology.node_name(path.from),
                topology.node_name(path.to),
            )),
            rounds: vec![latency.p50],
        });
    }
    series
}
