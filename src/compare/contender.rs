//! One side of a comparison: the figures of one transport, whatever file they came from.

use serde::Serialize;

use super::import::Import;
use super::series::Series;
use crate::fabric::{Layout, Transport};
use crate::plan::probe::subject::{Metric, Verb};
use crate::record::bench::{Bench, Job};
use crate::record::run::Run;

#[derive(Debug, Serialize)]
pub struct Contender {
    pub name: String,
    /// The program that took the figures.
    pub tool: &'static str,
    pub layout: Option<Layout>,
    /// `None` where the file does not say.
    pub transport: Option<Transport>,
    /// The most that any figure has.
    pub rounds: usize,
    /// What another tool's output says of how it ran, such as `device mlx5_0`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub setup: Vec<String>,
    #[serde(skip)]
    pub(super) series: Vec<Series>,
    #[serde(skip)]
    pub(super) job: Option<Job>,
    #[serde(skip)]
    pub run: Option<Run>,
    /// What a reader should know about an imported file's figures, each with its warning's code.
    #[serde(skip)]
    pub(super) caveats: Vec<(&'static str, String)>,
}

impl Contender {
    /// The run's RDMA figures if it has any and `tcp` is not asked for, or else its TCP figures.
    pub fn of_run(name: &str, run: Run, tcp: bool) -> Result<Self, String> {
        let figures = |transport| {
            let benched = run
                .bench
                .as_ref()
                .map(|bench| benched(bench, transport))
                .unwrap_or_default();
            if benched.is_empty() {
                validated(&run, transport)
            } else {
                benched
            }
        };
        let rdma = figures(Transport::Rdma);
        let (has_rdma, transport) = (
            !rdma.is_empty(),
            if tcp || rdma.is_empty() {
                Transport::Tcp
            } else {
                Transport::Rdma
            },
        );
        let series = if transport == Transport::Rdma {
            rdma
        } else {
            figures(Transport::Tcp)
        };
        let Some(rounds) = series.iter().map(|series| series.rounds.len()).max() else {
            if run.evidence.is_untimed() {
                return Err(
                    "no path of it was timed. Use hopring bench, or validate without --no-latency."
                        .into(),
                );
            }
            let which = if tcp { "TCP " } else { "" };
            return Err(format!(
                "it has no {which}figures, since no such path passed. Run hopring report on it."
            ));
        };
        // The job ran once, on whatever it chose; picking the TCP figures does not make it a TCP job.
        let job = run
            .bench
            .as_ref()
            .and_then(|bench| bench.job.clone())
            .filter(|_| !(tcp && has_rdma));
        let (layout, transport) = (Some(run.evidence.topology.layout), Some(transport));
        Ok(Self {
            name: name.into(),
            tool: "hopring",
            layout,
            transport,
            rounds,
            setup: Vec::new(),
            series,
            job,
            run: Some(run),
            caveats: Vec::new(),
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
            job: None,
            run: None,
            caveats,
        }
    }

    /// `ring.json (ring, RDMA)`: a side is never named without its transport.
    pub fn label(&self) -> String {
        let origin = self
            .layout
            .map_or(self.tool.into(), |layout| layout.to_string());
        format!("{} ({origin}, {})", self.name, self.transport_name())
    }

    pub fn transport_name(&self) -> String {
        self.transport
            .map_or("unknown transport".into(), |transport| {
                transport.to_string()
            })
    }
}

fn benched(bench: &Bench, transport: Transport) -> Vec<Series> {
    let wanted = bench.measurements.iter().filter(|measurement| {
        let subject = &measurement.subject;
        subject.verb.transport() == transport
            && subject.pair.as_ref().is_none_or(|pair| pair.best)
            && !measurement.rounds.is_empty()
    });
    let series = wanted.map(|measurement| Series {
        metric: measurement.subject.metric,
        verb: Some(measurement.subject.verb),
        bytes: measurement.subject.bytes,
        rail: measurement.subject.rail,
        pair: measurement
            .subject
            .pair
            .as_ref()
            .map(|pair| ordered(&pair.from, &pair.to)),
        rounds: measurement.rounds.iter().map(|round| round.value).collect(),
    });
    let series: Vec<Series> = series.collect();
    // Registering memory sends nothing, so alone it does not make a side RDMA.
    if series
        .iter()
        .all(|series| series.metric == Metric::Registration)
    {
        Vec::new()
    } else {
        series
    }
}

/// A validation's paths, as one round.
fn validated(run: &Run, transport: Transport) -> Vec<Series> {
    let evidence = &run.evidence;
    let passed = evidence
        .paths
        .iter()
        .filter(|path| path.transport == transport && path.facing && path.outcome.passed());
    let series = passed.filter_map(|path| {
        let latency = path.latency_us.as_ref()?;
        (path.hops
            == evidence
                .topology
                .paths
                .between(path.from.node, path.to.node)?
                .hops)
            .then(|| Series {
                metric: Metric::Latency,
                verb: Some(if transport == Transport::Rdma {
                    Verb::Send
                } else {
                    Verb::Tcp
                }),
                bytes: latency.bytes,
                rail: path.rail,
                pair: Some(ordered(
                    evidence.topology.node_name(path.from),
                    evidence.topology.node_name(path.to),
                )),
                rounds: vec![latency.p50],
            })
    });
    series.collect()
}

fn ordered(from: &str, to: &str) -> [String; 2] {
    [from.min(to).into(), from.max(to).into()]
}
