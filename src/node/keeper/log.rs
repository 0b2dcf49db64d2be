//! A job's log: the files `log.0`, `log.1` and so on, of which the newest few are kept.
//!
//! Each holds chunks. A chunk is its time (8 bytes), program (4), stream (1) and length (4), all little-endian, and its bytes.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::node::protocol::job::Stream;
use crate::node::protocol::keeper::{Chunk, Position};
use crate::units;

const SEGMENT_BYTES: u64 = 16 << 20;
const SEGMENTS: u64 = 8;
/// So much of the newest output waits in memory while the disk is full.
const HELD_BYTES: usize = 1 << 20;
const READ_BYTES: u64 = 1 << 20;
const HEADER_BYTES: usize = 17;
const STREAMS: [Stream; 3] = [Stream::Stdout, Stream::Stderr, Stream::Note];

fn segment_path(folder: &Path, segment: u64) -> PathBuf {
    folder.join(format!("log.{segment}"))
}

/// The numbers of the segments that there are, in order.
fn segments(folder: &Path) -> io::Result<Vec<u64>> {
    let mut numbers = Vec::new();
    let listing = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(numbers),
        listing => listing?,
    };
    for file in listing {
        let name = file?.file_name();
        let number = name.to_str().and_then(|name| name.strip_prefix("log."));
        numbers.extend(number.and_then(|number| number.parse::<u64>().ok()));
    }
    numbers.sort_unstable();
    Ok(numbers)
}

fn encode(chunk: &Chunk) -> Vec<u8> {
    let stream = STREAMS.iter().position(|stream| *stream == chunk.stream);
    [
        &chunk.micros.to_le_bytes()[..],
        &chunk.program.to_le_bytes(),
        &[stream.unwrap_or(0) as u8],
        &(chunk.bytes.len() as u32).to_le_bytes(),
        &chunk.bytes,
    ]
    .concat()
}

/// `None` unless the bytes begin with a whole chunk.
fn decode(bytes: &[u8]) -> Option<Chunk> {
    let (micros, rest) = bytes.split_first_chunk()?;
    let (program, rest) = rest.split_first_chunk()?;
    let (stream, rest) = rest.split_first()?;
    let (length, rest) = rest.split_first_chunk()?;
    Some(Chunk {
        micros: u64::from_le_bytes(*micros),
        program: u32::from_le_bytes(*program),
        stream: *STREAMS.get(usize::from(*stream))?,
        bytes: rest.get(..u32::from_le_bytes(*length) as usize)?.into(),
    })
}

pub struct Writer {
    folder: PathBuf,
    end: Position,
    file: Option<File>,
    /// What the disk has not taken yet, and how many bytes before that were dropped.
    held: VecDeque<Chunk>,
    held_bytes: usize,
    dropped_bytes: u64,
}

impl Writer {
    /// After a reboot the log goes on in the same segment, unless a power cut has torn its end.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let mut end = Position::default();
        if let Some(&segment) = segments(folder)?.last() {
            end.segment = segment;
            while !read_segment(folder, &mut end)?.is_empty() {}
            if fs::metadata(segment_path(folder, segment))?.len() != end.offset {
                end = following(end);
            }
        }
        Ok(Self {
            folder: folder.into(),
            end,
            file: None,
            held: VecDeque::new(),
            held_bytes: 0,
            dropped_bytes: 0,
        })
    }

    /// The segment that the next write would drop.
    pub fn next_to_drop(&self) -> Option<u64> {
        if self.end.offset < SEGMENT_BYTES {
            return None;
        }
        (self.end.segment + 1).checked_sub(SEGMENTS)
    }

    /// Whether the chunk would be kept even if the disk takes nothing.
    pub fn can_hold(&self, chunk: &Chunk) -> bool {
        self.held_bytes + HEADER_BYTES + chunk.bytes.len() <= HELD_BYTES
    }

    /// Returns the number of the new segment, unless the last is empty still.
    pub fn begin_segment(&mut self) -> Option<u64> {
        if self.end.offset == 0 {
            return None;
        }
        self.end = following(self.end);
        self.file = None;
        self.write(&[]).ok()?;
        Some(self.end.segment)
    }

    pub fn drop_before(&mut self, segment: u64) {
        for older in segments(&self.folder).unwrap_or_default() {
            if older < segment {
                let _ = fs::remove_file(segment_path(&self.folder, older));
            }
        }
        self.flush();
    }

    /// Never fails, since a full disk must not end the job.
    pub fn append(&mut self, chunk: Chunk) {
        self.held_bytes += HEADER_BYTES + chunk.bytes.len();
        self.held.push_back(chunk);
        self.flush();
        while self.held_bytes > HELD_BYTES
            && let Some(oldest) = self.pop_held()
        {
            self.dropped_bytes += oldest.bytes.len() as u64;
        }
    }

    fn pop_held(&mut self) -> Option<Chunk> {
        let chunk = self.held.pop_front()?;
        self.held_bytes -= HEADER_BYTES + chunk.bytes.len();
        Some(chunk)
    }

    /// Writes what is held, as far as the disk takes it.
    pub fn flush(&mut self) {
        while let Some(first) = self.held.front() {
            let mut bytes = Vec::new();
            if self.dropped_bytes > 0 {
                let lost = units::size(self.dropped_bytes);
                let text = format!("warning: {lost} of output are lost, as the disk was full.");
                bytes = encode(&Chunk {
                    micros: first.micros,
                    ..Chunk::note(&text)
                });
            }
            bytes.extend(encode(first));
            if self.write(&bytes).is_err() {
                return;
            }
            self.dropped_bytes = 0;
            self.pop_held();
        }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        // The user has removed the log. A reader finds the gap, and says so.
        let file = self.file.as_ref().and_then(|file| file.metadata().ok());
        if file.is_some_and(|file| file.nlink() == 0) {
            self.end = following(self.end);
            self.file = None;
        }
        if self.file.is_none() {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&self.folder)?;
        }
        if self.end.offset >= SEGMENT_BYTES {
            if let Some(oldest) = self.next_to_drop() {
                let _ = fs::remove_file(segment_path(&self.folder, oldest));
            }
            self.end = following(self.end);
            self.file = None;
        }
        let file = match self.file.take() {
            Some(file) => file,
            None => File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .mode(0o600)
                .open(segment_path(&self.folder, self.end.segment))?,
        };
        let file = self.file.insert(file);
        if let Err(error) = file.write_all_at(bytes, self.end.offset) {
            // A reader must never take part of this, and then part of another, for one chunk.
            let _ = file.set_len(self.end.offset);
            return Err(error);
        }
        self.end.offset += bytes.len() as u64;
        Ok(())
    }
}

fn following(position: Position) -> Position {
    Position {
        segment: position.segment + 1,
        offset: 0,
    }
}

/// The next chunks from `position`, which is moved past them. There are none at the end of the log so far.
pub fn read(folder: &Path, position: &mut Position) -> io::Result<Vec<Chunk>> {
    loop {
        // A segment is complete before the next is made, so this comes first.
        let there = segments(folder)?;
        if let Some(&first) = there.first().filter(|first| **first > position.segment) {
            *position = Position {
                segment: first,
                offset: 0,
            };
            let limit = units::bytes((SEGMENTS * SEGMENT_BYTES) as usize);
            let text = format!(
                "warning: older output is gone, as a log keeps the last {limit} if the disk has room."
            );
            return Ok(vec![Chunk {
                micros: 0,
                ..Chunk::note(&text)
            }]);
        }
        let chunks = read_segment(folder, position)?;
        if !chunks.is_empty() || there.last().is_none_or(|last| *last <= position.segment) {
            return Ok(chunks);
        }
        // If it has just been dropped, the next turn says so.
        if segment_path(folder, position.segment).exists() || !there.contains(&position.segment) {
            *position = following(*position);
        }
    }
}

fn read_segment(folder: &Path, position: &mut Position) -> io::Result<Vec<Chunk>> {
    let mut file = match File::open(segment_path(folder, position.segment)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        file => file?,
    };
    file.seek(SeekFrom::Start(position.offset))?;
    let mut bytes = Vec::new();
    file.take(READ_BYTES).read_to_end(&mut bytes)?;
    let mut rest = &bytes[..];
    let mut chunks = Vec::new();
    while let Some(chunk) = decode(rest) {
        let length = HEADER_BYTES + chunk.bytes.len();
        rest = &rest[length..];
        position.offset += length as u64;
        chunks.push(chunk);
    }
    Ok(chunks)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all(folder: &Path) -> Vec<Chunk> {
        let mut position = Position::default();
        let parts = std::iter::from_fn(|| Some(read(folder, &mut position).unwrap()));
        parts
            .take_while(|part| !part.is_empty())
            .flatten()
            .collect()
    }

    #[test]
    fn a_log_keeps_its_newest_output_within_the_limit_and_says_what_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = Writer::open(folder.path()).unwrap();
        for number in 0..2400 {
            log.append(Chunk::now(number, Stream::Stderr, vec![b'x'; 64 << 10]));
        }
        let chunks = all(folder.path());
        assert!(String::from_utf8_lossy(&chunks[0].bytes).contains("the last 128 MiB"));
        assert!(chunks[1..].iter().map(|chunk| chunk.program).eq(512..2400));
    }

    #[test]
    fn a_log_that_was_removed_goes_on_and_says_that_output_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = Writer::open(folder.path()).unwrap();
        log.append(Chunk::note("before"));
        fs::remove_dir_all(&folder).unwrap();
        log.append(Chunk::note("after"));
        let chunks = all(folder.path());
        assert!(
            chunks[0]
                .bytes
                .starts_with(b"warning: older output is gone")
        );
        assert_eq!(chunks[1].bytes, b"after\n");
    }

    #[test]
    fn a_log_goes_on_after_a_reboot_even_if_its_end_was_torn() {
        let folder = tempfile::tempdir().unwrap();
        for (text, torn) in [("a", 0), ("b", 0), ("torn", 2), ("c", 0)] {
            let mut log = Writer::open(folder.path()).unwrap();
            log.append(Chunk::note(text));
            log.file.unwrap().set_len(log.end.offset - torn).unwrap();
        }
        let bytes = all(folder.path()).into_iter().flat_map(|chunk| chunk.bytes);
        assert_eq!(bytes.collect::<Vec<u8>>(), b"a\nb\nc\n");
        assert_eq!(segments(folder.path()).unwrap(), [0, 1]);
    }
}
