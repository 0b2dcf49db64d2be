//! One change to one of another manager's files.
//!
//! The original stays beside it under a hidden name, as the same inode. So it keeps its owner, mode, times and
//! labels, its secrets go nowhere else, and giving it back is a rename that needs no free disk.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use crate::files::sync_folder;
use crate::node::host::managers::{Claim, File, marks, netplan};
use crate::node::reconcile::files;
use crate::plan::change::FileEdit;
use crate::plan::state::Manager;

/// A line with one of these in it is not shown.
const SECRETS: [&str; 5] = ["pass", "psk", "secret", "key", "token"];

pub struct Edit {
    pub manager: Manager,
    path: PathBuf,
    step: Step,
    /// The ports that leave the file, and those that return to it.
    pub taking: Vec<String>,
    pub giving_back: Vec<String>,
}

enum Step {
    Nothing,
    MoveAside,
    /// The text with the ports commented out. Unless the file is marked already, it is the original.
    Rewrite {
        text: Vec<u8>,
        is_original: bool,
    },
    PutBack,
    /// Someone has edited the rest of the file. This is their text with hopring's marks gone.
    Unmark(Vec<u8>),
    /// Someone has replaced or deleted the file, which is then theirs.
    LeaveAside,
}

impl Edit {
    /// `claim` says what is to be out of the file, given the text that it would have without hopring.
    pub fn new(
        manager: Manager,
        path: &Path,
        claim: impl Fn(&File) -> Option<Claim>,
    ) -> io::Result<Self> {
        let present = read(path)?;
        let original = read(&aside(path))?;
        let is_moved_whole = !matches!(manager, Manager::Netplan | Manager::Ifupdown);
        let theirs = present
            .as_deref()
            .map(marks::restore)
            .or_else(|| original.clone().filter(|_| is_moved_whole));
        let is_marked = present.is_some() && present != theirs;
        let file = theirs.clone().map(|text| File {
            manager,
            path: path.into(),
            text,
        });
        let step = match (file.as_ref().and_then(claim), theirs) {
            (Some(Claim::Whole), _) if present.is_some() => Step::MoveAside,
            (Some(Claim::Whole), _) => Step::Nothing,
            (Some(Claim::Parts(parts)), Some(text)) => {
                let text = marks::comment_out(&text, &parts);
                if present.as_ref() == Some(&text) {
                    Step::Nothing
                } else {
                    Step::Rewrite {
                        text,
                        is_original: !is_marked,
                    }
                }
            }
            (_, theirs) if original.is_some() && theirs == original => Step::PutBack,
            (_, Some(text))
                if is_marked && (manager != Manager::Netplan || netplan::is_sound(&text)) =>
            {
                Step::Unmark(text)
            }
            _ if original.is_some() => Step::LeaveAside,
            _ => Step::Nothing,
        };
        Ok(Self {
            manager,
            path: path.into(),
            step,
            taking: Vec::new(),
            giving_back: Vec::new(),
        })
    }

    pub fn make(&self) -> io::Result<()> {
        self.write()
            .map_err(|error| io::Error::other(format!("changing {}: {error}", self.path.display())))
    }

    fn write(&self) -> io::Result<()> {
        let (path, original) = (&self.path, &aside(&self.path));
        match &self.step {
            Step::Nothing | Step::LeaveAside => return Ok(()),
            Step::MoveAside => make_room(path).and_then(|()| fs::rename(path, original))?,
            Step::Rewrite { text, is_original } => {
                if *is_original {
                    make_room(path).and_then(|()| fs::hard_link(path, original))?;
                }
                replace(path, text)?;
            }
            // A rename between two names of one inode does nothing, and an edit that was cut short leaves such names.
            Step::PutBack => fs::rename(original, path).and_then(|()| files::remove(original))?,
            Step::Unmark(text) => replace(path, text).and_then(|()| files::remove(original))?,
        }
        sync_folder(path.parent().unwrap_or(path))
    }

    /// The ports that leave the file by this edit.
    pub fn takes(&self) -> &[String] {
        if matches!(self.step, Step::Nothing) {
            &[]
        } else {
            &self.taking
        }
    }

    /// Whether the manager has the ports in its files again.
    pub fn gives_back(&self) -> bool {
        !self.giving_back.is_empty() && !matches!(self.step, Step::LeaveAside | Step::Nothing)
    }

    pub fn shown(&self) -> Option<FileEdit> {
        let original = aside(&self.path);
        let (what, lines) = match &self.step {
            Step::Nothing => return None,
            Step::MoveAside => (format!("rename it to {}", original.display()), Vec::new()),
            Step::Rewrite { text, .. } => {
                ("have these lines commented out".into(), marks::marked(text))
            }
            Step::PutBack => ("put it back as it was".into(), Vec::new()),
            Step::Unmark(_) => (
                "uncomment the ports, and keep the edits made since".into(),
                Vec::new(),
            ),
            Step::LeaveAside => (
                format!(
                    "leave it, as it has been replaced. The original stays in {}",
                    original.display()
                ),
                Vec::new(),
            ),
        };
        let veiled = |line: String| match SECRETS
            .iter()
            .any(|word| line.to_lowercase().contains(word))
        {
            true => "(a line that may hold a secret)".into(),
            false => line,
        };
        Some(FileEdit {
            file: self.path.display().to_string(),
            what,
            lines: lines.into_iter().map(veiled).collect(),
        })
    }

    pub fn left(&self) -> Option<String> {
        let (path, original) = (self.path.display(), aside(&self.path));
        matches!(self.step, Step::LeaveAside).then(|| {
            format!(
                "{path} has been replaced since the take-over, and is left as it is. The original is {}",
                original.display()
            )
        })
    }
}

fn aside(path: &Path) -> PathBuf {
    path.with_file_name(format!(
        ".{}.before-hopring",
        path.file_name().unwrap_or_default().display()
    ))
}

fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        text => text
            .map(Some)
            .map_err(|error| io::Error::other(format!("reading {}: {error}", path.display()))),
    }
}

/// An original from an earlier take-over that was never given back gets a number, and is not lost.
fn make_room(path: &Path) -> io::Result<()> {
    let original = aside(path);
    match read(&original)? {
        None => Ok(()),
        earlier if earlier == read(path)? => fs::remove_file(original),
        Some(_) => {
            let numbered =
                (1..).map(|number| PathBuf::from(format!("{}.{number}", original.display())));
            fs::rename(
                &original,
                numbered
                    .into_iter()
                    .find(|name| !name.exists())
                    .expect("they never end"),
            )
        }
    }
}

fn replace(path: &Path, text: &[u8]) -> io::Result<()> {
    let before = fs::metadata(path)?;
    files::write(path, before.mode(), text)?;
    chown(path, Some(before.uid()), Some(before.gid()))?;
    fs::set_permissions(path, Permissions::from_mode(before.mode()))
}
