//! Looks at the files of the system's UCX and NCCL. It loads neither.

use std::path::{Path, PathBuf};

use super::sysfs;
use crate::facts::libraries::{Libraries, Nccl, NcclVersion, Verbs};

const FOLDERS: [&str; 4] = [
    "/usr/lib64",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib",
];

pub fn of_system() -> Libraries {
    let mut libraries = Libraries::default();
    if let Some(uct) = find("libuct.so.0")
        && !has_verbs_module(&uct)
    {
        libraries.ucx = Verbs::NoModule;
    }
    if let Some(file) = find("libnccl.so.2") {
        libraries.nccl = nccl_at(&file);
    }
    libraries
}

fn find(name: &str) -> Option<PathBuf> {
    FOLDERS
        .iter()
        .map(|folder| Path::new(folder).join(name))
        .find(|path| path.is_file())
}

/// UCX loads its modules from the folder `ucx` beside it.
pub fn has_verbs_module(uct: &Path) -> bool {
    sysfs::names(uct.with_file_name("ucx"))
        .iter()
        .any(|name| name.starts_with("libuct_ib.so"))
}

/// The NCCL that this file is, if its name or the name of the file that it links to has the version.
pub fn nccl_at(file: &Path) -> Option<Nccl> {
    let real = file.canonicalize().ok()?;
    let version = real.file_name()?.to_str()?.strip_prefix("libnccl.so.")?;
    Some(Nccl {
        version: NcclVersion::parse(version)?,
        path: real.display().to_string(),
        wheel: None,
    })
}
