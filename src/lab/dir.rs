//! A lab's folder: which files in it are the lab's, and how they come and go.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::card::Card;
use super::hardware::{Hardware, MAX_GUESTS};
use super::preset;
use crate::error::{Context, Error, Result};

const TOPOLOGY: &str = "topology.yaml";
pub(super) const SSH_CONFIG: &str = "ssh_config";
const STATE: &str = "lab-state";
const HARDWARE: &str = "hardware.json";
/// Marks a state folder as a lab's. It holds the number of folders that were made to reach it.
pub const MARKER: &str = "hopring-lab";

#[derive(Clone)]
pub struct LabDir(PathBuf);

impl LabDir {
    pub fn new(path: &Path) -> Result<Self> {
        let absolute = std::path::absolute(path)
            .map_err(|cause| Error::bad_input(format!("{path:?}: {cause}")))?;
        Ok(Self(absolute.canonicalize().unwrap_or(absolute)))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn topology(&self) -> PathBuf {
        self.0.join(TOPOLOGY)
    }

    pub fn ssh_config(&self) -> PathBuf {
        self.0.join(SSH_CONFIG)
    }

    /// Disks, keys, logs and sockets.
    pub fn state(&self) -> PathBuf {
        self.0.join(STATE)
    }

    pub fn write_topology(&self, text: &str) -> Result<()> {
        fs::write(self.topology(), text).context(format!("writing {}", self.topology().display()))
    }

    pub fn write_hardware(&self, hardware: &Hardware) -> Result<()> {
        fs::write(
            self.state().join(HARDWARE),
            serde_json::json!(hardware).to_string(),
        )
        .context("listing the lab's nodes")
    }

    /// A lab folder that the first release made has no list. It is a preset, and its supervisor refuses the nodes that it lacks.
    pub fn hardware(&self) -> Result<Hardware> {
        match fs::read(self.state().join(HARDWARE)) {
            Ok(bytes) => {
                serde_json::from_slice(&bytes).context("reading the list of the lab's nodes")
            }
            Err(error) if error.kind() == ErrorKind::NotFound || !self.has_lab() => {
                Ok(preset::hardware(MAX_GUESTS, Card::Plain))
            }
            Err(error) => Err(error).context("reading the list of the lab's nodes"),
        }
    }

    pub fn has_lab(&self) -> bool {
        self.state().join(MARKER).is_file()
    }

    /// Refuses a folder in which a new lab would overwrite something, or which ssh could not be told about.
    pub fn check_free(&self) -> Result<()> {
        if self
            .0
            .to_str()
            .is_none_or(|text| text.contains(char::is_control) || text.contains("${"))
        {
            return Err(
                self.refusal("an ssh_config file cannot name this folder. Choose a plainer name.")
            );
        }
        if self.has_lab() {
            return Err(self.refusal(
                "there is a lab here already. End it with hopring lab down, or choose another folder.",
            ));
        }
        if self.0.exists() && !self.0.is_dir() {
            return Err(self.refusal("not a folder. Choose another name."));
        }
        for name in [TOPOLOGY, SSH_CONFIG, STATE] {
            if self.0.join(name).symlink_metadata().is_ok() {
                return Err(self.refusal(&format!(
                    "the lab would overwrite {name}. Move it, or choose another folder."
                )));
            }
        }
        Ok(())
    }

    fn refusal(&self, why: &str) -> Error {
        Error::bad_input(format!("{}: {why}", self.0.display()))
    }

    /// Makes the state folder. Of two labs started in one folder at once, only one gets past this.
    pub fn claim(&self) -> Result<()> {
        self.check_free()?;
        let made = self
            .0
            .ancestors()
            .take_while(|folder| !folder.exists())
            .count();
        let doing = format!("creating {}", self.state().display());
        fs::create_dir_all(&self.0).context(&doing)?;
        DirBuilder::new()
            .mode(0o700)
            .create(self.state())
            .context(&doing)?;
        fs::write(self.state().join(MARKER), made.to_string()).context(&doing)
    }

    /// Removes the lab's files, and then the folders made for it if they are empty.
    pub fn remove(&self) -> Result<()> {
        let marker = fs::read_to_string(self.state().join(MARKER)).unwrap_or_default();
        let made: usize = marker.parse().unwrap_or(0);
        let doing = format!("removing the lab's files from {}", self.0.display());
        unless_absent(fs::remove_file(self.topology())).context(&doing)?;
        unless_absent(fs::remove_file(self.ssh_config())).context(&doing)?;
        unless_absent(fs::remove_dir_all(self.state())).context(&doing)?;
        for folder in self.0.ancestors().take(made) {
            if fs::remove_dir(folder).is_err() {
                break;
            }
        }
        Ok(())
    }
}

/// The outcome of a removal, in which a file that was not there is no failure.
fn unless_absent(removed: io::Result<()>) -> io::Result<()> {
    match removed {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_with_the_users_topology_is_refused() {
        let temp = tempfile::tempdir().unwrap();
        fs::write(temp.path().join(TOPOLOGY), "mine").unwrap();
        let error = LabDir::new(temp.path()).unwrap().claim().unwrap_err();
        assert!(
            error.message.contains("would overwrite topology.yaml"),
            "{error}"
        );
        assert_eq!(fs::read_dir(temp.path()).unwrap().count(), 1);
    }

    #[test]
    fn removal_takes_only_what_the_lab_made() {
        let temp = tempfile::tempdir().unwrap();
        let dir = LabDir::new(&temp.path().join("a/b/c")).unwrap();
        dir.claim().unwrap();
        fs::write(dir.topology(), "").unwrap();
        fs::write(temp.path().join("a/run.json"), "").unwrap();
        dir.remove().unwrap();
        assert!(!temp.path().join("a/b").exists());
        assert!(temp.path().join("a/run.json").exists());

        let existing = temp.path().join("empty");
        fs::create_dir(&existing).unwrap();
        let dir = LabDir::new(&existing).unwrap();
        dir.claim().unwrap();
        dir.remove().unwrap();
        assert_eq!(fs::read_dir(existing).unwrap().count(), 0);
    }
}
