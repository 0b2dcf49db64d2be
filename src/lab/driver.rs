//! The lab card's kernel module, built against the image's kernel on first use and cached beside it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::tool;
use crate::error::{Context, Result};

const SOURCES: [(&str, &str); 11] = [
    ("Kbuild", include_str!("assets/driver/Kbuild")),
    ("card.h", include_str!("assets/driver/card.h")),
    ("connectx3.c", include_str!("assets/driver/connectx3.c")),
    ("devlink.c", include_str!("assets/driver/devlink.c")),
    ("facts.c", include_str!("assets/driver/facts.c")),
    ("model.c", include_str!("assets/driver/model.c")),
    ("offload.c", include_str!("assets/driver/offload.c")),
    ("port.c", include_str!("assets/driver/port.c")),
    ("qos.c", include_str!("assets/driver/qos.c")),
    ("roce.c", include_str!("assets/driver/roce.c")),
    ("wire.c", include_str!("assets/driver/wire.c")),
];

/// Debian's top Makefile includes the common one from /usr/src, where these headers are not.
const MAKE: &str = r#"cd "$1"/headers/usr/src/*-amd64 &&
    make -s -j2 -f "$PWD"/../*-common/Makefile M="$2" CC=gcc CONFIG_DEBUG_INFO_BTF_MODULES= modules &&
    strip --strip-debug "$2/labnic.ko""#;

pub fn path(image: &Path) -> PathBuf {
    image.join(format!(
        "labnic-{}.ko",
        tool::key(SOURCES.map(|(_, text)| text))
    ))
}

pub fn ensure(image: &Path) -> Result<()> {
    let doing = "building the lab card's driver";
    let module = path(image);
    if module.is_file() {
        return Ok(());
    }
    let work = tempfile::tempdir_in(image).context(doing)?;
    for (name, text) in SOURCES {
        fs::write(work.path().join(name), text).context(doing)?;
    }
    tool::run(
        Command::new("sh")
            .args(["-c", MAKE, "make"])
            .arg(image)
            .arg(work.path()),
        doing,
    )?;
    fs::rename(work.path().join("labnic.ko"), module).context(doing)
}
