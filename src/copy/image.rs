//! Copies a container image: Docker saves it to a file, that is copied as any other, and each node's Docker loads it.

use std::ffi::{OsStr, OsString};
use std::time::Instant;

use futures_util::future::join_all;

use super::machine::Machine;
use super::origin::Origin;
use super::outcome::{Copied, NodeCopy};
use super::spread::{self, Order};
use crate::cluster::Cluster;
use crate::error::{Context, Error, Result};
use crate::fabric::NodeId;
use crate::node::protocol::copy::{Discard, ImageId, LoadImage, SaveImage};
use crate::progress::Progress;
use crate::ssh::remote::{Answer, NodeError};

/// In the home folder, where the file is kept until it has been loaded.
const FOLDER: &str = ".cache/hopring";

/// The id that each node has under the image's name.
type Ids = Vec<(NodeId, Answer<Option<String>>)>;

/// The image is that of the node `from`. Without one it is the controller's or, if that has none, the nodes'.
pub async fn copy(
    cluster: &Cluster,
    image: &str,
    from: Option<NodeId>,
    nodes: &[NodeId],
) -> Result<Copied> {
    let start = Instant::now();
    let answers = join_all(nodes.iter().map(|node| id_on(cluster, *node, image))).await;
    let ids: Ids = nodes.iter().copied().zip(answers).collect();
    let (holder, id) = choose_source(cluster, image, from, &ids).await?;

    // Docker would save every tag of a name that has none.
    let last_part = image.rsplit('/').next().unwrap_or(image);
    let mut image = image.to_owned();
    if !last_part.contains([':', '@']) && !id.starts_with(&format!("sha256:{image}")) {
        image += ":latest";
    }

    let mut copies = Vec::new();
    let mut lacking = Vec::new();
    for (node, answer) in ids {
        let name = cluster.name(node);
        match answer {
            Ok(Some(own)) if own == id => copies.push(NodeCopy {
                name: name.into(),
                ..NodeCopy::default()
            }),
            Ok(_) => lacking.push(node),
            Err(cause) => copies.push(NodeCopy::failed(name, cause)),
        }
    }
    if !lacking.is_empty() {
        let hash = blake3::hash(id.as_bytes()).to_hex();
        let file = OsString::from(format!("{FOLDER}/image-{}.tar", &hash[..16]));
        copies.extend(send(cluster, &image, holder, &file, &lacking).await?);
    }
    copies.sort_by_key(|copy| cluster.topology.position(&copy.name));
    Ok(Copied::new(copies, Vec::new(), start.elapsed()))
}

async fn id_on(cluster: &Cluster, node: NodeId, image: &str) -> Answer<Option<String>> {
    let machine = Machine::Node(cluster.remote(node)?);
    machine.ask(ImageId(image.into())).await
}

/// The image's id, and a node that has it unless only the controller does.
async fn choose_source(
    cluster: &Cluster,
    image: &str,
    from: Option<NodeId>,
    ids: &Ids,
) -> Result<(Option<NodeId>, String)> {
    if let Some(node) = from {
        let name = cluster.name(node);
        return match id_on(cluster, node, image).await.context(name)? {
            Some(id) => Ok((from, id)),
            None => Err(Error::bad_input(format!("{name} has no image {image}."))),
        };
    }
    let mut holders = Vec::new();
    for (node, answer) in ids {
        if let Ok(Some(id)) = answer {
            holders.push((*node, id));
        }
    }
    // The controller need have no Docker.
    if let Ok(Some(own)) = Machine::here().ask(ImageId(image.into())).await {
        let holder = holders.iter().find(|(_, id)| **id == own);
        return Ok((holder.map(|(node, _)| *node), own));
    }
    let Some(&(first, id)) = holders.first() else {
        return Err(Error::bad_input(format!(
            "no Docker here or on the nodes gives an image {image}. Pull or build it on one of them."
        )));
    };
    if let Some((other, _)) = holders.iter().find(|(_, other)| *other != id) {
        let [first, other] = [first, *other].map(|node| cluster.name(node));
        return Err(Error::bad_input(format!(
            "{first} and {other} have different images {image}. Choose one with --from."
        )));
    }
    Ok((Some(first), id.clone()))
}

async fn send(
    cluster: &Cluster,
    image: &str,
    holder: Option<NodeId>,
    file: &OsStr,
    nodes: &[NodeId],
) -> Result<Vec<NodeCopy>> {
    let source = match holder {
        Some(node) => Machine::Node(cluster.remote(node).context(cluster.name(node))?),
        None => Machine::here(),
    };
    let saving = Progress::start("Saving the image", 1);
    let saved = source.ask(SaveImage(image.into(), file.into())).await;
    saved.context(format!("saving {image}"))?;
    drop(saving);

    let origin = Origin {
        node: holder,
        path: file.into(),
        name: None,
    };
    let order = Order {
        origin: &origin,
        place: file,
        file_name: None,
        nodes,
        doubts_all: true,
    };
    let mut copies = spread::spread(cluster, &order)
        .await
        .map(|(_, all)| all.nodes);
    if let Ok(copies) = &mut copies {
        let loading = Progress::start("Loading the image", copies.len());
        let loads = nodes.iter().zip(copies);
        join_all(loads.map(|(node, copy)| loading.step(load(cluster, *node, image, file, copy))))
            .await;
    }
    // Only now, as the nodes may share a home folder. Then all but the first find the file gone.
    let remotes = nodes.iter().filter_map(|node| cluster.remote(*node).ok());
    let machines: Vec<Machine> = remotes.map(Machine::Node).chain([source]).collect();
    join_all(machines.iter().map(|all| all.ask(Discard(file.into())))).await;
    copies
}

async fn load(cluster: &Cluster, node: NodeId, image: &str, file: &OsStr, copy: &mut NodeCopy) {
    if copy.error.is_none()
        && let Err(cause) = load_and_check(cluster, node, image, file).await
    {
        copy.error = Some(cause.to_string());
    }
}

async fn load_and_check(cluster: &Cluster, node: NodeId, image: &str, file: &OsStr) -> Answer<()> {
    let machine = Machine::Node(cluster.remote(node)?);
    machine.ask(LoadImage(file.into())).await?;
    // Its id may differ from the source's, as each of Docker's two image stores has ids of its own.
    if machine.ask(ImageId(image.into())).await?.is_none() {
        let cause =
            format!("Docker has loaded it, but does not know it as {image}. Name it by a tag");
        return Err(NodeError::Unusable(cause));
    }
    Ok(())
}
