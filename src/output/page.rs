//! A report as sections of blocks, before it takes any format. All its text is unescaped.

use std::collections::BTreeSet;

use super::chart::{Bars, Chart};
use super::diagram::Diagram;
use super::style::Tone;
use super::table::{Cell, Table};

#[derive(Clone, Debug)]
pub struct Page {
    pub title: String,
    /// A format with pictures opens with the conclusion's first sentence and this.
    pub opening: Option<Bars>,
    pub sections: Vec<Section>,
    /// What it all comes to, as labelled sentences.
    pub conclusion: Vec<(Cell, String)>,
}

#[derive(Clone, Debug)]
pub struct Section {
    pub title: String,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug)]
pub enum Block {
    Text(Tone, String),
    /// A label, and paragraphs that hang from it.
    Item(Cell, Vec<String>),
    Table(Table),
    Diagram(Diagram),
    Matrix(Matrix),
    /// Only formats with pictures show these.
    Charts(Vec<Chart>),
    Bars(Bars),
}

/// One result for each ordered pair of nodes.
#[derive(Clone, Debug)]
pub struct Matrix {
    pub nodes: Vec<String>,
    pub entries: Vec<Vec<Entry>>,
    /// On a ring, the paths that go the long way round. Only the HTML report has room for them.
    pub long_way: Option<Box<Matrix>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub mark: Mark,
    /// The median latency, which only a pass has.
    pub latency_us: Option<f64>,
}

/// From the least to the most worth knowing, so that the greatest speaks for several paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    SameNode,
    NotProbed,
    Pass,
    NotChecked,
    FailNotRequired,
    Fail,
}

impl Section {
    pub fn new(title: impl Into<String>, blocks: Vec<Block>) -> Self {
        Self {
            title: title.into(),
            blocks,
        }
    }

    /// Whether a format without pictures has anything to show of it.
    pub fn has_text(&self) -> bool {
        self.blocks
            .iter()
            .any(|block| !matches!(block, Block::Charts(_) | Block::Bars(_)))
    }
}

impl Block {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(Tone::Plain, text.into())
    }

    pub fn note(text: impl Into<String>) -> Self {
        Self::Text(Tone::Faint, text.into())
    }

    pub fn item(tone: Tone, label: impl Into<String>, text: impl Into<String>) -> Self {
        Self::Item(Cell::new(tone, label), vec![text.into()])
    }
}

impl Mark {
    pub fn cell(self) -> Cell {
        match self {
            Self::SameNode => Cell::default(),
            Self::NotProbed => Cell::absent(),
            Self::Pass => Cell::new(Tone::Good, "pass"),
            Self::NotChecked => Cell::new(Tone::Warning, "?"),
            Self::FailNotRequired => Cell::new(Tone::Warning, "(fail)"),
            Self::Fail => Cell::new(Tone::Bad, "FAIL"),
        }
    }

    /// The mark in a matrix with no room for words.
    pub fn letter(self) -> &'static str {
        match self {
            Self::SameNode => "\\",
            Self::NotProbed => ".",
            Self::Pass => "+",
            Self::NotChecked => "?",
            Self::FailNotRequired => "f",
            Self::Fail => "X",
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::SameNode => "same node",
            Self::NotProbed => "not probed",
            Self::Pass => "passed",
            Self::NotChecked => "not checked",
            Self::FailNotRequired => "failed, not required",
            Self::Fail => "failed",
        }
    }
}

impl Entry {
    pub fn cell(&self) -> Cell {
        match self.latency_us {
            Some(us) => Cell::micros(us).toned(Tone::Good),
            None => self.mark.cell(),
        }
    }
}

impl Matrix {
    pub fn table(&self) -> Table {
        let mut table = Table::new(1, ["from \\ to"]);
        table.header.extend_from_slice(&self.nodes);
        for (node, entries) in self.nodes.iter().zip(&self.entries) {
            let mut row = vec![Cell::plain(node)];
            row.extend(entries.iter().map(Entry::cell));
            table.row(row);
        }
        table
    }

    /// Explains those marks from `least` up that occur, each shown by `symbol_of`.
    pub fn legend(&self, least: Mark, symbol_of: impl Fn(Mark) -> String) -> String {
        let marks: BTreeSet<Mark> = self
            .entries
            .iter()
            .flatten()
            .map(|entry| entry.mark)
            .collect();
        let mut explained = Vec::new();
        for &mark in marks.range(least..) {
            let symbol = symbol_of(mark);
            if !symbol.is_empty() {
                explained.push(format!("{symbol} = {}", mark.meaning()));
            }
        }
        explained.join("; ")
    }

    /// The legend of [`Matrix::table`], where a pass and a failure explain themselves.
    pub fn table_legend(&self) -> String {
        self.legend(Mark::NotProbed, |mark| {
            if matches!(mark, Mark::Pass | Mark::Fail) {
                String::new()
            } else {
                mark.cell().text
            }
        })
    }
}
