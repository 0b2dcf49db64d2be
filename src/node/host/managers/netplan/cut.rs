//! Finds the bytes that some keys of a YAML file take up, so that they can be commented out.

use std::ops::Range;

use super::tree::parse;
use crate::fabric::yaml::{Kind, Value};
use crate::node::host::managers::marks;

/// The bytes of these keys and their values, provided that without them the file reads as before but for those.
pub fn parts(text: &[u8], root: &Value, keys: &[&Value]) -> Option<Vec<Range<usize>>> {
    let mut starts = Vec::new();
    for key in keys {
        starts.push(offset(text, key)?);
    }
    let expected = shape(root, keys);
    for end in [block_end, flow_end] {
        let parts: Vec<Range<usize>> = starts.iter().map(|at| *at..end(text, *at)).collect();
        if let Some(edited) = parse(&marks::comment_out(text, &parts))
            && shape(&edited, &[]) == expected
        {
            return Some(parts);
        }
    }
    None
}

fn offset(text: &[u8], value: &Value) -> Option<usize> {
    let (start, line) = marks::lines(text).nth(value.at.position.line - 1)?;
    let mut characters = str::from_utf8(line)
        .ok()?
        .char_indices()
        .filter(|(_, c)| *c != '\u{feff}');
    Some(start + characters.nth(value.at.position.column - 1)?.0)
}

/// An entry of a block goes on while the lines are indented further. A list's dashes may stand under its key.
fn block_end(text: &[u8], key: usize) -> usize {
    let mut lines = marks::lines(text).skip_while(|(start, line)| start + line.len() <= key);
    let own = lines.next().map_or(0, |(_, line)| indent(line));
    for (start, line) in lines {
        let is_inside =
            indent(line) > own || (indent(line) == own && line[own..].starts_with(b"- "));
        if !marks::is_idle(line) && !is_inside {
            return start;
        }
    }
    text.len()
}

fn indent(line: &[u8]) -> usize {
    line.iter().take_while(|byte| **byte == b' ').count()
}

/// An entry between braces ends with its comma, or before the brace.
fn flow_end(text: &[u8], key: usize) -> usize {
    let mut depth = 0;
    for (at, byte) in text.iter().enumerate().skip(key) {
        match byte {
            b',' if depth == 0 => return at + 1,
            b'}' | b']' if depth == 0 => return at,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    text.len()
}

/// What a tree says without these keys, whatever its layout.
fn shape(value: &Value, without: &[&Value]) -> String {
    match &value.kind {
        Kind::Empty => String::new(),
        Kind::Text(text) => format!("{text:?}"),
        Kind::List(items) => {
            let shapes: Vec<String> = items.iter().map(|item| shape(item, without)).collect();
            format!("{shapes:?}")
        }
        Kind::Map(entries) => {
            let kept = entries
                .iter()
                .filter(|(key, _)| without.iter().all(|cut| cut.at != key.at));
            kept.map(|(key, value)| {
                format!("{{{}:{}}}", shape(key, without), shape(value, without))
            })
            .collect()
        }
    }
}
