//! Turns YAML into a [`Value`] tree, within limits. No other file knows the YAML library.
//!
//! The parser is a port of libyaml. A strict YAML 1.2 parser would refuse files that people write
//! and that hopring has always read, such as one whose `[a,` goes on unindented on the next line.

use std::collections::HashMap;
use std::rc::Rc;

use libyaml_safer::{Event, EventData, Mark, Parser, ScalarStyle};

use super::slips;
pub use super::tree::{Kind, Value};
use super::tree::{Position, Spot};

const MAX_DEPTH: usize = 16;
const MAX_DIGITS: usize = 1000;
/// These two count what aliases expand to.
const MAX_VALUES: usize = 50_000;
const MAX_TEXT_BYTES: usize = 1024 * 1024;

type Refusal = (Position, String);

pub fn read(text: &str) -> Result<Value, Refusal> {
    screen(text)?;
    let input = padded(text);
    let mut reader = Reader {
        text,
        parser: Parser::new(),
        anchors: HashMap::new(),
        values: 0,
        text_bytes: 0,
    };
    reader.parser.set_input(input.as_bytes());
    let Some(first) = reader.next_document()? else {
        return Ok(Value {
            at: reader.count(Position::START, 1, 0)?,
            kind: Kind::Empty,
        });
    };
    let root = reader.value(first, 1)?;
    let _end_of_document = reader.next()?;
    // A closing `---` starts an empty document, which hides nothing.
    while let Some(event) = reader
        .next_document()
        .map_err(|(at, _)| second_document(at))?
    {
        if !is_null(&event.data) {
            return Err(second_document(position(event.start_mark)));
        }
    }
    Ok(root)
}

fn second_document(at: Position) -> Refusal {
    let message = "a second YAML document starts here. Keep one topology in a file.";
    (at, message.into())
}

/// Refuses a control character, to which the parser gives no position, and an endless number.
fn screen(text: &str) -> Result<(), Refusal> {
    let mut digits = 0;
    for (offset, c) in text.char_indices() {
        digits = if c.is_ascii_hexdigit() { digits + 1 } else { 0 };
        let message = if digits > MAX_DIGITS {
            format!("a number is past the limit of {MAX_DIGITS} digits. Shorten it.")
        } else if c.is_control() && !matches!(c, '\t' | '\r' | '\n') {
            format!(
                "the control character {c:?} is not allowed. Remove it, and save the file as UTF-8."
            )
        } else {
            continue;
        };
        return Err((Position::after(&text[..offset]), message));
    }
    Ok(())
}

/// libyaml-safer 0.3 panics at a block scalar with no final line break, and at a tag that touches a comma.
/// So it gets the line break, and a tab before each such comma. A scalar that takes in the tab loses it again.
fn padded(text: &str) -> String {
    let mut padded = String::with_capacity(text.len() + 1);
    let mut may_end_tag = false;
    for c in text.chars() {
        if may_end_tag && c == ',' {
            padded.push('\t');
        }
        padded.push(c);
        may_end_tag = matches!(c, '!' | '>')
            || (may_end_tag && !c.is_whitespace() && !matches!(c, ',' | '<'));
    }
    if !text.ends_with('\n') {
        padded.push('\n');
    }
    padded
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<&'a [u8]>,
    /// An anchor has no value until the end of what it names.
    anchors: HashMap<String, Option<Rc<Value>>>,
    values: usize,
    text_bytes: usize,
}

impl Reader<'_> {
    fn next(&mut self) -> Result<Event, Refusal> {
        self.parser
            .parse()
            .map_err(|error| syntax(&error, self.text))
    }

    /// The first event inside the next document, if there is one.
    fn next_document(&mut self) -> Result<Option<Event>, Refusal> {
        loop {
            match self.next()?.data {
                EventData::DocumentStart { .. } => return self.next().map(Some),
                EventData::StreamEnd => return Ok(None),
                _ => {}
            }
        }
    }

    /// Reads the value that `event` begins.
    fn value(&mut self, event: Event, depth: usize) -> Result<Value, Refusal> {
        let start = position(event.start_mark);
        let (anchor, tag) = match &event.data {
            EventData::Scalar { anchor, tag, .. }
            | EventData::SequenceStart { anchor, tag, .. }
            | EventData::MappingStart { anchor, tag, .. } => (anchor.clone(), tag),
            EventData::Alias { anchor } => return self.alias(anchor, event.start_mark, depth),
            _ => unreachable!("the parser begins every value with one of these events"),
        };
        // The tags of YAML's own types, such as `!!str`, arrive as URIs.
        if tag.as_ref().is_some_and(|tag| tag.starts_with('!')) {
            let message =
                "`!` starts a YAML tag, and a topology has none. Remove it, or quote the value.";
            return Err((start, message.into()));
        }
        if let Some(name) = &anchor {
            if self.anchors.contains_key(name) {
                let message =
                    format!("the anchor &{name:.39} is defined twice. Give each its own name.");
                return Err((start, message));
            }
            self.anchors.insert(name.clone(), None);
        }
        let text_bytes = match &event.data {
            EventData::Scalar { value, .. } => value.len(),
            _ => 0,
        };
        let at = self.count(start, depth, text_bytes)?;
        let kind = match event.data {
            ref scalar if is_null(scalar) => Kind::Empty,
            EventData::Scalar { value, .. } => Kind::Text(value.replace("\t,", ",")),
            EventData::SequenceStart { .. } => Kind::List(self.members(depth + 1)?),
            _ => Kind::Map(self.entries(depth + 1)?),
        };
        let value = Value { at, kind };
        if let Some(name) = anchor {
            self.anchors.insert(name, Some(Rc::new(value.clone())));
        }
        Ok(value)
    }

    fn alias(&mut self, anchor: &str, mark: Mark, depth: usize) -> Result<Value, Refusal> {
        match self.anchors.get(anchor).cloned() {
            Some(Some(named)) => self.copy(&named, depth),
            Some(None) => Err((position(mark), too_deep())),
            None => {
                let problem = format!("unknown anchor{}", at_line(mark));
                Err(not_yaml(position(mark), &problem, self.text))
            }
        }
    }

    /// A map's keys, each with its value.
    fn entries(&mut self, depth: usize) -> Result<Vec<(Value, Value)>, Refusal> {
        let mut members = self.members(depth)?.into_iter();
        let mut entries = Vec::new();
        while let Some(key) = members.next()
            && let Some(value) = members.next()
        {
            entries.push((key, value));
        }
        Ok(entries)
    }

    /// A list's items, or a map's keys and values by turns.
    fn members(&mut self, depth: usize) -> Result<Vec<Value>, Refusal> {
        let mut members = Vec::new();
        loop {
            let event = self.next()?;
            if matches!(event.data, EventData::SequenceEnd | EventData::MappingEnd) {
                return Ok(members);
            }
            members.push(self.value(event, depth)?);
        }
    }

    /// Expands an alias. The copy keeps the positions at which it was written.
    fn copy(&mut self, named: &Value, depth: usize) -> Result<Value, Refusal> {
        let text_bytes = match &named.kind {
            Kind::Text(text) => text.len(),
            _ => 0,
        };
        let at = self.count(named.at.position, depth, text_bytes)?;
        let kind = match &named.kind {
            Kind::List(items) => {
                let mut copies = Vec::new();
                for item in items {
                    copies.push(self.copy(item, depth + 1)?);
                }
                Kind::List(copies)
            }
            Kind::Map(entries) => {
                let mut copies = Vec::new();
                for (key, value) in entries {
                    let key = self.copy(key, depth + 1)?;
                    let value = self.copy(value, depth + 1)?;
                    copies.push((key, value));
                }
                Kind::Map(copies)
            }
            scalar => scalar.clone(),
        };
        Ok(Value { at, kind })
    }

    /// Numbers a value, and holds it to the limits.
    fn count(
        &mut self,
        position: Position,
        depth: usize,
        text_bytes: usize,
    ) -> Result<Spot, Refusal> {
        self.values += 1;
        self.text_bytes += text_bytes;
        if depth > MAX_DEPTH {
            return Err((position, too_deep()));
        }
        if self.values > MAX_VALUES || self.text_bytes > MAX_TEXT_BYTES {
            let limit = format!("{MAX_VALUES} values or {} MiB", MAX_TEXT_BYTES >> 20);
            return Err((
                position,
                format!("with aliases expanded, this is past the limit of {limit}. Repeat less."),
            ));
        }
        Ok(Spot {
            number: self.values,
            position,
        })
    }
}

fn is_null(event: &EventData) -> bool {
    let EventData::Scalar {
        value, tag, style, ..
    } = event
    else {
        return false;
    };
    let may_be_null = match tag {
        Some(tag) => tag == libyaml_safer::NULL_TAG,
        None => *style == ScalarStyle::Plain,
    };
    may_be_null && ["", "~", "null", "Null", "NULL"].contains(&value.as_str())
}

fn too_deep() -> String {
    format!(
        "nested deeper than the limit of {MAX_DEPTH} levels. Check the brackets, indentation and aliases."
    )
}

fn position(mark: Mark) -> Position {
    Position {
        line: mark.line as usize + 1,
        column: mark.column as usize + 1,
    }
}

fn at_line(mark: Mark) -> String {
    if mark.index == 0 {
        String::new()
    } else {
        format!(" at {mark}")
    }
}

fn syntax(error: &libyaml_safer::Error, text: &str) -> Refusal {
    let mark = error.problem_mark().unwrap_or_default();
    let mut problem = format!("{}{}", error.problem(), at_line(mark));
    if let Some(context) = error.context() {
        problem += &format!(", {context}");
        if let Some(began) = error.context_mark()
            && began != mark
        {
            problem += &at_line(began);
        }
    }
    not_yaml(position(mark), &problem, text)
}

fn not_yaml(at: Position, problem: &str, text: &str) -> Refusal {
    if let Some(slip) = slips::behind(at, text) {
        return slip;
    }
    let fix = "Check the indentation, brackets and quotes here and just above.";
    (at, format!("not valid YAML: {problem}. {fix}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(value: &Value) -> String {
        match &value.kind {
            Kind::Empty => "~".into(),
            Kind::Text(text) => format!("<{text}>"),
            Kind::List(items) => items.iter().map(shape).collect(),
            Kind::Map(entries) => entries
                .iter()
                .map(|(key, value)| format!("{{{}{}}}", shape(key), shape(value)))
                .collect(),
        }
    }

    #[test]
    fn in_a_flow_list_only_a_colon_with_a_space_makes_a_pair_and_scalars_stay_as_written() {
        for (text, expected) in [
            (
                "[n1:eth0, n2:b8:ce:f6:00:00:02, n3:0000:3b:00.1]",
                "<n1:eth0><n2:b8:ce:f6:00:00:02><n3:0000:3b:00.1>",
            ),
            ("[n1: eth0, n2: eth1]", "{<n1><eth0>}{<n2><eth1>}"),
            (
                "['fast!, cheap', a!, null, 'null']",
                "<fast!, cheap><a!>~<null>",
            ),
        ] {
            assert_eq!(shape(&read(text).unwrap()), expected);
        }
    }
}
