//! A report as one rectangular CSV table: a row for each figure or sentence, ready to filter or pivot.

use super::page::{Block, Mark, Matrix, Page};
use super::table::{Cell, Table};
use crate::text::printable;

const HEADER: [&str; 6] = ["section", "row", "column", "value", "unit", "text"];

/// The row's name, the column's name, and what stands there.
type Datum = (String, String, Cell);

pub fn render(page: &Page) -> String {
    let mut rows = vec![
        HEADER.map(String::from),
        record("Title", sentence("", &page.title)),
    ];
    for section in &page.sections {
        for datum in section.blocks.iter().flat_map(data) {
            rows.push(record(&section.title, datum));
        }
    }
    for (label, text) in &page.conclusion {
        rows.push(record("Conclusion", sentence(&label.text, text)));
    }

    let mut writer = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::NonNumeric)
        .from_writer(Vec::new());
    for row in &rows {
        writer
            .write_record(row)
            .expect("rows of one length go into memory");
    }
    String::from_utf8(writer.into_inner().expect("memory needs no flushing"))
        .expect("only text was written")
}

fn record(section: &str, (row, column, cell): Datum) -> [String; 6] {
    let (value, unit, text) = match cell.value {
        Some((value, unit)) => (value.to_string(), unit, ""),
        None => (String::new(), "", cell.text.as_str()),
    };
    [
        inert(section),
        inert(&row),
        inert(&column),
        value,
        unit.into(),
        inert(text),
    ]
}

/// A spreadsheet runs text that starts like a formula, quoted or not, unless an apostrophe leads it.
fn inert(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text
    }
}

fn sentence(label: &str, text: &str) -> Datum {
    (
        label.trim_end_matches(':').into(),
        String::new(),
        Cell::plain(text),
    )
}

fn data(block: &Block) -> Vec<Datum> {
    match block {
        Block::Text(_, text) => vec![sentence("", text)],
        Block::Item(label, lines) => lines
            .iter()
            .map(|line| sentence(&label.text, line))
            .collect(),
        Block::Table(table) => cells(table),
        Block::Diagram(fabric) => cells(&fabric.table()),
        Block::Matrix(matrix) => pairs(matrix),
        Block::Charts(_) | Block::Bars(_) => Vec::new(),
    }
}

fn pairs(matrix: &Matrix) -> Vec<Datum> {
    let mut data = Vec::new();
    for (from, row) in matrix.nodes.iter().zip(&matrix.entries) {
        for (to, entry) in matrix.nodes.iter().zip(row) {
            if entry.mark == Mark::SameNode {
                continue;
            }
            let cell = match entry.latency_us {
                Some(us) => Cell::micros(us),
                None => Cell::plain(entry.mark.meaning()),
            };
            data.push((from.clone(), to.clone(), cell));
        }
    }
    data
}

fn cells(table: &Table) -> Vec<Datum> {
    let mut data = Vec::new();
    for row in &table.rows {
        let mut keys = Vec::new();
        for (column, (name, cell)) in table.header.iter().zip(row).enumerate() {
            if column < table.keys {
                keys.push(format!("{name} {}", cell.text));
            } else if *cell != Cell::absent() {
                data.push((keys.join(", "), name.clone(), cell.clone()));
            }
        }
    }
    data
}

#[cfg(test)]
mod tests {
    use crate::record::run::Run;
    use crate::report;
    use crate::testing::{hostile, routed};

    fn records(run: &Run) -> Vec<csv::StringRecord> {
        let text = super::render(&report::page(run, Default::default()));
        csv::Reader::from_reader(text.as_bytes())
            .records()
            .map(Result::unwrap)
            .collect()
    }

    #[test]
    fn figures_are_plain_numbers_and_failures_are_words() {
        let records = records(&routed());
        let entry = |to| {
            records
                .iter()
                .find(|row| row[0].starts_with("RDMA pairs") && (&row[1], &row[2]) == ("n1", to))
        };
        assert_eq!(
            entry("n2").unwrap().iter().skip(3).collect::<Vec<_>>(),
            ["1.2", "us", ""]
        );
        assert_eq!(
            entry("n3").unwrap().iter().skip(3).collect::<Vec<_>>(),
            ["", "", "failed, not required"]
        );
    }

    #[test]
    fn no_field_starts_a_formula() {
        let records = records(&hostile());
        assert!(
            records
                .iter()
                .flatten()
                .any(|field| field.starts_with("'=1+1"))
        );
        assert!(
            records
                .iter()
                .flatten()
                .all(|field| !field.starts_with('=') && !field.contains(char::is_control))
        );
    }
}
