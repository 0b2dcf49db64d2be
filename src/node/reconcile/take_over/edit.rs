//! One change to one of another manager's files.
//!
//! The original stays beside it under a hidden name, as the same inode. So it keeps its owner, mode, times and
//! labels, its secrets go nowhere else, and giving it back is a rename that needs no free disk.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use crate::files::sync_folder;
use crate::node::host::managers::{Claim, File, aside, marks, netplan};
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

impl Step {
    fn choose(
        manager: Manager,
        path: &Path,
        claim: impl Fn(&File) -> Option<Claim>,
    ) -> io::Result<Self> {
        let present = read(path)?;
        let original = read(&aside(path))?;
        let is_moved_whole = !matches!(manager, Manager::Netplan | Manager::Ifupdown);
        // The text that the file would have without hopring.
        let text = match (&present, &original) {
            (Some(present), _) => marks::restore(present),
            (None, Some(original)) if is_moved_whole => original.clone(),
            (None, Some(_)) => return Ok(Self::LeaveAside),
            (None, None) => return Ok(Self::Nothing),
        };
        let is_marked = present.as_ref().is_some_and(|present| *present != text);
        let file = File {
            manager,
            path: path.into(),
            text,
        };
        Ok(match claim(&file) {
            Some(Claim::Whole) if present.is_some() => Self::MoveAside,
            Some(Claim::Whole) => Self::Nothing,
            Some(Claim::Parts(parts)) => {
                let text = marks::comment_out(&file.text, &parts);
                if present.as_ref() == Some(&text) {
                    Self::Nothing
                } else {
                    Self::Rewrite {
                        text,
                        is_original: !is_marked,
                    }
                }
            }
            _ => Self::to_give_back(file, original.as_deref(), is_marked),
        })
    }

    /// The step for a file out of which nothing is to be taken. `file` is without hopring's marks.
    fn to_give_back(file: File, original: Option<&[u8]>, is_marked: bool) -> Self {
        if original == Some(file.text.as_slice()) {
            Self::PutBack
        } else if is_marked && (file.manager != Manager::Netplan || netplan::is_sound(&file.text)) {
            Self::Unmark(file.text)
        } else if original.is_some() {
            Self::LeaveAside
        } else {
            Self::Nothing
        }
    }
}

impl Edit {
    /// `claim` says what is to be out of the file, given the text that it would have without hopring.
    pub fn new(
        manager: Manager,
        path: &Path,
        claim: impl Fn(&File) -> Option<Claim>,
    ) -> io::Result<Self> {
        Ok(Self {
            manager,
            path: path.into(),
            step: Step::choose(manager, path, claim)?,
            taking: Vec::new(),
            giving_back: Vec::new(),
        })
    }

    pub fn make(&self) -> io::Result<()> {
        self.write()
            .map_err(|error| io::Error::other(format!("changing {}: {error}", self.path.display())))
    }

    fn write(&self) -> io::Result<()> {
        let path = &self.path;
        let original = &aside(path);
        match &self.step {
            Step::Nothing | Step::LeaveAside => return Ok(()),
            Step::MoveAside => {
                make_room(path)?;
                fs::rename(path, original)?;
            }
            Step::Rewrite { text, is_original } => {
                if *is_original {
                    make_room(path)?;
                    fs::hard_link(path, original)?;
                }
                replace(path, text)?;
            }
            Step::PutBack => {
                fs::rename(original, path)?;
                // A rename between two names of one inode does nothing, and an edit that was cut short leaves such names.
                files::remove(original)?;
            }
            Step::Unmark(text) => {
                replace(path, text)?;
                files::remove(original)?;
            }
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
        Some(FileEdit {
            file: self.path.display().to_string(),
            what,
            lines: lines.into_iter().map(veiled).collect(),
        })
    }

    /// The note for the user, if the original stays aside.
    pub fn left(&self) -> Option<String> {
        if !matches!(self.step, Step::LeaveAside) {
            return None;
        }
        Some(format!(
            "{} has been replaced since the take-over, and is left as it is. The original is {}",
            self.path.display(),
            aside(&self.path).display()
        ))
    }
}

fn veiled(line: String) -> String {
    let lowercase = line.to_lowercase();
    if SECRETS.iter().any(|word| lowercase.contains(word)) {
        return "(a line that may hold a secret)".into();
    }
    line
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
    let Some(earlier) = read(&original)? else {
        return Ok(());
    };
    if Some(earlier) == read(path)? {
        return fs::remove_file(original);
    }
    let mut number = 1;
    loop {
        let numbered = PathBuf::from(format!("{}.{number}", original.display()));
        if !numbered.exists() {
            return fs::rename(&original, numbered);
        }
        number += 1;
    }
}

fn replace(path: &Path, text: &[u8]) -> io::Result<()> {
    let before = fs::metadata(path)?;
    files::write(path, before.mode(), text)?;
    chown(path, Some(before.uid()), Some(before.gid()))?;
    fs::set_permissions(path, Permissions::from_mode(before.mode()))
}
