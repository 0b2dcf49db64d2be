//! A lane is one thread's part of a copy on one node: it gets batches, passes each on, and then writes it.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;
use std::sync::mpsc::Receiver;

use super::block::MAX_BATCH_BYTES;
use super::source::Source;
use super::target::Target;
use crate::node::mutex::locked;

/// On a connection, each batch comes after its length.
const LENGTH_BYTES: usize = size_of::<u32>();

pub enum Feed<'a> {
    Files(&'a Source),
    /// What the controller sends over ssh.
    Controller(&'a Mutex<Receiver<Vec<u8>>>),
    /// With the link's number.
    Peer(u32, TcpStream),
}

impl Feed<'_> {
    /// Returns the batch's length, which is 0 at the end. A connection that breaks has ended too.
    fn next(&mut self, batch: &mut [u8]) -> usize {
        match self {
            Self::Files(source) => source.next_batch(batch),
            Self::Controller(batches) => {
                let sent = locked(batches).recv().unwrap_or_default();
                let length = sent.len().min(batch.len());
                batch[..length].copy_from_slice(&sent[..length]);
                length
            }
            Self::Peer(_, stream) => receive(stream, batch).unwrap_or(0),
        }
    }
}

fn receive(stream: &mut TcpStream, batch: &mut [u8]) -> io::Result<usize> {
    let mut length = [0; LENGTH_BYTES];
    stream.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    stream.read_exact(batch.get_mut(..length).ok_or(io::ErrorKind::InvalidData)?)?;
    Ok(length)
}

/// Runs until the feed ends. Returns the numbers of the links that broke, or brought damaged blocks.
pub fn run(
    mut feed: Feed,
    mut children: Vec<(u32, TcpStream)>,
    target: Option<&Target>,
) -> Vec<u32> {
    let is_first = !matches!(feed, Feed::Peer(..));
    let mut broken = Vec::new();
    let mut buffer = vec![0; LENGTH_BYTES + MAX_BATCH_BYTES];
    loop {
        let length = feed.next(&mut buffer[LENGTH_BYTES..]);
        if length == 0 {
            return broken;
        }
        buffer[..LENGTH_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
        let message = &buffer[..LENGTH_BYTES + length];
        let mut sound = Vec::new();
        for (number, mut child) in children {
            match child.write_all(message) {
                Ok(()) => sound.push((number, child)),
                Err(_) => broken.push(number),
            }
        }
        children = sound;
        let is_sound = target.is_none_or(|target| target.take(&message[LENGTH_BYTES..]));
        if let Feed::Peer(number, _) = feed
            && !is_sound
            && !broken.contains(&number)
        {
            broken.push(number);
        }
        // The lanes share one feed, and this one would only use up what the others can still deliver.
        if is_first && children.is_empty() && !broken.is_empty() {
            return broken;
        }
    }
}
