//! Turns the command line's arguments into named sides.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Contender;
use super::import::{self, Choice};
use crate::error::{Error, Result};
use crate::files;
use crate::store::record;

pub struct Source {
    pub path: PathBuf,
    choice: Choice,
}

impl Source {
    /// `FILE`, `FILE:tcp`, `FILE:2` or `FILE:2:tcp`. A file whose own name ends like that is taken as it is.
    pub fn new(argument: &Path) -> Self {
        let mut source = Self {
            path: argument.into(),
            choice: Choice::default(),
        };
        while !source.path.exists() {
            let bytes = source.path.as_os_str().as_bytes();
            let Some(colon) = bytes.iter().rposition(|byte| *byte == b':') else {
                break;
            };
            match str::from_utf8(&bytes[colon + 1..]).unwrap_or_default() {
                "tcp" if !source.choice.tcp => source.choice.tcp = true,
                suffix => match suffix.parse() {
                    Ok(number) if source.choice.setup.is_none() => {
                        source.choice.setup = Some(number)
                    }
                    _ => break,
                },
            }
            source.path = OsStr::from_bytes(&bytes[..colon]).into();
        }
        source
    }

    fn name(&self, whole: bool) -> String {
        let shown = self
            .path
            .file_name()
            .filter(|_| !whole)
            .unwrap_or(self.path.as_os_str());
        let setup = self
            .choice
            .setup
            .map(|number| format!(":{number}"))
            .unwrap_or_default();
        format!(
            "{}{setup}{}",
            shown.to_string_lossy(),
            if self.choice.tcp { ":tcp" } else { "" }
        )
    }

    fn load(&self, name: &str) -> Result<Contender> {
        let text = files::read(&self.path, record::MAX_BYTES)?;
        let refuse = |cause: String| Error::bad_input(format!("{}: {cause}", self.path.display()));
        // Every document of hopring's states its kind, and neither perftest's JSON nor iperf3's does.
        if !(text.trim_start().starts_with('{') && text.contains("\"kind\"")) {
            let import =
                import::parse(&text, self.choice).map_err(|refusal| refuse(refusal.to_string()))?;
            return Ok(Contender::of_import(name, import));
        }
        if let Some(number) = self.choice.setup {
            return Err(refuse(format!(
                "a run file has only one set-up. Leave out :{number}."
            )));
        }
        Contender::of_run(name, record::parse(&text, &self.path)?, self.choice.tcp).map_err(refuse)
    }
}

/// The sides, each under the shortest name that tells it from the others.
pub fn load(sources: &[Source]) -> Result<Vec<Contender>> {
    let load = |(index, source): (usize, &Source)| {
        let unique = |&whole: &bool| {
            sources
                .iter()
                .filter(|other| other.name(whole) == source.name(whole))
                .count()
                == 1
        };
        let name = [false, true]
            .into_iter()
            .find(unique)
            .map(|whole| source.name(whole));
        source.load(&name.unwrap_or_else(|| format!("{} #{}", source.name(false), index + 1)))
    };
    sources.iter().enumerate().map(load).collect()
}
