//! Keeps text from files and nodes from acting on the terminal that shows it, or the shell that it is pasted into.

/// `text` on one line, with control characters spelled out.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' | '\n' | '\r' => shown.push(' '),
            c if c.is_control() || reorders(c) => shown.extend(c.escape_unicode()),
            c => shown.push(c),
        }
    }
    shown
}

/// `word` as a shell must be given it.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.into(), String::from)
}

/// A path as it is typed in a command.
pub fn typed(path: &std::path::Path) -> String {
    let word = path.to_string_lossy();
    if word.starts_with('-') {
        return quoted(&format!("./{word}"));
    }
    quoted(&word)
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(letters).collect()
}

/// Unicode's `Bidi_Control` characters, which can show the rest of a line backwards.
fn reorders(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_escape_sequence_is_shown_and_not_obeyed() {
        assert_eq!(super::printable("Büro\x1b[2J\nok"), "Büro\\u{1b}[2J ok");
        assert_eq!(super::printable("n1\u{202e}"), "n1\\u{202e}");
    }
}
