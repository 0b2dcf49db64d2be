//! Takes ports out of other managers' files, and gives them back. What each file should hold follows from
//! the node's state and from the file itself, so the same step serves for apply, down and a rollback.

mod edit;
mod tell;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use crate::fabric::Mac;
use crate::node::host::managers::{self, Claim, File, Port, marks};
use crate::node::host::{Host, inventory};
use crate::plan::change::FileEdit;
use crate::plan::port_id::PortId;
use crate::plan::state::{Manager, NodeState, Taken};
use edit::Edit;

/// The managers' files of one system, and its ports.
pub struct System<'a> {
    root: &'a Path,
    ports: Vec<Port>,
}

impl System<'_> {
    pub fn of(host: &Host) -> Self {
        Self {
            root: Path::new("/"),
            ports: inventory::managed_ports(host),
        }
    }

    /// The ports with these MAC addresses, and all the others.
    fn split(&self, macs: &[Mac]) -> (Vec<Port>, Vec<Port>) {
        self.ports
            .iter()
            .cloned()
            .partition(|port| port.mac.is_some_and(|mac| macs.contains(&mac)))
    }

    /// Each of `ports` with each of `files` that it can be taken out of.
    fn claims_in(&self, files: &[File], ports: &[PortId]) -> Vec<Taken> {
        let (ours, others) = self.split(&macs_of(ports));
        let mut taken = Vec::new();
        for file in files {
            for port in &ours {
                let claim = managers::claim(file, files, std::slice::from_ref(port), &others);
                if let (Some(Claim::Whole | Claim::Parts(_)), Some(mac)) = (claim, port.mac) {
                    taken.push(Taken {
                        manager: file.manager,
                        file: file.path.clone(),
                        port: mac,
                    });
                }
            }
        }
        taken
    }

    /// What `ports` have been taken out of, going by the files alone. That is all there is once the record is lost.
    pub fn found_taken(&self, ports: &[PortId]) -> Vec<Taken> {
        let present = self.claims_in(&managers::find(self.root).files, ports);
        let mut originals = self.unmarked_files();
        originals.extend(managers::moved_aside(self.root));
        let mut taken = self.claims_in(&originals, ports);
        taken.retain(|taken| !present.contains(taken));
        taken
    }

    /// The claims on `ports`, and what is in the way of a take-over.
    fn claims(&self, ports: &[PortId]) -> (Vec<Taken>, Vec<String>) {
        let found = managers::find(self.root);
        let taken = self.claims_in(&found.files, ports);
        let (ours, others) = self.split(&macs_of(ports));
        let mut refusals = Vec::new();
        for port in &ours {
            for obstacle in managers::obstacles(&found, port, &others) {
                refusals.push(format!(
                    "{}. Mend that file by hand, as --take-over cannot. Or name another port.",
                    obstacle.cause
                ));
            }
        }
        (taken, refusals)
    }

    /// Adds to `next` every claim on `ports`, and returns what is in the way of that.
    /// A file that claims a port again has been written anew, so `previous` no longer has it as taken.
    pub fn take(
        &self,
        previous: &mut NodeState,
        next: &mut NodeState,
        ports: &[PortId],
    ) -> Vec<String> {
        let (claims, refusals) = self.claims(ports);
        for fabric in &mut previous.fabrics {
            fabric.taken.retain(|taken| !claims.contains(taken));
        }
        for fabric in next.fabrics_on_mut(ports) {
            fabric.taken.retain(|taken| !claims.contains(taken));
            fabric.taken.extend(claims.iter().cloned());
        }
        refusals
    }

    /// An edit for each file whose taken ports differ between the two.
    fn edits(&self, from: &[Taken], to: &[Taken]) -> io::Result<Vec<Edit>> {
        let concerned: BTreeSet<(&PathBuf, Manager)> = from
            .iter()
            .chain(to)
            .filter(|taken| from.contains(taken) != to.contains(taken))
            .map(|taken| (&taken.file, taken.manager))
            .collect();
        let mut edits = Vec::new();
        if concerned.is_empty() {
            return Ok(edits);
        }
        let files = self.unmarked_files();
        for (path, manager) in concerned {
            let (ours, others) = self.split(&taken_out_of(path, to));
            let (held, _) = self.split(&taken_out_of(path, from));
            let mut edit = Edit::new(manager, path, |file| {
                managers::claim(file, &files, &ours, &others)
            })?;
            edit.taking = names_except(&ours, &held);
            edit.giving_back = names_except(&held, &ours);
            edits.push(edit);
        }
        Ok(edits)
    }

    /// The managers' files, as they would be without hopring's marks.
    fn unmarked_files(&self) -> Vec<File> {
        let mut files = managers::find(self.root).files;
        for file in &mut files {
            file.text = marks::restore(&file.text);
        }
        files
    }

    pub fn shown(&self, from: &[Taken], to: &[Taken]) -> io::Result<Vec<FileEdit>> {
        let edits = self.edits(from, to)?;
        Ok(edits.iter().filter_map(Edit::shown).collect())
    }

    /// Edits the files and tells their managers. Returns what the user must see to.
    pub fn change(&self, from: &[Taken], to: &[Taken]) -> io::Result<Vec<String>> {
        let edits = self.edits(from, to)?;
        for edit in &edits {
            tell::let_go(edit)?;
        }
        for edit in &edits {
            edit.make()?;
        }
        let mut notes: Vec<String> = edits.iter().filter_map(Edit::left).collect();
        notes.extend(tell::read_again(&edits));
        Ok(notes)
    }
}

fn macs_of(ports: &[PortId]) -> Vec<Mac> {
    ports.iter().map(|port| port.mac).collect()
}

/// The ports among `all` that are taken out of this file.
fn taken_out_of(file: &Path, all: &[Taken]) -> Vec<Mac> {
    all.iter()
        .filter(|taken| taken.file == file)
        .map(|taken| taken.port)
        .collect()
}

fn names_except(ports: &[Port], except: &[Port]) -> Vec<String> {
    ports
        .iter()
        .filter(|port| !except.contains(port))
        .map(|port| port.names[0].clone())
        .collect()
}
