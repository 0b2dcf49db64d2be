//! Comments parts of a file out in a way that can be undone exactly, also after someone has edited the rest.

use std::ops::Range;

/// The mark before a line that is out of use.
const OFF: &[u8] = b"#hopring# ";
/// The mark before a line that was also about something else. What is left of it follows on the next.
const SHORTENED: &[u8] = b"#hopring-shortened# ";

/// Each line with its end, and the offset at which it starts.
pub fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    text.split_inclusive(|byte| *byte == b'\n')
        .scan(0, |start, line| {
            *start += line.len();
            Some((*start - line.len(), line))
        })
}

pub fn comment_out(text: &[u8], parts: &[Range<usize>]) -> Vec<u8> {
    let mut edited = Vec::new();
    for (start, line) in lines(text) {
        let mut rest = Vec::new();
        for (at, byte) in (start..).zip(line) {
            if b"\r\n".contains(byte) || !parts.iter().any(|part| part.contains(&at)) {
                rest.push(*byte);
            }
        }
        if rest == line || is_idle(line) {
            edited.extend(line);
        } else if is_idle(&rest) {
            edited.extend(OFF);
            edited.extend(line);
        } else {
            edited.extend(SHORTENED);
            edited.extend(line.strip_suffix(b"\n").unwrap_or(line));
            edited.push(b'\n');
            edited.extend(rest);
        }
    }
    edited
}

/// Whether a line is blank or a comment.
pub fn is_idle(line: &[u8]) -> bool {
    line.trim_ascii_start()
        .first()
        .is_none_or(|first| *first == b'#')
}

/// The text with every marked line in use again. A shortened line that someone has added to stays beside its original.
pub fn restore(text: &[u8]) -> Vec<u8> {
    let mut restored = Vec::new();
    let mut lines = lines(text).map(|(_, line)| line).peekable();
    while let Some(line) = lines.next() {
        let Some(whole) = line.strip_prefix(SHORTENED) else {
            restored.extend(line.strip_prefix(OFF).unwrap_or(line));
            continue;
        };
        match lines.next_if(|next| is_rest_of(whole, next)) {
            Some(last) if !last.ends_with(b"\n") => {
                restored.extend(whole.strip_suffix(b"\n").unwrap_or(whole))
            }
            _ => restored.extend(whole),
        }
    }
    restored
}

/// Whether `line` is `whole` with some bytes taken out.
fn is_rest_of(whole: &[u8], line: &[u8]) -> bool {
    let mut remaining = whole;
    for byte in line {
        let Some(at) = remaining.iter().position(|own| own == byte) else {
            return false;
        };
        remaining = &remaining[at + 1..];
    }
    true
}

/// The lines that are marked, as they were.
pub fn marked(text: &[u8]) -> Vec<String> {
    let unmarked =
        lines(text).filter_map(|(_, line)| line.strip_prefix(OFF).or(line.strip_prefix(SHORTENED)));
    unmarked
        .map(|line| String::from_utf8_lossy(line).trim_end().to_owned())
        .collect()
}
