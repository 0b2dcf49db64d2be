//! Lays a table out in columns.

use super::text::{ROOM, painted, width};
use crate::output::style::Tone;
use crate::output::table::{Cell, Table};

const GAP: &str = "  ";

#[derive(Clone, Copy)]
struct Column {
    index: usize,
    width: usize,
    is_numeric: bool,
}

/// A table that is too wide continues below itself, with its key columns repeated.
pub fn lines(table: &Table) -> Vec<String> {
    let header: Vec<Cell> = table
        .header
        .iter()
        .map(|name| Cell::new(Tone::Faint, name))
        .collect();
    let mut lines = Vec::new();
    for band in bands(table) {
        lines.push(line(&band, &header));
        for row in &table.rows {
            lines.push(line(&band, row));
        }
    }
    lines
}

/// The columns that stand side by side, for each part of the table.
fn bands(table: &Table) -> Vec<Vec<Column>> {
    let columns = columns(table);
    let (keys, others) = columns.split_at(table.keys);
    let mut bands = Vec::new();
    let mut band = keys.to_vec();
    for &column in others {
        if band.len() > keys.len() && width_with_gaps(&band) + column.width > ROOM {
            bands.push(band);
            band = keys.to_vec();
        }
        band.push(column);
    }
    bands.push(band);
    bands
}

fn line(band: &[Column], row: &[Cell]) -> String {
    let mut cells = Vec::new();
    for column in band {
        let cell = &row[column.index];
        let padding = " ".repeat(column.width - width(&cell.text));
        if column.is_numeric {
            cells.push(padding + &painted(cell));
        } else {
            cells.push(painted(cell) + &padding);
        }
    }
    cells.join(GAP)
}

pub fn fits(table: &Table) -> bool {
    width_with_gaps(&columns(table)) <= ROOM + GAP.len()
}

/// The room that these columns take, with a gap after each.
fn width_with_gaps(columns: &[Column]) -> usize {
    columns.iter().map(|column| column.width + GAP.len()).sum()
}

fn columns(table: &Table) -> Vec<Column> {
    let mut columns = Vec::new();
    for (index, name) in table.header.iter().enumerate() {
        let cells = table.rows.iter().map(|row| width(&row[index].text));
        columns.push(Column {
            index,
            width: cells.fold(width(name), usize::max),
            is_numeric: table.is_numeric(index),
        });
    }
    columns
}
