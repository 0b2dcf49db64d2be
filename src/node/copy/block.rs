//! Blocks on their way. A batch is some blocks, each as its number, its hash and its bytes.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rayon::prelude::*;

use super::manifest::{BLOCK_BYTES, Block, Layout};

/// The first half of a BLAKE3 hash.
pub type Hash = [u8; 16];
/// Block numbers, in order.
pub type Blocks = Vec<Range<u64>>;

const HEADER_BYTES: usize = size_of::<u64>() + size_of::<Hash>();
/// A batch takes no more blocks once it is this long. A node passes on whole batches, so each hop adds the time of one.
pub const FULL_BATCH_BYTES: usize = BLOCK_BYTES as usize / 2;
pub const MAX_BATCH_BYTES: usize = FULL_BATCH_BYTES + HEADER_BYTES + BLOCK_BYTES as usize;

/// It covers the number too, so that sound bytes cannot end up in the wrong place.
fn hash(number: u64, bytes: &[u8]) -> Hash {
    let mut key = [0; 32];
    key[..8].copy_from_slice(&number.to_le_bytes());
    let whole = blake3::keyed_hash(&key, bytes);
    *whole.as_bytes().first_chunk().expect("it has 32 bytes")
}

/// Reads a block into `batch`, after the `used` bytes there, and returns how many are used then.
pub fn pack(
    file: &File,
    number: u64,
    block: &Block,
    batch: &mut [u8],
    used: usize,
) -> io::Result<usize> {
    let end = used + HEADER_BYTES + block.length;
    let (header, bytes) = batch[used..end].split_at_mut(HEADER_BYTES);
    file.read_exact_at(bytes, block.offset)?;
    header[..8].copy_from_slice(&number.to_le_bytes());
    header[8..].copy_from_slice(&hash(number, bytes));
    Ok(end)
}

pub struct Unpacked<'a> {
    pub number: u64,
    pub block: Block,
    pub bytes: &'a [u8],
    hash: &'a Hash,
}

impl Unpacked<'_> {
    pub fn is_sound(&self) -> bool {
        hash(self.number, self.bytes) == *self.hash
    }
}

/// Takes the first block off a batch. `None` at its end, or where it is too damaged to go on.
pub fn unpack<'a>(layout: &Layout, batch: &mut &'a [u8]) -> Option<Unpacked<'a>> {
    let (number, rest) = batch.split_first_chunk()?;
    let (hash, rest) = rest.split_first_chunk()?;
    let number = u64::from_le_bytes(*number);
    let block = layout.block(number)?;
    let (bytes, rest) = rest.split_at_checked(block.length)?;
    *batch = rest;
    Some(Unpacked {
        number,
        block,
        bytes,
        hash,
    })
}

/// The hash of each of an entry's blocks, as the file at `path` has them. `None` for one that cannot be read.
pub fn hashes(layout: &Layout, entry: usize, path: &Path) -> Vec<Option<Hash>> {
    let file = File::open(path);
    let numbers = layout.blocks_of(entry).into_par_iter();
    numbers
        .map_init(Vec::new, |bytes, number| {
            let block = layout.block(number)?;
            bytes.resize(block.length, 0);
            let file = file.as_ref().ok()?;
            file.read_exact_at(bytes, block.offset).ok()?;
            Some(hash(number, bytes))
        })
        .collect()
}

/// Joins ranges that touch or overlap.
pub fn union(mut ranges: Blocks) -> Blocks {
    ranges.sort_by_key(|range| range.start);
    let mut joined = Blocks::new();
    for range in ranges {
        match joined.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => joined.push(range),
        }
    }
    joined
}
