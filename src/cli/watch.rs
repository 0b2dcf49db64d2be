//! `hopring watch`: prints changes of state, and serves them as Prometheus metrics.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use super::output::Output;
use crate::cluster::Cluster;
use crate::error::{Context, Exit, Result};
use crate::fabric::{self, Topology};
use crate::watch;
use crate::watch::event::{Event, NOT_MOVED};
use crate::watch::metrics::Exporter;

#[derive(clap::Args)]
pub struct Args {
    /// The topology file
    file: PathBuf,
    /// Route node addresses round dead cables and nodes, and back, without asking
    #[arg(long)]
    heal: bool,
    /// Where to serve Prometheus metrics
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:9877")]
    listen: SocketAddr,
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let mut topology = fabric::load(&args.file)?;
    if args.heal {
        watch::require_healable(&topology)?;
    }
    let metrics = Exporter::start(args.listen)?;
    out.note(&format!(
        "Metrics are at http://{}/metrics",
        metrics.address
    ));
    let mut cluster = Cluster::connect(topology.clone()).await;
    watch::require_watchable(&cluster, args.heal).await?;

    let mut terminated = signal(SignalKind::terminate()).context("listening for signals")?;
    let refused = Notify::new();
    loop {
        let watching = watch::watch(cluster, args.heal, |monitor, events| {
            metrics.publish(monitor);
            for event in events {
                print(event, out);
                if event.state == NOT_MOVED {
                    refused.notify_one();
                }
            }
        });
        (topology, cluster) = tokio::select! {
            () = watching => break,
            applied = applied_anew(&args.file, &topology, &refused) => applied,
            _ = tokio::signal::ctrl_c() => break,
            _ = terminated.recv() => break,
        };
        out.note("The file has been edited and applied, so watching starts again with it.");
    }
    out.note("No longer watching. Routes stay as they are; hopring validate shows how the fabric stands.");
    Ok(Exit::Done)
}

/// The nodes refuse routes that are planned from another file than they were given. So after each refusal this reads
/// the file again, and returns once that is the one which has been applied.
async fn applied_anew(file: &Path, watched: &Topology, refused: &Notify) -> (Topology, Cluster) {
    loop {
        refused.notified().await;
        if let Ok(topology) = fabric::load(file)
            && topology != *watched
            && watch::require_healable(&topology).is_ok()
        {
            let cluster = Cluster::connect(topology.clone()).await;
            if watch::require_watchable(&cluster, true).await.is_ok() {
                return (topology, cluster);
            }
        }
    }
}

fn print(event: &Event, out: &Output) {
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let body = json!({
        "time": time,
        "subject": event.subject,
        "name": event.name,
        "state": event.state,
        "detail": event.detail,
    });
    out.event("event", &body, &format!("{time}  {event}"));
}
