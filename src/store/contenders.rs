//! Turns the command line's arguments into named sides.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::record;
use crate::analysis::compare::{Contender, import};
use crate::error::{Error, Result};
use crate::files;

const TCP_SUFFIX: &str = ":tcp";

pub struct Source {
    pub path: PathBuf,
    tcp: bool,
}

impl Source {
    /// `FILE` or `FILE:tcp`. A file whose own name ends like that is taken as it is.
    pub fn new(argument: &Path) -> Self {
        match argument.as_os_str().as_bytes().strip_suffix(TCP_SUFFIX.as_bytes()) {
            Some(path) if !argument.exists() => Self { path: OsStr::from_bytes(path).into(), tcp: true },
            _ => Self { path: argument.into(), tcp: false },
        }
    }

    fn name(&self, whole: bool) -> String {
        let shown = self.path.file_name().filter(|_| !whole).unwrap_or(self.path.as_os_str());
        format!("{}{}", shown.to_string_lossy(), if self.tcp { TCP_SUFFIX } else { "" })
    }

    fn load(&self, name: &str) -> Result<Contender> {
        let text = files::read(&self.path, record::MAX_BYTES)?;
        let side = if text.trim_start().starts_with('{') {
            Contender::of_run(name, record::parse(&text, &self.path)?, self.tcp)
        } else {
            import::parse(&text).and_then(|import| Contender::of_import(name, import, self.tcp))
        };
        side.map_err(|cause| Error::bad_input(format!("{}: {cause}", self.path.display())))
    }
}

/// The sides, each under the shortest name that tells it from the others.
pub fn load(sources: &[Source]) -> Result<Vec<Contender>> {
    let load = |(index, source): (usize, &Source)| {
        let unique =
            |&whole: &bool| sources.iter().filter(|other| other.name(whole) == source.name(whole)).count() == 1;
        let name = [false, true].into_iter().find(unique).map(|whole| source.name(whole));
        source.load(&name.unwrap_or_else(|| format!("{} #{}", source.name(false), index + 1)))
    };
    sources.iter().enumerate().map(load).collect()
}
