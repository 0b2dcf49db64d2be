//! The guests' base images, each built on first use and cached under the hash of its recipe.
//!
//! The default one is small. Each release has one more, with every part installed and none started.

use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::system::System;
use super::{driver, tool};
use crate::error::{Context, Error, Result};
use crate::files;
use crate::progress::Progress;

const BUILD: &str = include_str!("assets/build-image.sh");
const CUSTOMIZE: &str = include_str!("assets/customize.sh");
const SELINUX: &str = include_str!("assets/selinux.sh");

#[derive(Serialize, Deserialize)]
pub struct Image {
    /// Holds `root.img`, `vmlinux`, `busybox`, `modules/` and the card's driver.
    pub folder: PathBuf,
    pub system: System,
}

pub fn ensure(system: &System) -> Result<Image> {
    let cache = files::user_folder("XDG_CACHE_HOME", ".cache");
    let cache = cache.ok_or_else(|| {
        Error::could_not_run("nowhere to keep the guests' image. Set XDG_CACHE_HOME.")
    })?;
    let arguments = build_arguments(system);
    let folder = cache.join(format!("image-{}", tool::key([BUILD, &arguments.concat()])));
    if !folder.is_dir() {
        std::fs::create_dir_all(&cache).context(format!("creating {}", cache.display()))?;
        eprintln!(
            "Building the guests' image in {}. This takes a few minutes, once.",
            cache.display()
        );
        let _progress = Progress::unmeasured("Installing Debian");
        let mut build = Command::new("bash");
        build
            .args(["-c", BUILD, "build-image"])
            .arg(&folder)
            .args(arguments)
            .current_dir("/");
        tool::run(&mut build, "building the guests' image")?;
    }
    driver::ensure(&folder)?;
    Ok(Image {
        folder,
        system: system.clone(),
    })
}

/// The suite, the further packages and the hooks.
fn build_arguments(system: &System) -> Vec<String> {
    let suite = system.release.suite().to_owned();
    if system.is_default() {
        return vec![suite, String::new(), CUSTOMIZE.to_owned()];
    }
    let packages = system.release.packages_of_parts();
    vec![suite, packages, CUSTOMIZE.to_owned(), SELINUX.to_owned()]
}
