//! The user's command, as this node would run it.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::container;
use super::query::variable;
use crate::node::docker;
use crate::node::home::in_home;
use crate::node::protocol::job::{Obstacle, Prepared, Work};

/// Drops the folder if this node lacks it.
pub fn placed(mut work: Work) -> Work {
    let folder = work.folder.map(|folder| in_home(&folder));
    let folder = folder.filter(|folder| fs::metadata(folder.join(".")).is_ok());
    work.folder = folder.map(Into::into);
    work
}

/// The program's file. Links are not followed, since a virtual environment's `python` is one.
pub fn locate(work: &Work) -> Option<PathBuf> {
    let program = work.command.first()?;
    let folder = Path::new(work.folder.as_deref().unwrap_or(OsStr::new(".")));
    if program.as_encoded_bytes().contains(&b'/') {
        return Some(folder.join(program)).filter(|path| path.is_file());
    }
    let path = variable(&work.environment, "PATH").unwrap_or("/bin:/usr/bin".into());
    let mut found: Vec<PathBuf> = env::split_paths(&path)
        .map(|bin| folder.join(bin).join(program))
        .filter(|path| path.is_file())
        .collect();
    found.sort_by_key(|path| !is_executable(path));
    found.into_iter().next()
}

fn is_executable(path: &Path) -> bool {
    access(path, AccessFlags::X_OK).is_ok()
}

pub fn prepare(work: &Work) -> Prepared {
    let mut prepared = Prepared {
        shell: env::var_os("SHELL").unwrap_or_else(|| "/bin/sh".into()),
        has_folder: work.folder.is_some(),
        obstacle: None,
        lacks_image: false,
        lacks_gpu_toolkit: false,
    };
    let Some(container) = &work.container else {
        prepared.obstacle = match locate(work) {
            None => Some(Obstacle::NoProgram),
            Some(file) if !is_executable(&file) => Some(Obstacle::NotExecutable),
            Some(_) => None,
        };
        return prepared;
    };
    match docker::image_id(&container.image) {
        Ok(id) => prepared.lacks_image = id.is_none(),
        Err(error) => prepared.obstacle = Some(Obstacle::Docker(error.to_string())),
    }
    prepared.lacks_gpu_toolkit = container::can_have_gpus() == Some(false);
    prepared
}
