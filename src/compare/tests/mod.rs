//! Comparisons of made-up runs whose truth is known.

mod coverage;
mod imports;
mod verdicts;

use super::contest::Contest;
use super::{Comparison, Contender, compare};
use crate::record::run::Run;
use crate::testing::{BASE_US, PER_HOP_US, benched, run};

/// Four nodes whose best paths average 4/3 hops.
fn ring() -> Run {
    benched(run(4, "transit: tc"), |hops| {
        BASE_US + PER_HOP_US * hops as f64
    })
}

fn switch(us: f64) -> Run {
    let mut run = benched(run(4, "layout: switch"), |_| us);
    let rdma = run
        .evidence
        .paths
        .iter_mut()
        .filter_map(|path| path.latency_us.as_mut())
        .filter(|latency| latency.verb == "send");
    rdma.for_each(|latency| latency.p50 = us);
    run
}

fn comparison(a: Run, b: Run) -> Comparison {
    compare(vec![
        Contender::of_run("a", a, false).unwrap(),
        Contender::of_run("b", b, false).unwrap(),
    ])
    .unwrap()
}

fn contest(a: Run, b: Run) -> Contest {
    comparison(a, b).contests.remove(0)
}
