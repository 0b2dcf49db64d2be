//! Lays a table out in columns.

use super::text::{ROOM, painted, width};
use crate::output::style::Tone;
use crate::output::table::{Cell, Table};

const GAP: &str = "  ";

/// A table that is too wide continues below itself, with its key columns repeated.
pub fn lines(table: &Table) -> Vec<String> {
    let widths = widths(table);
    let mut bands: Vec<Vec<usize>> = vec![(0..table.keys).collect()];
    for column in table.keys..widths.len() {
        let band = bands.last_mut().expect("there is a first band");
        let used: usize = band.iter().map(|&column| widths[column] + GAP.len()).sum();
        if band.len() > table.keys && used + widths[column] > ROOM {
            bands.push((0..table.keys).chain([column]).collect());
        } else {
            band.push(column);
        }
    }
    let header: Vec<Cell> = table
        .header
        .iter()
        .map(|name| Cell::new(Tone::Faint, name))
        .collect();
    let numeric: Vec<bool> = (0..widths.len())
        .map(|column| table.is_numeric(column))
        .collect();
    let line = |band: &[usize], row: &[Cell]| {
        let cells = band.iter().map(|&column| {
            let padding = " ".repeat(widths[column] - width(&row[column].text));
            if numeric[column] {
                padding + &painted(&row[column])
            } else {
                painted(&row[column]) + &padding
            }
        });
        cells.collect::<Vec<_>>().join(GAP)
    };
    let rows = || std::iter::once(&header).chain(&table.rows);
    bands
        .iter()
        .flat_map(|band| rows().map(|row| line(band, row)))
        .collect()
}

pub fn fits(table: &Table) -> bool {
    widths(table)
        .iter()
        .map(|width| width + GAP.len())
        .sum::<usize>()
        <= ROOM + GAP.len()
}

fn widths(table: &Table) -> Vec<usize> {
    let column = |(column, name): (usize, &String)| {
        table
            .rows
            .iter()
            .map(|row| width(&row[column].text))
            .fold(width(name), usize::max)
    };
    table.header.iter().enumerate().map(column).collect()
}
