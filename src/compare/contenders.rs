//! Turns the command line's arguments into named sides.

use std::ffi::OsStr;
use std::fmt::Display;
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

    fn name(&self, whole_path: bool) -> String {
        let shown = match self.path.file_name() {
            Some(file_name) if !whole_path => file_name,
            _ => self.path.as_os_str(),
        };
        let mut name = shown.to_string_lossy().into_owned();
        if let Some(number) = self.choice.setup {
            name += &format!(":{number}");
        }
        if self.choice.tcp {
            name += ":tcp";
        }
        name
    }

    fn refuse(&self, cause: impl Display) -> Error {
        Error::bad_input(format!("{}: {cause}", self.path.display()))
    }

    fn load(&self, name: &str) -> Result<Contender> {
        let text = files::read(&self.path, record::MAX_BYTES)?;
        // Every document of hopring's states its kind, and neither perftest's JSON nor iperf3's does.
        let is_hoprings = text.trim_start().starts_with('{') && text.contains("\"kind\"");
        if !is_hoprings {
            let import =
                import::parse(&text, self.choice).map_err(|refusal| self.refuse(refusal))?;
            return Ok(Contender::of_import(name, import));
        }
        if let Some(number) = self.choice.setup {
            return Err(self.refuse(format!(
                "a run file has only one set-up. Leave out :{number}."
            )));
        }
        let run = record::parse(&text, &self.path)?;
        Contender::of_run(name, run, self.choice.tcp).map_err(|cause| self.refuse(cause))
    }
}

/// The sides, each under the shortest name that tells it from the others.
pub fn load(sources: &[Source]) -> Result<Vec<Contender>> {
    let mut sides = Vec::new();
    for (index, source) in sources.iter().enumerate() {
        sides.push(source.load(&unique_name(sources, index))?);
    }
    Ok(sides)
}

fn unique_name(sources: &[Source], index: usize) -> String {
    let source = &sources[index];
    for whole_path in [false, true] {
        let name = source.name(whole_path);
        let namesakes = sources
            .iter()
            .filter(|other| other.name(whole_path) == name)
            .count();
        if namesakes == 1 {
            return name;
        }
    }
    format!("{} #{}", source.name(false), index + 1)
}
