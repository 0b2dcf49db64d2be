//! Latency by hop count, and the line fitted to it.

use super::rows::{grouped, rail_suffix, shown_hops};
use crate::fabric::Layout;
use crate::output::chart::{Axis, Chart, Curve, Stroke};
use crate::output::page::{Block, Section};
use crate::output::style::Tone;
use crate::output::table::{Cell, Table};
use crate::record::chain;
use crate::record::run::{Fit, Run};
use crate::units::{Quantity, micros};

pub fn section(run: &Run, chain: &[Fit]) -> Section {
    let title = "Latency by hop count";
    if !run.hops_verified {
        let text = "No fit: the cabling is not verified, so the hop counts may be wrong.";
        return Section::new(title, vec![Block::Text(Tone::Warning, text.into())]);
    }
    if run.evidence.is_untimed() {
        return Section::new(title, vec![Block::note("No fit: no path was timed.")]);
    }
    if chain.is_empty() {
        return Section::new(
            title,
            vec![Block::Text(Tone::Warning, "No fit: no path passed.".into())],
        );
    }
    let mut blocks = Vec::new();
    for (rail, fits) in grouped(chain.iter().map(|fit| (fit.rail, fit))) {
        blocks.push(Block::Table(table(&rail_suffix(run, rail), &fits)));
    }
    for fit in chain {
        let label = format!("{}:", name(run, fit));
        blocks.push(Block::item(Tone::Strong, label, line(run, fit)));
    }
    blocks.push(Block::Charts(
        chain.iter().filter_map(|fit| chart(run, fit)).collect(),
    ));
    Section::new(title, blocks)
}

fn name(run: &Run, fit: &Fit) -> String {
    format!("{}{}", fit.transport, rail_suffix(run, fit.rail))
}

fn table(rail: &str, fits: &[&Fit]) -> Table {
    let mut table = Table::new(1, [format!("{rail} hops").trim_start()]);
    for fit in fits {
        for figure in ["p50", "p99", "paths"] {
            table.header.push(format!("{} {figure}", fit.transport));
        }
    }
    for hops in shown_hops(fits.iter().flat_map(|fit| &fit.by_hops).map(|row| row.hops)) {
        let mut cells = vec![Cell::count(hops)];
        for fit in fits {
            cells.extend(match fit.by_hops.iter().find(|row| row.hops == hops) {
                Some(row) => [
                    Cell::micros(row.p50_us),
                    Cell::micros(row.p99_us),
                    Cell::count(row.paths),
                ],
                None => [Cell::absent(), Cell::absent(), Cell::absent()],
            });
        }
        table.row(cells);
    }
    table
}

fn line(run: &Run, fit: &Fit) -> String {
    let (Some(base), Some(per_hop)) = (fit.base_us, fit.per_hop_us) else {
        return match run.evidence.topology.layout {
            Layout::Switch => {
                "no per-hop latency, since every path through a switch is one hop".into()
            }
            _ => "no per-hop latency, since all paths that passed have the same hop count".into(),
        };
    };
    if !chain::is_straight(fit, &run.evidence.paths) {
        return "a straight line does not describe these hops, so go by the table".into();
    }
    let (Some(base_margin), Some(margin)) = (fit.base_margin_us, fit.per_hop_margin_us) else {
        return format!(
            "{} per hop, on a base of {}; too few paths for a margin",
            micros(per_hop),
            micros(base)
        );
    };
    let doubt = if per_hop.abs() <= margin {
        "; the cost of a hop is lost in the noise"
    } else {
        ""
    };
    format!(
        "{} ± {} per hop, on a base of {} ± {} (95% confidence){doubt}",
        micros(per_hop),
        micros(margin),
        micros(base),
        micros(base_margin)
    )
}

fn chart(run: &Run, fit: &Fit) -> Option<Chart> {
    let base = fit.base_us?;
    let per_hop = fit.per_hop_us?;
    let longest = fit.by_hops.last()?.hops as f64;
    let line = [(0.0, base), (longest, base + per_hop * longest)];
    let own = run
        .evidence
        .paths
        .iter()
        .filter(|path| (path.transport, path.rail) == (fit.transport, fit.rail));
    let passed = own.filter(|path| path.facing && path.outcome.passed());
    let dots = passed.filter_map(|path| Some((path.hops as f64, path.latency_us.as_ref()?.p50)));
    Some(Chart {
        title: format!("{}: median latency by hops", name(run, fit)),
        x: Axis::linear(Quantity::Hops),
        y: Axis::linear(Quantity::Micros),
        curves: vec![
            Curve::new("each path", Stroke::Dots, dots),
            Curve::new("fit", Stroke::Line, line),
        ],
    })
}
