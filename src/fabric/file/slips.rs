//! The slips of typing and pasting that lie behind most YAML syntax errors.

use super::hints::is_odd_space;
use super::tree::Position;

/// The place and the message of a slip that would give a syntax error `at`.
pub fn behind(at: Position, text: &str) -> Option<(Position, String)> {
    let line = text.lines().nth(at.line - 1).unwrap_or_default();
    if line
        .chars()
        .take_while(|&c| c.is_whitespace() || c == '-')
        .any(|c| c == '\t')
    {
        return Some((
            at,
            "a tab indents this line, which YAML forbids. Indent with spaces.".into(),
        ));
    }
    if line.starts_with("```") {
        return Some((
            at,
            "a Markdown code fence is not YAML. Remove the lines with backticks.".into(),
        ));
    }
    // After these two a key is read as text, and the error falls on a later line.
    let above = (1..).zip(
        text.lines()
            .take(at.line)
            .map(|line| line.split('#').next().unwrap_or_default()),
    );
    let above: Vec<(usize, &str)> = above.filter(|(_, line)| !line.trim().is_empty()).collect();
    if let Some((number, _)) = above.iter().find(|(_, line)| line.contains(is_odd_space)) {
        let message = format!(
            "not valid YAML, and line {number} has a non-breaking or wide space. Use a plain one."
        );
        return Some((at, message));
    }
    above.iter().rev().take(2).find_map(|&(line, text)| {
        let (key, column) = badly_joined(text)?;
        Some((
            Position { line, column },
            format!("write `{key}: value`, with a colon and then a space."),
        ))
    })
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
    (is_key && (glued || after.trim_start().starts_with('=')))
        .then_some((key, line.len() - after.len() + 1))
}
