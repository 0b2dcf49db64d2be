//! Prints a job's output, with each line marked by its node.

use std::io::{self, Write};

use super::conduct::Chunk;
use crate::fabric::NodeId;
use crate::node::protocol::job::Stream;

/// One of the controller's two streams.
pub struct Marked<W> {
    to: W,
    /// The node whose line has been begun and not ended.
    open: Option<NodeId>,
    /// The last byte was a carriage return, which a line feed may still belong to.
    has_returned: bool,
}

impl<W: Write> Marked<W> {
    pub fn new(to: W) -> Self {
        Self {
            to,
            open: None,
            has_returned: false,
        }
    }

    pub fn write(&mut self, node: NodeId, name: &str, bytes: &[u8]) -> io::Result<()> {
        if self.open != Some(node) {
            self.end_line()?;
        }
        let mut text = Vec::with_capacity(2 * bytes.len());
        for piece in bytes.split_inclusive(|byte| b"\n\r".contains(byte)) {
            // A progress bar draws its line again after a carriage return, and so needs its mark again.
            if self.open.is_none() || (self.has_returned && piece != b"\n") {
                text.extend(name.as_bytes());
                text.extend(b": ");
            }
            text.extend(piece);
            self.open = if piece.ends_with(b"\n") {
                None
            } else {
                Some(node)
            };
            self.has_returned = piece.ends_with(b"\r");
        }
        self.to.write_all(&text)?;
        self.to.flush()
    }

    pub fn end_line(&mut self) -> io::Result<()> {
        if self.open.take().is_some() {
            self.to.write_all(b"\n")?;
        }
        Ok(())
    }
}

/// Returns when the job has no more to say, or nobody reads it any longer. Under `--json`, stdout is kept for that.
pub fn print(
    mut chunks: tokio::sync::mpsc::Receiver<Chunk>,
    names: &[String],
    is_json: bool,
) -> io::Result<()> {
    let mut stdout = Marked::new(io::stdout());
    let mut stderr = Marked::new(io::stderr());
    while let Some(chunk) = chunks.blocking_recv() {
        let name = &names[chunk.node];
        if chunk.stream == Stream::Stdout && !is_json {
            stdout.write(chunk.node, name, &chunk.bytes)?;
        } else {
            stderr.write(chunk.node, name, &chunk.bytes)?;
        }
    }
    stdout.end_line().and(stderr.end_line())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_has_one_mark_however_it_is_cut_and_no_two_nodes_share_one() {
        let mut marked = Marked::new(Vec::new());
        for (node, bytes) in [
            (0, &b"one\ntw"[..]),
            (0, b"o\r"),
            (0, b"\n10%\r20%"),
            (1, b"\xff\n\n"),
            (0, b"!"),
        ] {
            marked.write(NodeId(node), ["a", "b"][node], bytes).unwrap();
        }
        marked.end_line().unwrap();
        assert_eq!(
            marked.to,
            b"a: one\na: two\r\na: 10%\ra: 20%\nb: \xff\nb: \na: !\n"
        );
    }
}
