//! The table that every format shares.

use super::style::Tone;
use crate::units;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cell {
    /// The text, unescaped; each format makes it safe in its own way.
    pub text: String,
    pub tone: Tone,
    /// The figure behind the text, unrounded, with its unit.
    pub value: Option<(f64, &'static str)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub header: Vec<String>,
    /// Each row is as long as the header.
    pub rows: Vec<Vec<Cell>>,
    /// How many columns, from the left, say what a row is about.
    pub keys: usize,
    /// The last column holds words. The others, after the keys, hold figures.
    pub remarks: bool,
    /// It is detail, which a web page hides at first if it is long.
    pub may_be_folded: bool,
}

impl Cell {
    pub fn new(tone: Tone, text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            tone,
            value: None,
        }
    }

    pub fn plain(text: impl Into<String>) -> Self {
        Self::new(Tone::Plain, text)
    }

    /// Stands where nothing was measured.
    pub fn absent() -> Self {
        Self::new(Tone::Faint, "-")
    }

    pub fn figure(text: String, value: f64, unit: &'static str) -> Self {
        Self {
            value: Some((value, unit)),
            ..Self::plain(text)
        }
    }

    pub fn of(quantity: units::Quantity, value: f64) -> Self {
        Self::figure(quantity.show(value), value, quantity.unit())
    }

    /// A figure, or the mark that it was not measured.
    pub fn measured(quantity: units::Quantity, value: Option<f64>) -> Self {
        match value {
            Some(value) => Self::of(quantity, value),
            None => Self::absent(),
        }
    }

    pub fn count(number: usize) -> Self {
        Self::figure(number.to_string(), number as f64, "")
    }

    pub fn share(share: f64) -> Self {
        Self::figure(units::percent(share), 100.0 * share, "%")
    }

    pub fn micros(us: f64) -> Self {
        Self::figure(units::micros(us), us, "us")
    }

    pub fn toned(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }
}

impl Table {
    pub fn new(keys: usize, header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            header: header.into_iter().map(Into::into).collect(),
            rows: Vec::new(),
            keys,
            remarks: false,
            may_be_folded: false,
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(cells.into_iter().collect());
    }

    /// Whether the column holds figures, which line up on the right.
    pub fn is_numeric(&self, column: usize) -> bool {
        let figures = self.keys..self.header.len() - usize::from(self.remarks);
        figures.contains(&column) || self.rows.iter().any(|row| row[column].value.is_some())
    }
}
