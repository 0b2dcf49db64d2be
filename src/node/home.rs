//! The ssh user's home folder.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// A path that is not absolute starts in the home folder, with or without `~`.
pub fn in_home(path: &OsStr) -> PathBuf {
    let path = Path::new(path);
    let home = std::env::home_dir().unwrap_or_default();
    let whole = home.join(path.strip_prefix("~").unwrap_or(path));
    whole.components().collect()
}
