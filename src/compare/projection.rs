//! Projects, from a ring's fit, the number of nodes at which a switch would be faster.

use serde::Serialize;

use super::Contender;
use super::row::Row;
use crate::fabric::ring::{mean_hops, most_hops};
use crate::fabric::{Layout, MAX_NODES};
use crate::record::chain;
use crate::record::run::Run;
use crate::record::stats::median;
use crate::record::stats::ratio::MARGIN;

/// The largest fabric that hopring configures.
pub const HORIZON: usize = MAX_NODES;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Projection {
    /// The fewest nodes at which the switch wins for the average pair; `None` if not within [`HORIZON`].
    pub nodes: Option<usize>,
    /// That number at the two ends of the fit's margins.
    pub earliest: Option<usize>,
    pub latest: Option<usize>,
    /// The same as `nodes`, for the farthest pair.
    pub farthest_pair_nodes: Option<usize>,
    /// Why nothing can be projected.
    pub obstacle: Option<&'static str>,
}

impl Projection {
    fn prevented_by(obstacle: &'static str) -> Self {
        Self {
            obstacle: Some(obstacle),
            ..Self::default()
        }
    }
}

/// A ring's latency as a straight line over the hop count.
struct Line {
    base_us: f64,
    per_hop_us: f64,
}

impl Line {
    /// The fewest nodes at which this line is clearly slower than the switch. Nodes that each have a cable to every other
    /// do not count, since a switch adds to that cable.
    fn loses_from(
        &self,
        switch_us: f64,
        layout: Layout,
        hops: fn(Layout, usize) -> f64,
    ) -> Option<usize> {
        let clearly_slower = switch_us * (1.0 + MARGIN);
        (3..=HORIZON).find(|&nodes| {
            let hops = hops(layout, nodes);
            hops > 1.0 && self.base_us + self.per_hop_us * hops > clearly_slower
        })
    }
}

/// Half of a round trip that circles the ring, as that of every pair does if MPI goes one way.
fn half_the_ring(_: Layout, nodes: usize) -> f64 {
    nodes as f64 / 2.0
}

/// The projection for two sides, if one is a switch and the other a ring or chain.
pub fn project(sides: [&Contender; 2], measured: Option<&Row>) -> Option<Projection> {
    let [ring, switch] = ring_first(sides)?;
    let size = ring.run.as_ref()?.evidence.topology.nodes.len();
    let projection = match crossing(ring, switch) {
        Ok(projection) => projection,
        Err(obstacle) => return Some(Projection::prevented_by(obstacle)),
    };
    // The fit comes from one pass of probes. Where the bench's rounds say otherwise, they are right.
    if let Some(winner) = measured.and_then(|row| row.figures.outcome.winner()) {
        let switch_won = sides[winner].layout == Some(Layout::Switch);
        let switch_should_win = projection.nodes.is_some_and(|nodes| nodes <= size);
        if switch_won != switch_should_win {
            return Some(Projection::prevented_by(
                "its fit contradicts what was measured at its present size",
            ));
        }
    }
    Some(projection)
}

pub fn ring_first([a, b]: [&Contender; 2]) -> Option<[&Contender; 2]> {
    match (a.layout?, b.layout?) {
        (Layout::Ring | Layout::Chain, Layout::Switch) => Some([a, b]),
        (Layout::Switch, Layout::Ring | Layout::Chain) => Some([b, a]),
        _ => None,
    }
}

fn crossing(ring: &Contender, switch: &Contender) -> Result<Projection, &'static str> {
    let run = ring
        .run
        .as_ref()
        .filter(|run| run.hops_verified)
        .ok_or("the hop counts are not verified")?;
    let fit = run
        .chain
        .iter()
        .find(|fit| Some(fit.transport) == ring.transport);
    if ring
        .routing
        .as_ref()
        .is_some_and(|it| !it.tcp_pairs.is_empty())
    {
        return Err("MPI has RDMA between only some of its pairs");
    }
    if fit.is_some_and(|fit| !chain::is_straight(fit, &run.evidence.paths)) {
        return Err("a straight line does not describe its hops");
    }
    let (base, per_hop) = fit
        .and_then(|fit| fit.base_us.zip(fit.per_hop_us))
        .ok_or("only one hop count was measured")?;
    let margins = fit.and_then(|fit| fit.base_margin_us.zip(fit.per_hop_margin_us));
    let (base_margin, margin) = margins.ok_or("the per-hop latency rests on too few paths")?;
    if per_hop <= margin {
        return Err("the cost of a hop is lost in the noise");
    }
    let switched = switch
        .run
        .as_ref()
        .and_then(|run| latency(run, switch))
        .ok_or("no path through the switch passed")?;

    if base + per_hop > switched * (1.0 + MARGIN) {
        return Err("the switch was faster than one direct cable, so more than the layout differs");
    }

    let layout = run.evidence.topology.layout;
    let [mean_hops, most_hops]: [fn(Layout, usize) -> f64; 2] = if ring.is_one_way() {
        [half_the_ring; 2]
    } else {
        [mean_hops, most_hops]
    };
    let fitted = Line {
        base_us: base,
        per_hop_us: per_hop,
    };
    let slowest = Line {
        base_us: base + base_margin,
        per_hop_us: per_hop + margin,
    };
    let fastest = Line {
        base_us: base - base_margin,
        per_hop_us: per_hop - margin,
    };
    Ok(Projection {
        nodes: fitted.loses_from(switched, layout, mean_hops),
        earliest: slowest.loses_from(switched, layout, mean_hops),
        latest: fastest.loses_from(switched, layout, mean_hops),
        farthest_pair_nodes: fitted.loses_from(switched, layout, most_hops),
        obstacle: None,
    })
}

/// The median latency through a switch, from the same probes as the ring's fit, so that like meets like.
fn latency(run: &Run, side: &Contender) -> Option<f64> {
    let passed = run
        .evidence
        .paths
        .iter()
        .filter(|path| Some(path.transport) == side.transport && path.outcome.passed());
    median(passed.filter_map(|path| Some(path.latency_us.as_ref()?.p50)))
}
