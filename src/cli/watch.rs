//! `hopring watch`: prints changes of state, and serves them as Prometheus metrics.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::SystemTime;

use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::output::Output;
use crate::cluster::Cluster;
use crate::error::{Context, Exit, Result};
use crate::fabric;
use crate::watch;
use crate::watch::event::Event;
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
    let topology = fabric::load(&args.file)?;
    if args.heal {
        watch::require_healable(&topology)?;
    }
    let metrics = Exporter::start(args.listen)?;
    out.note(&format!(
        "Metrics are at http://{}/metrics",
        metrics.address
    ));
    let cluster = Cluster::connect(topology).await;
    watch::require_watchable(&cluster, args.heal).await?;

    let watching = watch::watch(cluster, args.heal, |monitor, events| {
        metrics.publish(monitor);
        for event in events {
            print(event, out);
        }
    });
    let mut terminated = signal(SignalKind::terminate()).context("listening for signals")?;
    tokio::select! {
        () = watching => {}
        _ = tokio::signal::ctrl_c() => {}
        _ = terminated.recv() => {}
    }
    out.note("No longer watching. Routes stay as they are; hopring validate shows how the fabric stands.");
    Ok(Exit::Done)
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
