//! Copies a job's files into its own folder on each node.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::cluster::Cluster;
use crate::copy::origin::Origin;
use crate::copy::spread::{self, Order};
use crate::error::{Error, Result};
use crate::fabric::{NodeId, Topology};

/// In the home folder. Results are written there, so hopring never removes it.
pub fn folder(job: &str) -> PathBuf {
    Path::new("hopring-jobs").join(job)
}

pub struct Parcel {
    origin: Origin,
    /// Its name in the job's folder. A folder that has none, as `.` has not, becomes the job's folder itself.
    name: Option<OsString>,
}

/// Reads the paths that the user gave.
pub fn parcels(topology: &Topology, paths: &[OsString]) -> Result<Vec<Parcel>> {
    let mut parcels: Vec<Parcel> = Vec::new();
    for path in paths {
        let origin = Origin::parse(topology, path).map_err(|mut error| {
            error.message.insert_str(0, "--send ");
            error
        })?;
        // A link here keeps the name by which it was given.
        let given = match origin.node {
            Some(_) => &origin.path,
            None => path,
        };
        let name = Path::new(given).file_name().map(OsStr::to_owned);
        if parcels.iter().any(|other| other.name == name) {
            return Err(Error::bad_input(format!(
                "--send {}: another --send has the same name, and one would replace the other.",
                path.display()
            )));
        }
        parcels.push(Parcel { origin, name });
    }
    Ok(parcels)
}

/// It is an error unless every node has all of them.
pub async fn send(
    cluster: &mut Cluster,
    nodes: &[NodeId],
    job: &str,
    parcels: Vec<Parcel>,
    say: &dyn Fn(&str),
) -> Result<()> {
    for parcel in parcels {
        cluster.connect_too(parcel.origin.node).await;
        let mut place = folder(job);
        place.extend(parcel.name);
        let order = Order {
            origin: &parcel.origin.on_this_node(cluster).await,
            place: place.as_os_str(),
            nodes,
            doubts_all: false,
        };
        let copied = spread::spread(cluster, &order).await?;
        for warning in &copied.warnings {
            say(&format!("warning: {warning}"));
        }
        if !copied.failures().is_empty() {
            return Err(Error::could_not_run(copied.failures().join("\n")));
        }
    }
    Ok(())
}
