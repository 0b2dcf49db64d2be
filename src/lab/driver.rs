//! The lab card's kernel module and its stand-in for libmlx5. They are built against the image's headers on first use,
//! and cached beside it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::tool;
use crate::error::{Context, Result};

const SOURCES: [(&str, &str); 18] = [
    ("Kbuild", include_str!("assets/driver/Kbuild")),
    ("card.h", include_str!("assets/driver/card.h")),
    ("connectx3.c", include_str!("assets/driver/connectx3.c")),
    ("devlink.c", include_str!("assets/driver/devlink.c")),
    ("facts.c", include_str!("assets/driver/facts.c")),
    ("model.c", include_str!("assets/driver/model.c")),
    ("offload.c", include_str!("assets/driver/offload.c")),
    ("port.c", include_str!("assets/driver/port.c")),
    ("qos.c", include_str!("assets/driver/qos.c")),
    ("rdma.c", include_str!("assets/driver/rdma.c")),
    ("relay.c", include_str!("assets/driver/relay.c")),
    ("roce.c", include_str!("assets/driver/roce.c")),
    ("tags.c", include_str!("assets/driver/tags.c")),
    ("tags.h", include_str!("assets/driver/tags.h")),
    ("wire.c", include_str!("assets/driver/wire.c")),
    ("layouts.c", include_str!("assets/libmlx5/layouts.c")),
    ("layouts.h", include_str!("assets/libmlx5/layouts.h")),
    ("libmlx5.c", include_str!("assets/libmlx5/libmlx5.c")),
];

/// Debian's top Makefile includes the common one from /usr/src, where these headers are not.
const MAKE: &str = r#"cd "$1"/headers/usr/src/*-amd64 &&
    make -s -j2 -f "$PWD"/../*-common/Makefile M="$2" CC=gcc CONFIG_DEBUG_INFO_BTF_MODULES= modules &&
    strip --strip-debug "$2/labnic.ko" &&
    gcc -shared -fPIC -O -Wall -Werror -Wl,-soname,libmlx5.so.1 -isystem "$1/headers/usr/include" \
        -DMLX5_IFC="\"$(realpath ../*-common/include/linux/mlx5/mlx5_ifc.h)\"" \
        "$2/libmlx5.c" "$2/layouts.c" -o "$2/libmlx5.so""#;

pub fn module(image: &Path) -> PathBuf {
    image.join(format!("labnic-{}.ko", key()))
}

pub fn libmlx5(image: &Path) -> PathBuf {
    image.join(format!("libmlx5-{}.so", key()))
}

fn key() -> String {
    tool::key(SOURCES.map(|(_, text)| text))
}

pub fn ensure(image: &Path) -> Result<()> {
    let doing = "building the lab card's driver";
    if module(image).is_file() {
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
    fs::rename(work.path().join("libmlx5.so"), libmlx5(image)).context(doing)?;
    fs::rename(work.path().join("labnic.ko"), module(image)).context(doing)
}
