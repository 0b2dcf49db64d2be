//! Draws a pair matrix in as much detail as fits: names, then numbered columns, then one letter a pair.

use super::table;
use super::text::{ROOM, paragraph, short, width};
use crate::output::page::{Entry, Mark, Matrix};
use crate::output::style::Tone;

/// Columns of letters side by side, which leaves room for the longest row label.
const BAND: usize = 64;

pub fn lines(matrix: &Matrix) -> Vec<String> {
    let mut table = matrix.table();
    if !table::fits(&table) {
        for (index, node) in matrix.nodes.iter().enumerate() {
            table.header[index + 1] = (index + 1).to_string();
            table.rows[index][0].text = label(matrix, index, node);
        }
    }
    let (mut lines, legend) = if table::fits(&table) {
        (table::lines(&table), matrix.table_legend())
    } else {
        (
            letters(matrix),
            matrix.legend(Mark::NotProbed, |mark| mark.letter().into()),
        )
    };
    if !legend.is_empty() {
        lines.extend(paragraph(Tone::Faint, &legend, ROOM));
    }
    lines
}

fn label(matrix: &Matrix, index: usize, node: &str) -> String {
    format!(
        "{:>digits$} {}",
        index + 1,
        short(node),
        digits = matrix.nodes.len().to_string().len()
    )
}

fn letters(matrix: &Matrix) -> Vec<String> {
    let labels: Vec<String> = matrix
        .nodes
        .iter()
        .enumerate()
        .map(|(index, node)| label(matrix, index, node))
        .collect();
    let margin = labels.iter().map(|label| width(label)).max().unwrap_or(0) + 1;
    let mut lines = Vec::new();
    for start in (0..labels.len()).step_by(BAND) {
        let columns = start..labels.len().min(start + BAND);
        let ruler: String = columns
            .clone()
            .step_by(8)
            .map(|column| format!("{:<8}", column + 1))
            .collect();
        lines.push(" ".repeat(margin) + &Tone::Faint.paint(ruler.trim_end()));
        for (label, entries) in labels.iter().zip(&matrix.entries) {
            let gap = " ".repeat(margin - width(label));
            lines.push(
                Tone::Plain.paint(label) + &gap + &painted_letters(&entries[columns.clone()]),
            );
        }
    }
    lines
}

/// A letter for each entry. A stretch of equal marks is painted once.
fn painted_letters(entries: &[Entry]) -> String {
    let mut text = String::new();
    for stretch in entries.chunk_by(|a, b| a.mark == b.mark) {
        let mark = stretch[0].mark;
        text += &mark.cell().tone.paint(&mark.letter().repeat(stretch.len()));
    }
    text
}
