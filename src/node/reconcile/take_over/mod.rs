//! Takes ports out of other managers' files, and gives them back. What each file should hold follows from
//! the node's state and from the file itself, so the same step serves for apply, down and a rollback.

mod edit;
mod tell;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use crate::fabric::Mac;
use crate::node::host::managers::{self, Claim, File, Port, marks};
use crate::node::host::{Host, inventory};
use crate::plan::change::FileEdit;
use crate::plan::port_id::PortId;
use crate::plan::state::{NodeState, Taken};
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

    fn split(&self, macs: &[Mac]) -> (Vec<Port>, Vec<Port>) {
        self.ports
            .iter()
            .cloned()
            .partition(|port| port.mac.is_some_and(|mac| macs.contains(&mac)))
    }

    /// Each of `ports` with each file that it can be taken out of, and why others cannot be edited.
    fn claims(&self, ports: &[PortId]) -> (Vec<Taken>, Vec<String>) {
        let files = managers::files(self.root);
        let (ours, others) = self.split(&Vec::from_iter(ports.iter().map(|port| port.mac)));
        let mut taken = Vec::new();
        let mut refusals = Vec::new();
        for (file, port) in files
            .iter()
            .flat_map(|file| ours.iter().map(move |port| (file, port)))
        {
            match managers::claim(file, &files, std::slice::from_ref(port), &others) {
                Some(Claim::Whole | Claim::Parts(_)) => {
                    taken.extend(port.mac.map(|port| Taken {
                        manager: file.manager,
                        file: file.path.clone(),
                        port,
                    }));
                }
                Some(Claim::Entangled(why)) => refusals.push(format!(
                    "{} cannot be taken out of {}: {why}. Edit that file by hand",
                    port.names[0],
                    file.path.display()
                )),
                Some(Claim::Shared) | None => {}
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
        previous
            .fabrics
            .iter_mut()
            .for_each(|fabric| fabric.taken.retain(|taken| !claims.contains(taken)));
        for fabric in next
            .fabrics
            .iter_mut()
            .filter(|fabric| fabric.shares_a_port(ports))
        {
            fabric.taken.retain(|taken| !claims.contains(taken));
            fabric.taken.extend(claims.iter().cloned());
        }
        refusals
    }

    /// One for each file whose taken ports differ between the two.
    fn edits(&self, from: &[Taken], to: &[Taken]) -> io::Result<Vec<Edit>> {
        let differing = from
            .iter()
            .chain(to)
            .filter(|taken| from.contains(taken) != to.contains(taken));
        let concerned: BTreeSet<_> = differing
            .map(|taken| (&taken.file, taken.manager))
            .collect();
        if concerned.is_empty() {
            return Ok(Vec::new());
        }
        let unmarked = |file: File| File {
            text: marks::restore(&file.text),
            ..file
        };
        let files: Vec<File> = managers::files(self.root)
            .into_iter()
            .map(unmarked)
            .collect();
        let edit = |(path, manager): (&std::path::PathBuf, _)| {
            let macs = |all: &[Taken]| {
                Vec::from_iter(
                    all.iter()
                        .filter(|one| one.file == *path)
                        .map(|one| one.port),
                )
            };
            let (ours, others) = self.split(&macs(to));
            let (held, _) = self.split(&macs(from));
            let only = |these: &[Port], not: &[Port]| {
                these
                    .iter()
                    .filter(|port| !not.contains(port))
                    .map(|port| port.names[0].clone())
                    .collect()
            };
            let mut edit = Edit::new(manager, path, |file| {
                managers::claim(file, &files, &ours, &others)
            })?;
            edit.taking = only(&ours, &held);
            edit.giving_back = only(&held, &ours);
            Ok(edit)
        };
        concerned.into_iter().map(edit).collect()
    }

    pub fn shown(&self, from: &[Taken], to: &[Taken]) -> io::Result<Vec<FileEdit>> {
        Ok(self
            .edits(from, to)?
            .iter()
            .filter_map(Edit::shown)
            .collect())
    }

    /// Edits the files and tells their managers. Returns what the user must see to.
    pub fn change(&self, from: &[Taken], to: &[Taken]) -> io::Result<Vec<String>> {
        let edits = self.edits(from, to)?;
        edits.iter().try_for_each(tell::let_go)?;
        edits.iter().try_for_each(Edit::make)?;
        Ok(edits
            .iter()
            .filter_map(Edit::left)
            .chain(tell::read_again(&edits))
            .collect())
    }
}
