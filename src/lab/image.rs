//! The guests' base image, built on first use and cached under the hash of its recipe.

use std::path::PathBuf;
use std::process::Command;

use super::{driver, tool};
use crate::error::{Context, Error, Result};
use crate::files;

const BUILD: &str = include_str!("assets/build-image.sh");
const CUSTOMIZE: &str = include_str!("assets/customize.sh");

/// Returns the folder that holds `root.img`, `vmlinux`, `busybox`, `modules/` and the card's driver.
pub fn ensure() -> Result<PathBuf> {
    let cache = files::user_folder("XDG_CACHE_HOME", ".cache");
    let cache = cache.ok_or_else(|| {
        Error::could_not_run("nowhere to keep the guests' image. Set XDG_CACHE_HOME.")
    })?;
    let image = cache.join(format!("image-{}", tool::key([BUILD, CUSTOMIZE])));
    if !image.is_dir() {
        std::fs::create_dir_all(&cache).context(format!("creating {}", cache.display()))?;
        eprintln!(
            "Building the guests' image in {}. This takes a few minutes, once.",
            cache.display()
        );
        let mut build = Command::new("bash");
        build
            .args(["-c", BUILD, "build-image"])
            .arg(&image)
            .arg(CUSTOMIZE)
            .current_dir("/");
        tool::run(&mut build, "building the guests' image")?;
    }
    driver::ensure(&image)?;
    Ok(image)
}
