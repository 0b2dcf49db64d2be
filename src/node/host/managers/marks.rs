//! Comments parts of a file out in a way that can be undone exactly, also after someone has edited the rest.

use std::ops::Range;

/// Before a line that is out of use.
const OFF: &[u8] = b"#hopring# ";
/// Before a line that was also about something else. What is left of it follows on the next.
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
        let stays = |(at, byte): &(usize, &u8)| {
            b"\r\n".contains(byte) || !parts.iter().any(|part| part.contains(at))
        };
        let rest: Vec<u8> = (start..)
            .zip(line)
            .filter(stays)
            .map(|(_, byte)| *byte)
            .collect();
        let pieces: &[&[u8]] = match () {
            () if rest == line || is_idle(line) => &[line],
            () if is_idle(&rest) => &[OFF, line],
            () => &[
                SHORTENED,
                line.strip_suffix(b"\n").unwrap_or(line),
                b"\n",
                &rest,
            ],
        };
        edited.extend(pieces.concat());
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
        let is_its_rest = |next: &&[u8]| {
            let mut bytes = whole.iter();
            next.iter().all(|byte| bytes.any(|own| own == byte))
        };
        match lines.next_if(is_its_rest) {
            Some(last) if !last.ends_with(b"\n") => {
                restored.extend(whole.strip_suffix(b"\n").unwrap_or(whole))
            }
            _ => restored.extend(whole),
        }
    }
    restored
}

/// The lines that are marked, as they were.
pub fn marked(text: &[u8]) -> Vec<String> {
    let unmarked =
        lines(text).filter_map(|(_, line)| line.strip_prefix(OFF).or(line.strip_prefix(SHORTENED)));
    unmarked
        .map(|line| String::from_utf8_lossy(line).trim_end().to_owned())
        .collect()
}
