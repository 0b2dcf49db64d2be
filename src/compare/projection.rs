//! Projects, from a ring's fit, the number of nodes at which a switch would be faster.

use serde::Serialize;

use super::Contender;
use super::row::{PRACTICAL_MARGIN, Row};
use crate::fabric::ring::{mean_hops, most_hops};
use crate::fabric::{Layout, MAX_NODES};
use crate::record::run::Run;
use crate::record::stats::median;

/// The largest fabric that hopring configures.
pub const HORIZON: usize = MAX_NODES;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Projection {
    /// The fewest nodes at which the switch wins for the average pair; `None` if not within [`HORIZON`].
    pub nodes: Option<usize>,
    /// The same at the two ends of the fit's margins.
    pub earliest: Option<usize>,
    pub latest: Option<usize>,
    /// The same as `nodes`, for the farthest pair.
    pub farthest_pair_nodes: Option<usize>,
    /// Why nothing can be projected.
    pub obstacle: Option<&'static str>,
}

/// `None` unless exactly one side is a switch and the other a ring or chain.
pub fn project(sides: [&Contender; 2], measured: Option<&Row>) -> Option<Projection> {
    let [ring, switch] = ring_first(sides)?;
    let size = ring.run.as_ref()?.evidence.topology.nodes.len();
    let winner = measured
        .and_then(|row| row.figures.outcome.winner())
        .map(|side| sides[side]);
    let projection = crossing(ring, switch).and_then(|projection| {
        // The fit comes from one pass of probes. Where the bench's rounds say otherwise, they are right.
        let switch_ahead = projection.nodes.is_some_and(|nodes| nodes <= size);
        let contradicted =
            winner.is_some_and(|winner| (winner.layout == Some(Layout::Switch)) != switch_ahead);
        if contradicted {
            Err("its fit contradicts what was measured at its present size")
        } else {
            Ok(projection)
        }
    });
    Some(projection.unwrap_or_else(|obstacle| Projection {
        obstacle: Some(obstacle),
        ..Default::default()
    }))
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

    let layout = run.evidence.topology.layout;
    let first = |hops: fn(Layout, usize) -> f64, lean: f64| {
        let latency =
            |nodes| base + lean * base_margin + (per_hop + lean * margin) * hops(layout, nodes);
        (2..=HORIZON).find(|&nodes| latency(nodes) > switched * (1.0 + PRACTICAL_MARGIN))
    };
    Ok(Projection {
        nodes: first(mean_hops, 0.0),
        earliest: first(mean_hops, 1.0),
        latest: first(mean_hops, -1.0),
        farthest_pair_nodes: first(most_hops, 0.0),
        obstacle: None,
    })
}

/// From the same probes as the ring's fit, so that like meets like.
fn latency(run: &Run, side: &Contender) -> Option<f64> {
    let passed = run
        .evidence
        .paths
        .iter()
        .filter(|path| Some(path.transport) == side.transport && path.outcome.passed());
    median(passed.filter_map(|path| Some(path.latency_us.as_ref()?.p50)))
}
