//! The end of a copy that reads the files.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use rayon::prelude::*;

use super::block::{self, Blocks, FULL_BATCH_BYTES, Hash};
use super::manifest::{Block, Layout, Time, at};
use crate::node::mutex::locked;

pub struct Source {
    layout: Arc<Layout>,
    /// When each entry was last modified, as it was when the copy began.
    modified: Vec<Time>,
    /// The blocks that are still to be sent.
    queue: Mutex<VecDeque<Range<u64>>>,
    /// Why each file that could not be sent could not.
    unsent: Mutex<BTreeMap<usize, String>>,
}

impl Source {
    pub fn of_scan(layout: Layout) -> Self {
        let modified = layout.entries.iter().map(|entry| entry.modified).collect();
        Self::new(Arc::new(layout), modified)
    }

    /// A finished copy, whose file system may have rounded the times.
    pub fn of_copy(layout: Arc<Layout>) -> io::Result<Self> {
        let modified = layout
            .paths
            .par_iter()
            .map(|path| Ok(Time::modified(&path.symlink_metadata().map_err(at(path))?)))
            .collect::<io::Result<_>>()?;
        Ok(Self::new(layout, modified))
    }

    fn new(layout: Arc<Layout>, modified: Vec<Time>) -> Self {
        Self {
            layout,
            modified,
            queue: Mutex::default(),
            unsent: Mutex::default(),
        }
    }

    pub fn root(&self) -> &Path {
        &self.layout.paths[0]
    }

    pub fn hashes(&self, entries: &[usize]) -> Vec<(usize, Vec<Option<Hash>>)> {
        entries
            .par_iter()
            .filter_map(|&entry| {
                let path = self.layout.paths.get(entry)?;
                Some((entry, block::hashes(&self.layout, entry, path)))
            })
            .collect()
    }

    pub fn queue(&self, blocks: Blocks) {
        *locked(&self.queue) = blocks.into();
    }

    pub fn unsent(&self) -> Vec<String> {
        locked(&self.unsent).values().cloned().collect()
    }

    /// Fills `batch` from the queue, and returns its length. That is 0 once the queue is empty.
    pub fn next_batch(&self, batch: &mut [u8]) -> usize {
        let mut used = 0;
        while used < FULL_BATCH_BYTES
            && let Some(number) = self.next_number()
            && let Some(block) = self.layout.block(number)
        {
            match self.read(number, &block, batch, used) {
                Ok(now_used) => used = now_used,
                Err(error) => {
                    let cause = at(&self.layout.paths[block.entry])(error).to_string();
                    locked(&self.unsent).insert(block.entry, cause);
                }
            }
        }
        used
    }

    fn next_number(&self) -> Option<u64> {
        let mut queue = locked(&self.queue);
        loop {
            if let Some(number) = queue.front_mut()?.next() {
                return Some(number);
            }
            queue.pop_front();
        }
    }

    fn read(&self, number: u64, block: &Block, batch: &mut [u8], used: usize) -> io::Result<usize> {
        let file = File::open(&self.layout.paths[block.entry])?;
        let packed = block::pack(&file, number, block, batch, used);
        // Blocks from before and after a change would make a file that never was.
        let now = file.metadata()?;
        if now.len() != self.layout.entries[block.entry].bytes()
            || Time::modified(&now) != self.modified[block.entry]
        {
            return Err(io::Error::other("it changed while it was being copied"));
        }
        packed
    }
}
