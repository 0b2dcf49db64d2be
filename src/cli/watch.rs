//! `hopring watch`: prints changes of state, and serves them as Prometheus metrics.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::output::Output;
use crate::cluster::Cluster;
use crate::error::{Context, Error, Exit, Result};
use crate::fabric;
use crate::watch::metrics;
use crate::watch::monitor::{Event, Monitor};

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
        crate::heal::require_a_loop(&topology)
            .map_err(|refusal| Error::bad_input(format!("{refusal} Leave out --heal.")))?;
    }
    let page = Arc::new(Mutex::new(String::new()));
    out.note(&format!(
        "Metrics are at http://{}/metrics",
        serve(args.listen, page.clone())?
    ));
    let cluster = Cluster::connect(topology).await;
    cluster.require_any()?;
    let tell = |monitor: &Monitor, events: &[Event]| {
        *page.lock().expect("no holder panics") = metrics::render(monitor);
        for Event {
            subject,
            name,
            state,
            detail,
        } in events
        {
            let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
            let text = format!(
                "{time}  {subject} {name}: {state}{}",
                detail
                    .as_ref()
                    .map(|why| format!(" ({why})"))
                    .unwrap_or_default()
            );
            out.event(
                "event",
                &json!({"time": time, "subject": subject, "name": name, "state": state, "detail": detail}),
                &text,
            );
        }
    };
    let mut terminated = signal(SignalKind::terminate()).context("listening for signals")?;
    tokio::select! {
        () = crate::watch::watch(cluster, args.heal, tell) => {}
        _ = tokio::signal::ctrl_c() => {}
        _ = terminated.recv() => {}
    }
    out.note("No longer watching. Routes stay as they are; hopring validate shows how the fabric stands.");
    Ok(Exit::Done)
}

fn serve(address: SocketAddr, page: Arc<Mutex<String>>) -> Result<String> {
    let server = tiny_http::Server::http(address).context(format!("--listen {address}"))?;
    let bound = server.server_addr().to_string();
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            let text = page.lock().expect("no holder panics").clone();
            // A scraper that hangs up is its own affair.
            let _ = request.respond(tiny_http::Response::from_string(text));
        }
    });
    Ok(bound)
}
