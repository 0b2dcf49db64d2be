//! Lays a forecast out as a page.

use super::model::Clock;
use super::{Benched, Forecast, Time};
use crate::output::chart::{Bar, Bars};
use crate::output::page::{Block, Page, Section};
use crate::output::style::Tone;
use crate::output::table::{Cell, Table};
use crate::record::platform;
use crate::record::run::Verdict;
use crate::record::stats::interval::{Estimate, Interval};
use crate::report;
use crate::text::{capitalised, quoted};
use crate::units::{Quantity, count, figure, micros, percent, size};

/// A range that stays within this factor of the present time has no more than the errors that any has.
const CLEAR: f64 = 1.15;

pub fn page(benched: &Benched, forecast: &Forecast) -> Page {
    let sections = vec![
        Section::new("The switches", switches(forecast)),
        Section::new("What this rests on", basis(benched)),
    ];
    Page {
        title: format!(
            "Forecast from {}",
            report::title(&benched.run.evidence.topology)
        ),
        opening: Some(bars(benched, forecast)),
        sections: sections.into_iter().filter(Section::has_text).collect(),
        conclusion: conclusion(benched, forecast),
    }
}

fn here(benched: &Benched) -> String {
    let layout = benched.run.evidence.topology.layout;
    format!("the {layout} over {}", benched.setup.routing.transport)
}

fn seconds(seconds: f64) -> String {
    micros(1e6 * seconds)
}

fn in_micros(seconds: Interval) -> Interval {
    Interval {
        low: 1e6 * seconds.low,
        high: 1e6 * seconds.high,
    }
}

fn network_share(forecast: &Forecast) -> String {
    match forecast.network_share {
        Some(share) => format!(
            "it can touch at most {} of the job's time. The busiest rank spends the rest at its own work.",
            percent(share)
        ),
        None => "its share of the job's time is not known, as the ranks' time in MPI was not seen."
            .into(),
    }
}

fn conclusion(benched: &Benched, forecast: &Forecast) -> Vec<(Cell, String)> {
    let mut lines = Vec::new();
    let now = format!(
        "it takes {} on {}",
        seconds(forecast.job.measured_s),
        here(benched)
    );
    let first = forecast.switches.iter().position(|it| it.unknown.is_none());
    lines.push((
        "Your job:",
        match first.map(|at| &forecast.switches[at]) {
            Some(first) => format!(
                "{now}. On {}, it {}.{}",
                first.name,
                would_take(&first.time),
                for_nothing(benched, forecast)
            ),
            None => format!(
                "{now}. Its time on a switch cannot be known, since {}.",
                forecast.unknown.unwrap_or_default()
            ),
        },
    ));
    for (at, outlook) in forecast.switches.iter().enumerate() {
        if first.is_none_or(|first| first == at) {
            continue;
        }
        let time = match outlook.unknown {
            Some(why) => format!("its time cannot be known, since {why}"),
            None => format!("it {}", would_take(&outlook.time)),
        };
        lines.push(("Or:", format!("on {}, {time}.", outlook.name)));
    }
    if benched.setup.nodes.len() > 1 {
        lines.push(("Network:", network_share(forecast)));
    }
    match &forecast.order {
        Some(order) => lines.push(("Order:", format!(
            "with --order {} it {}. To confirm that, bench it in that order too, and compare the two files.",
            order.nodes.iter().map(|node| quoted(node)).collect::<Vec<_>>().join(","),
            would_take(&order.time)
        ))),
        None if forecast.unknown.is_none() => {
            lines.push(("Order:", "no better order of the nodes was found for its messages.".into()));
        }
        None => {}
    }
    if benched.run.verdict != Verdict::Pass {
        let text = "the bench did not pass, so its figures may be those of a fault.";
        lines.push(("Caution:", text.into()));
    }
    let lines = lines.into_iter();
    lines
        .map(|(label, text)| (Cell::new(Tone::Strong, label), text))
        .collect()
}

/// Says so if the nodes can have the switch's gain, or a part of it, with the cables that they have.
fn for_nothing(benched: &Benched, forecast: &Forecast) -> String {
    let now = forecast.job.measured_s;
    let Some(switch) = forecast.job.range().filter(|it| it.low < now) else {
        return String::new();
    };
    let mut text = String::new();
    if let Some(tcp) = over_tcp(benched).filter(|tcp| tcp.mean * CLEAR < now) {
        text += &format!(
            " But it takes {} over TCP, with no switch.",
            seconds(tcp.mean)
        );
    }
    match forecast.order.as_ref().and_then(|order| order.time.range()) {
        Some(order) if order.high < now && order.low <= switch.high => {
            text += " But another order of the nodes may do as well, with no switch.";
        }
        Some(order) if order.high < now => {
            text += " Another order of the nodes gives a part of that, with no switch."
        }
        _ => {}
    }
    text
}

fn over_tcp(benched: &Benched) -> Option<Estimate> {
    benched.clock.read(benched.bench.tcp_job.as_ref()?)
}

/// `would take 22.5 s to 27.0 s: 1.52 to 1.82 times as fast`.
fn would_take(time: &Time) -> String {
    let Some(range) = time.range() else {
        return "is not forecast".into();
    };
    let now = time.measured_s;
    let faster = format!(
        "{} to {} times as fast",
        figure(now / range.high),
        figure(now / range.low)
    );
    let slower = format!(
        "{} to {} times as long",
        figure(range.low / now),
        figure(range.high / now)
    );
    let change = match (range.low * CLEAR < now, range.high > now * CLEAR) {
        _ if range.high < now => faster,
        _ if range.low > now => slower,
        (false, false) => "about the same".into(),
        (true, false) => faster + ", so perhaps no gain",
        (false, true) => slower + ", so perhaps no loss",
        (true, true) => "too wide a range to tell a gain from a loss".into(),
    };
    format!(
        "would take {} to {}: {change}",
        seconds(range.low),
        seconds(range.high)
    )
}

fn measured_bar(name: String, seconds: Estimate) -> Bar {
    let micros = Estimate {
        mean: 1e6 * seconds.mean,
        error: seconds.error.map(|error| 1e6 * error),
        ..seconds
    };
    Bar::measured(name, micros)
}

fn bars(benched: &Benched, forecast: &Forecast) -> Bars {
    let name = format!("{}, as measured", capitalised(&here(benched)));
    let mut bars = vec![measured_bar(name, benched.measured)];
    if let Some(tcp) = over_tcp(benched) {
        bars.push(measured_bar("The same over TCP, as measured".into(), tcp));
    }
    let mut times: Vec<_> = forecast
        .switches
        .iter()
        .map(|it| (capitalised(&it.name), it.time))
        .collect();
    if let Some(order) = &forecast.order {
        times.push((
            format!("No switch, in the order {}", order.nodes.join(", ")),
            order.time,
        ));
    }
    for (name, time) in times {
        if let Some(range) = time.range().map(in_micros) {
            bars.push(Bar {
                name,
                value: (range.low + range.high) / 2.0,
                range: Some(range),
                is_forecast: true,
            });
        }
    }
    Bars {
        title: "The job's time; shorter is better. Lines show what it may be.".into(),
        quantity: Quantity::Micros,
        bars,
    }
}

fn switches(forecast: &Forecast) -> Vec<Block> {
    let mut table = Table::new(1, ["", "latency", "speed", "from", "to"]);
    for outlook in forecast.switches.iter().filter(|it| it.unknown.is_none()) {
        let range = outlook.time.range().map(in_micros);
        table.row([
            Cell::plain(&outlook.name),
            range_cell(Quantity::Micros, outlook.latency_us),
            range_cell(Quantity::Gbps, outlook.gbit_s),
            Cell::measured(Quantity::Micros, range.map(|it| it.low)),
            Cell::measured(Quantity::Micros, range.map(|it| it.high)),
        ]);
    }
    if table.rows.is_empty() {
        return Vec::new();
    }
    let note = "Latency is one way between two nodes. Unless it is given, it is one cable's here and what such a switch adds. \
        Speed is what a node could send, which may be no more than it has here.";
    vec![Block::Table(table), Block::note(note)]
}

fn range_cell(quantity: Quantity, range: Option<Interval>) -> Cell {
    match range {
        Some(it) if quantity.show(it.low) != quantity.show(it.high) => {
            Cell::plain(quantity.show_range(it.low, it.high))
        }
        _ => Cell::measured(quantity, range.map(|it| it.low)),
    }
}

fn basis(benched: &Benched) -> Vec<Block> {
    let Benched {
        run,
        bench,
        job,
        setup,
        ..
    } = benched;
    let mut timings = Vec::new();
    for job in bench.jobs() {
        if let Some((time, transport)) = benched.clock.read(job).zip(job.transport()) {
            timings.push(format!(
                "{} over {transport} in {}",
                seconds(time.mean),
                count(time.count, "round")
            ));
        }
    }
    let mut about_job = vec![
        report::job::description(job),
        format!("It took {}.", timings.join(", and ")),
    ];
    if job.figure().is_some() && benched.clock == Clock::Ranks {
        about_job.push(
            "Its figure is not the time of its main part, so these times are its ranks'.".into(),
        );
    }
    let mut blocks = vec![Block::Item(Cell::new(Tone::Strong, "Job:"), about_job)];
    if let Some(flows) = &job.traffic {
        let messages = flows
            .iter()
            .fold(0_u64, |sum, it| sum.saturating_add(it.messages));
        let bytes = flows
            .iter()
            .fold(0_u64, |sum, it| sum.saturating_add(it.bytes));
        let ways =
            crate::job::routing::detour(&setup.routing).unwrap_or("by the shortest ways".into());
        let text = format!(
            "its ranks sent {} with {} between nodes, {ways}. Each is priced by the bench's figures for its size and path.",
            count(messages as usize, "message"),
            size(bytes)
        );
        blocks.push(Block::item(Tone::Strong, "Messages:", text));
    }
    let method = "the ranks' own work stays as it is, and their waiting changes as the price of their messages does. \
        The range includes the noise between runs, which more rounds narrow. The switch is taken to lose no packet and to be shared with nothing. This has been checked on emulated \
        machines, and on no real card.";
    blocks.push(Block::item(Tone::Strong, "Method:", method));
    if platform::is_soft(run) {
        let text = "these figures are Soft-RoCE's, and say nothing of a card.";
        blocks.push(Block::item(Tone::Warning, "Cards:", text));
    }
    blocks
}
