//! `hopring discover`: from a list of hosts to a topology file that `plan` accepts.
//!
//! Only [`survey`] talks to the nodes: it sends beacons from their spare ports, and gathers [`Sightings`].
//! The rest is pure. `spare` picks those ports, `cabling` finds the layout, `choices` lists the drafts to try,
//! `addresses` and `file` write each draft, and `left_out` says what the one that is accepted omits.

mod addresses;
mod cabling;
mod choices;
mod file;
mod forecast;
mod hostfile;
pub mod hosts;
mod inventory;
mod left_out;
mod mesh;
#[cfg(test)]
mod properties_tests;
mod services;
mod shape;
mod sightings;
mod spare;
pub mod survey;
#[cfg(test)]
mod tests;
mod unused;

use crate::error::{Error, Exit, Result};
use crate::fabric::{self, Topology, Transit};
use addresses::Addresses;
use cabling::Cabling;
use choices::Choices;
use forecast::Forecast;
pub use sightings::Sightings;

#[derive(Debug)]
pub struct Discovered {
    /// The file, which ends with `left_out` as comments.
    pub text: String,
    /// What is on the nodes but not in the file, each with the reason.
    pub left_out: Vec<String>,
}

/// Whether the cables join all the nodes.
pub fn makes_a_fabric(hosts: &Topology, sightings: &Sightings) -> bool {
    Cabling::of(hosts, sightings).is_ok()
}

/// The best draft that the reader and `check` accept. `check` refuses with [`Exit::BadInput`], as `plan` does.
/// `hosts` supplies the nodes' names and the way to them.
pub async fn topology_file(
    hosts: &Topology,
    sightings: &Sightings,
    transit: Option<Transit>,
    mut check: impl AsyncFnMut(Topology) -> Result<Forecast>,
) -> Result<Discovered> {
    let cabling = Cabling::of(hosts, sightings).map_err(|message| Error {
        exit: Exit::Fault,
        message,
    })?;
    let mut refused: Vec<(Choices, String)> = Vec::new();
    let mut tried: Vec<String> = Vec::new();
    for choices in choices::best_first(sightings, &cabling, transit)? {
        let addresses = Addresses::of(sightings, &cabling, choices.keep);
        let writer = file::Writer {
            hosts,
            sightings,
            cabling: &cabling,
            addresses: &addresses,
            choices: &choices,
        };
        let draft = writer.text(None);
        if tried.contains(&draft) {
            continue;
        }
        match complete(&writer, &mut check).await {
            Ok((text, topology)) => {
                let left_out =
                    left_out::all(hosts, sightings, &cabling, &topology, &choices, &refused);
                return Ok(Discovered {
                    text: text + &file::left_out(&left_out),
                    left_out,
                });
            }
            Err(error) if error.exit == Exit::BadInput => refused.push((choices, error.message)),
            Err(error) => return Err(error),
        }
        tried.push(draft);
    }
    let why = refused.pop().map(|(_, why)| why).unwrap_or_default();
    Err(Error {
        exit: Exit::Fault,
        message: format!("hopring plan would refuse the fabric that was found:\n{why}"),
    })
}

/// Has a draft checked, and opens the firewalls in it if they would block a job.
async fn complete(
    writer: &file::Writer<'_>,
    check: &mut impl AsyncFnMut(Topology) -> Result<Forecast>,
) -> Result<(String, Topology)> {
    let mut text = writer.text(None);
    let forecast = check(read(&text)?).await?;
    if let Some(why) = &forecast.why_open_firewall {
        text = writer.text(Some(why));
        check(read(&text)?).await?;
    }
    let topology = read(&text)?;
    Ok((text, topology))
}

fn read(draft: &str) -> Result<Topology> {
    fabric::parse(draft, "the draft".as_ref())
}
