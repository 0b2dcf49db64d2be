//! Reads iperf3 clients that shared a terminal. Those that ran at once between the same two addresses are summed.

use std::collections::BTreeSet;
use std::ops::Range;

use super::text;
use crate::compare::import::line::Line;
use crate::compare::import::refusal::Refusal;
use crate::compare::import::trial::Trial;

/// Each title takes a pass over the lines.
const MOST_CLIENTS: usize = 64;

pub fn read(lines: &[Line]) -> Result<Vec<Trial>, Refusal> {
    let mut trials = Vec::new();
    let mut rest = lines;
    while let Some(overlap) = first_overlap(rest) {
        trials.extend(text::read(&rest[..overlap.start])?);
        // The last command says what size they all used.
        let before = rest[..overlap.start].iter();
        let command = before
            .rev()
            .find(|line| line.command(text::is_program).is_some());
        trials.extend(summed(apart(command, &rest[overlap.clone()])?));
        rest = &rest[overlap.end..];
    }
    trials.extend(text::read(rest)?);
    Ok(trials)
}

/// The lines of several clients that all started before any gave its totals.
fn first_overlap(lines: &[Line]) -> Option<Range<usize>> {
    let mut start = 0;
    let mut clients = 0;
    let mut has_totals = false;
    for (at, line) in lines.iter().enumerate() {
        let is_start = text::server_of(line).is_some();
        if has_totals && (is_start || line.command(text::is_program).is_some()) {
            if clients > 1 {
                return Some(start..at);
            }
            clients = 0;
            has_totals = false;
        }
        if is_start {
            if clients == 0 {
                start = at;
            }
            clients += 1;
        }
        has_totals |= clients > 0 && text::is_summary(line);
    }
    if clients > 1 && has_totals {
        return Some(start..lines.len());
    }
    None
}

/// Each client's trial. Only a title tells whose a line is.
fn apart<'a>(command: Option<&'a Line>, lines: &'a [Line]) -> Result<Vec<Trial>, Refusal> {
    let starts = lines.iter().filter(|line| text::server_of(line).is_some());
    let titles: Vec<&str> = starts.clone().filter_map(text::title_of).collect();
    let is_titled = titles.iter().collect::<BTreeSet<_>>().len() == starts.clone().count();
    let mut trials = Vec::new();
    if is_titled && titles.len() <= MOST_CLIENTS {
        for title in titles {
            let mark = format!("{title}:");
            let own = lines.iter().filter(|line| line.text.starts_with(&mark));
            trials.extend(text::read(command.into_iter().chain(own))?);
        }
        return Ok(trials);
    }
    let servers: BTreeSet<&str> = starts.filter_map(text::server_of).collect();
    for (index, mut trial) in text::read(command.into_iter().chain(lines))?
        .into_iter()
        .enumerate()
    {
        trial.setup = Default::default();
        if servers.len() > 1 {
            trial
                .setup
                .set("addresses", format!("of client {}", index + 1));
        }
        trials.push(trial);
    }
    Ok(trials)
}

fn summed(trials: Vec<Trial>) -> Vec<Trial> {
    let mut sums: Vec<(Trial, usize)> = Vec::new();
    for mut trial in trials {
        trial.setup.forget("title");
        match sums
            .iter_mut()
            .take(MOST_CLIENTS)
            .find(|(sum, _)| is_alike(sum, &trial))
        {
            Some((sum, clients)) => {
                sum.readings[0].1 += trial.readings[0].1;
                sum.caveats.extend(trial.caveats);
                *clients += 1;
                sum.setup
                    .set("clients", format!("{clients} at once, summed"));
            }
            None => sums.push((trial, 1)),
        }
    }
    sums.into_iter().map(|(sum, _)| sum).collect()
}

fn is_alike(a: &Trial, b: &Trial) -> bool {
    let ([(of_a, _)], [(of_b, _)]) = (&a.readings[..], &b.readings[..]) else {
        return false;
    };
    of_a == of_b
        && !a.setup.differs_in(&b.setup, "addresses")
        && !a.setup.differs_in(&b.setup, "direction")
}
