//! Prints a job's output in whole lines, each marked by its node.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};

use crate::fabric::NodeId;
use crate::node::protocol::job::Stream;
use crate::node::protocol::keeper::Chunk;

/// A longer line is cut.
const LONGEST_LINE_BYTES: usize = 1 << 20;
/// A terminal shows a line that has not ended, such as a prompt, if one row is sure to hold it.
const LONGEST_PROMPT_BYTES: usize = 78;
const ERASE_ROW: &[u8] = b"\r\x1b[2K";

/// One stream of one program.
type Source = (NodeId, u32, Stream);

/// Turns chunks into lines. A carriage return ends one too, since a progress bar draws its line again after it.
#[derive(Default)]
struct Lines {
    /// The start of each line whose end has not come yet, with its mark.
    begun: BTreeMap<Source, Vec<u8>>,
    /// The source whose line was the last, if that ended in a carriage return.
    returned: Option<Source>,
}

impl Lines {
    /// The lines that these bytes complete.
    fn add(&mut self, source: Source, name: &str, bytes: &[u8]) -> Vec<u8> {
        let mut text = Vec::with_capacity(2 * bytes.len());
        let mut line = self.begun.remove(&source).unwrap_or_default();
        for piece in bytes.split_inclusive(|byte| b"\n\r".contains(byte)) {
            if line.is_empty() && !(piece == b"\n" && self.returned == Some(source)) {
                line.extend(name.as_bytes());
                line.extend(b": ");
            }
            line.extend(piece);
            if line.len() > LONGEST_LINE_BYTES && !is_ended(&line) {
                line.push(b'\n');
            }
            if is_ended(&line) {
                if self.returned.is_some_and(|other| other != source) {
                    text.push(b'\n');
                }
                self.returned = line.ends_with(b"\r").then_some(source);
                text.append(&mut line);
            }
        }
        if !line.is_empty() {
            self.begun.insert(source, line);
        }
        text
    }

    /// The lines that never ended.
    fn rest(&mut self) -> Vec<u8> {
        let mut text = Vec::new();
        let returned = self.returned.take();
        let bar = returned.and_then(|source| self.begun.remove(&source));
        if returned.is_some() {
            text.extend(bar.unwrap_or_default());
            text.push(b'\n');
        }
        for line in std::mem::take(&mut self.begun).into_values() {
            text.extend(line);
            text.push(b'\n');
        }
        text
    }
}

fn is_ended(line: &[u8]) -> bool {
    line.ends_with(b"\n") || line.ends_with(b"\r")
}

/// One of the controller's two streams.
struct Marked {
    to: Box<dyn Write>,
    is_terminal: bool,
    lines: Lines,
    /// A line that has not ended is on the terminal, and is to be erased before the next.
    shows_prompt: bool,
}

impl Marked {
    fn new(to: impl Write + IsTerminal + 'static) -> Self {
        Self {
            is_terminal: to.is_terminal(),
            to: Box::new(to),
            lines: Lines::default(),
            shows_prompt: false,
        }
    }

    fn write(&mut self, source: Source, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut text = self.lines.add(source, name, bytes);
        if self.is_terminal
            && let Some(prompt) = self.lines.begun.get(&source)
            && prompt.len() <= LONGEST_PROMPT_BYTES
        {
            text.extend(prompt);
            self.shows_prompt = true;
        }
        self.put(&text)
    }

    fn erase_prompt(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.shows_prompt) {
            self.put(ERASE_ROW)?;
        }
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        let rest = self.lines.rest();
        self.put(&rest)
    }

    fn put(&mut self, text: &[u8]) -> io::Result<()> {
        self.to.write_all(text)?;
        self.to.flush()
    }
}

/// Returns when the job has no more to say, or nobody reads it any longer. Under `--json`, stdout is kept for that.
pub fn print(
    mut chunks: tokio::sync::mpsc::Receiver<(NodeId, Chunk)>,
    names: &[String],
    is_json: bool,
) -> io::Result<()> {
    let mut stdout = Marked::new(io::stdout());
    let mut stderr = Marked::new(io::stderr());
    loop {
        let next = chunks.blocking_recv();
        stdout.erase_prompt().and(stderr.erase_prompt())?;
        let Some((node, chunk)) = next else {
            return stdout.finish().and(stderr.finish());
        };
        let source = (node, chunk.program, chunk.stream);
        if chunk.stream == Stream::Stdout && !is_json {
            stdout.write(source, &names[node], &chunk.bytes)?;
        } else {
            stderr.write(source, &names[node], &chunk.bytes)?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_is_whole_and_has_one_mark_however_it_is_cut() {
        let mut lines = Lines::default();
        let mut text = Vec::new();
        for (node, program, bytes) in [
            (0, 0, &b"one\ntw"[..]),
            (0, 1, b"other rank\nlast"),
            (0, 0, b"o\r"),
            (0, 0, b"\n10%\r20%"),
            (1, 0, b"\xff\n\n"),
            (0, 0, b"!"),
        ] {
            let source = (NodeId(node), program, Stream::Stdout);
            text.extend(lines.add(source, ["a", "b"][node], bytes));
        }
        text.extend(lines.rest());
        let expected =
            b"a: one\na: other rank\na: two\r\na: 10%\r\nb: \xff\nb: \na: 20%!\na: last\n";
        assert_eq!(
            text.escape_ascii().to_string(),
            expected.escape_ascii().to_string()
        );
    }
}
