//! The slips of typing and pasting that lie behind most YAML syntax errors.

use super::hints::is_odd_space;
use super::tree::Position;

/// The place and the message of a slip that would give a syntax error `at`.
pub fn behind(at: Position, text: &str) -> Option<(Position, String)> {
    let line = text.lines().nth(at.line - 1).unwrap_or_default();
    if is_indented_by_tab(line) {
        let message = "a tab indents this line, which YAML forbids. Indent with spaces.";
        return Some((at, message.into()));
    }
    if line.starts_with("```") {
        let message = "a Markdown code fence is not YAML. Remove the lines with backticks.";
        return Some((at, message.into()));
    }
    // After the next two slips a key is read as text, and the error falls on a later line.
    let above = lines_up_to(at.line, text);
    if let Some((number, _)) = above.iter().find(|(_, line)| line.contains(is_odd_space)) {
        let message = format!(
            "not valid YAML, and line {number} has a non-breaking or wide space. Use a plain one."
        );
        return Some((at, message));
    }
    for &(line, text) in above.iter().rev().take(2) {
        if let Some((key, column)) = badly_joined(text) {
            let message = format!("write `{key}: value`, with a colon and then a space.");
            return Some((Position { line, column }, message));
        }
    }
    None
}

fn is_indented_by_tab(line: &str) -> bool {
    line.chars()
        .take_while(|&c| c.is_whitespace() || c == '-')
        .any(|c| c == '\t')
}

/// The lines that are not blank, with their numbers and without their comments.
fn lines_up_to(last: usize, text: &str) -> Vec<(usize, &str)> {
    let mut lines = Vec::new();
    for (number, line) in (1..=last).zip(text.lines()) {
        let line = line.split('#').next().unwrap_or_default();
        if !line.trim().is_empty() {
            lines.push((number, line));
        }
    }
    lines
}

/// The key of a line like `mtu:9000` or `mtu = 9000`, and the column after it.
fn badly_joined(line: &str) -> Option<(&str, usize)> {
    let from_key = line.trim_start_matches([' ', '-']);
    let after = from_key.trim_start_matches(|c: char| c.is_ascii_lowercase() || c == '_');
    let key = &from_key[..from_key.len() - after.len()];
    let glued = after
        .strip_prefix(':')
        .is_some_and(|value| value.starts_with(|c: char| !c.is_whitespace()));
    // No key is as short as a byte of a MAC address, but for `id`.
    let is_key = (3..=20).contains(&key.len()) || key == "id";
    if is_key && (glued || after.trim_start().starts_with('=')) {
        Some((key, line.len() - after.len() + 1))
    } else {
        None
    }
}
