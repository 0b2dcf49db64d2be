//! A document as a tree of values that keep their spelling, and mistakes that point into it.

/// Which value of a document this is, and where it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Spot {
    /// The value's number in reading order. It tells a map from its first key, and one use of an anchor from another.
    pub number: usize,
    pub position: Position,
}

/// A line and a column, both counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

#[derive(Clone)]
pub struct Value {
    pub at: Spot,
    pub kind: Kind,
}

#[derive(Clone)]
pub enum Kind {
    Empty,
    /// Any scalar, as written: `007` is not 7, and `no` is not false.
    Text(String),
    List(Vec<Value>),
    Map(Vec<(Value, Value)>),
}

pub struct Mistake {
    pub at: Spot,
    /// The cause, then the fix.
    pub message: String,
}

pub type Checked<T> = Result<T, Mistake>;

/// A scalar's meaning, or the message of a mistake that has no place yet.
pub type Parsed<T> = Result<T, String>;

impl Spot {
    pub fn mistake(self, message: impl Into<String>) -> Mistake {
        Mistake {
            at: self,
            message: message.into(),
        }
    }
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };

    /// Where the character that follows `text` stands.
    pub fn after(text: &str) -> Self {
        Self {
            line: text.split('\n').count(),
            column: text.chars().rev().take_while(|&c| c != '\n').count() + 1,
        }
    }
}

impl Value {
    /// Reads a single value with `parser`.
    pub fn parse<T>(&self, parser: impl FnOnce(&str) -> Parsed<T>) -> Checked<T> {
        let parsed = match &self.kind {
            Kind::Text(text) if !text.trim().is_empty() => parser(text.trim()),
            Kind::Text(_) | Kind::Empty => Err("has no value. Give it one, or remove it.".into()),
            Kind::List(_) => Err("is a list. Write a single value.".into()),
            Kind::Map(_) => {
                Err("holds keys. Write a single value, and check the indentation.".into())
            }
        };
        parsed.map_err(|message| self.at.mistake(message))
    }

    /// A list's items, or else this value alone.
    pub fn items(&self) -> &[Value] {
        match &self.kind {
            Kind::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// The way down to `spot`, such as `.nodes[2].west`. For a key, it is the way to its map.
    pub fn path_to(&self, spot: Spot) -> Option<String> {
        if self.at == spot {
            return Some(String::new());
        }
        match &self.kind {
            Kind::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    if let Some(rest) = item.path_to(spot) {
                        return Some(format!("[{index}]{rest}"));
                    }
                }
            }
            Kind::Map(entries) => {
                for (key, value) in entries {
                    if key.at == spot {
                        return Some(String::new());
                    }
                    if let Kind::Text(key) = &key.kind
                        && let Some(rest) = value.path_to(spot)
                    {
                        return Some(format!(".{}{rest}", key.escape_debug()));
                    }
                }
            }
            Kind::Empty | Kind::Text(_) => {}
        }
        None
    }
}

/// The file's text for a message: short, and with invisible characters spelled out.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
