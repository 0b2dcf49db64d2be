//! A mark in every hopring binary, from which its version can be read on a machine that cannot run it.

use super::{GREETING, PROTOCOL};

const MAGIC: &[u8] = b"\0hopring-stamp\0";
const VERSION: &[u8] = concat!(env!("CARGO_PKG_VERSION"), "\0").as_bytes();
const BYTES: usize = MAGIC.len() + size_of::<u32>() + VERSION.len();

/// The magic, the protocol's number in big-endian, and the version.
static STAMP: [u8; BYTES] = {
    let mut stamp = [0; BYTES];
    let (magic, rest) = stamp.split_at_mut(MAGIC.len());
    let (protocol, version) = rest.split_at_mut(size_of::<u32>());
    magic.copy_from_slice(MAGIC);
    protocol.copy_from_slice(&PROTOCOL.to_be_bytes());
    version.copy_from_slice(VERSION);
    stamp
};

/// The [greeting](super::greeting) that `binary` would give, if it has a stamp.
pub fn greeting_of(binary: &[u8]) -> Option<String> {
    // Read from the stamp itself, which keeps that in the binary, and keeps any second copy of the magic out.
    let magic = &std::hint::black_box(&STAMP)[..MAGIC.len()];
    let start = binary
        .windows(magic.len())
        .position(|window| window == magic)?;
    let (protocol, rest) = binary[start + magic.len()..].split_first_chunk()?;
    let version = std::ffi::CStr::from_bytes_until_nul(rest)
        .ok()?
        .to_str()
        .ok()?;
    Some(format!(
        "{GREETING} {version} protocol {}",
        u32::from_be_bytes(*protocol)
    ))
}
