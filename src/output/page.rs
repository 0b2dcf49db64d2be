//! A report as sections of blocks, before it takes any format. All its text is unescaped.

use super::chart::Chart;
use super::diagram::Diagram;
use super::style::Tone;
use super::table::{Cell, Table};

#[derive(Clone, Debug)]
pub struct Page {
    pub title: String,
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
    /// Only for a pass.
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
            .any(|block| !matches!(block, Block::Charts(_)))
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

    /// For a matrix with no room for words.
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
        self.latency_us
            .map_or_else(|| self.mark.cell(), |us| Cell::micros(us).toned(Tone::Good))
    }
}

impl Matrix {
    pub fn table(&self) -> Table {
        let mut table = Table::new(
            1,
            std::iter::once("from \\ to").chain(self.nodes.iter().map(String::as_str)),
        );
        for (node, entries) in self.nodes.iter().zip(&self.entries) {
            table.row(std::iter::once(Cell::plain(node)).chain(entries.iter().map(Entry::cell)));
        }
        table
    }

    /// Explains those marks from `least` up that occur, each shown by `symbol`.
    pub fn legend(&self, least: Mark, symbol: impl Fn(Mark) -> String) -> String {
        let marks: std::collections::BTreeSet<Mark> = self
            .entries
            .iter()
            .flatten()
            .map(|entry| entry.mark)
            .collect();
        let explained = marks
            .range(least..)
            .map(|&mark| (symbol(mark), mark.meaning()));
        let shown = explained.filter(|(symbol, _)| !symbol.is_empty());
        shown
            .map(|(symbol, meaning)| format!("{symbol} = {meaning}"))
            .collect::<Vec<_>>()
            .join("; ")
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
