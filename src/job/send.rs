//! Copies a job's files into its own folder on each node.

use std::ffi::OsString;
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

/// Reads the paths that the user gave.
pub fn parcels(topology: &Topology, paths: &[OsString]) -> Result<Vec<Origin>> {
    let mut parcels: Vec<Origin> = Vec::new();
    for path in paths {
        let origin = Origin::parse(topology, path).map_err(|mut error| {
            error.message.insert_str(0, "--send ");
            error
        })?;
        if parcels.iter().any(|other| other.name == origin.name) {
            return Err(Error::bad_input(format!(
                "--send {}: another --send has the same name, and one would replace the other.",
                path.display()
            )));
        }
        parcels.push(origin);
    }
    Ok(parcels)
}

/// It is an error unless every node has all of them.
pub async fn send(
    cluster: &mut Cluster,
    nodes: &[NodeId],
    job: &str,
    parcels: Vec<Origin>,
    say: &dyn Fn(&str),
) -> Result<()> {
    for parcel in parcels {
        cluster.connect_too(parcel.node).await;
        let mut place = folder(job);
        // A folder that has no name, as `.` has not, becomes the job's folder itself.
        place.extend(&parcel.name);
        let order = Order {
            origin: &parcel.on_this_node(cluster).await,
            place: place.as_os_str(),
            file_name: None,
            nodes,
            doubts_all: false,
        };
        let (_, copied) = spread::spread(cluster, &order).await?;
        for warning in &copied.warnings {
            say(&format!("warning: {warning}"));
        }
        if !copied.failures().is_empty() {
            return Err(Error::could_not_run(copied.failures().join("\n")));
        }
    }
    Ok(())
}
