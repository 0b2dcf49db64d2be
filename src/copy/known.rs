//! Remembers on the controller which files a copy has left equal to their sources, so that the next need not read them.
//!
//! Each is known by a number made from both files' inodes and change times, which any write alters. Without this
//! memory a copy is as right, and only slower.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::files;
use crate::node::copy::manifest::Manifest;

/// Less than this is hashed in no time.
const WORTH_FILES: usize = 1000;
const WORTH_BYTES: u64 = 64 << 20;
const LONGEST_KEPT: Duration = Duration::from_secs(90 * 86_400);

fn file(host: &str, place: &OsStr) -> Option<PathBuf> {
    let place = Path::new(place);
    let plain: PathBuf = place
        .strip_prefix("~")
        .unwrap_or(place)
        .components()
        .collect();
    let plain = plain.as_os_str().as_encoded_bytes();
    let key = blake3::hash(&[host.as_bytes(), b":", plain].concat());
    let folder = files::user_folder("XDG_CACHE_HOME", ".cache")?;
    Some(folder.join("copies").join(&key.to_hex()[..32]))
}

pub fn read(host: &str, place: &OsStr) -> Vec<u64> {
    let bytes = file(host, place).and_then(|file| fs::read(file).ok());
    let bytes = bytes.unwrap_or_default();
    let (numbers, _) = bytes.as_chunks();
    numbers.iter().copied().map(u64::from_le_bytes).collect()
}

pub fn is_worth_keeping(manifest: &Manifest) -> bool {
    manifest.files() >= WORTH_FILES || manifest.bytes() >= WORTH_BYTES
}

pub fn keep(host: &str, place: &OsStr, pairs: &[u64]) {
    let Some(file) = file(host, place) else {
        return;
    };
    let folder = file.parent().unwrap_or(&file);
    let _ = fs::create_dir_all(folder);
    let bytes: Vec<u8> = pairs.iter().flat_map(|pair| pair.to_le_bytes()).collect();
    let _ = fs::write(&file, bytes);
    for other in fs::read_dir(folder).into_iter().flatten().flatten() {
        if files::age(&other.path()) > Some(LONGEST_KEPT) {
            let _ = fs::remove_file(other.path());
        }
    }
}
