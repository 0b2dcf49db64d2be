//! Hands a job to its nodes, and stays with it unless it is detached.

use std::cell::RefCell;
use std::time::Duration;

use futures_util::future::join_all;

use super::console::{Console, Parting, Signals};
use super::input::{self, Mode};
use super::lead::Plan;
use super::logins::Logins;
use super::prepare::{self, Ready};
use super::send;
use super::spec::Job;
use super::{text, verdict};
use crate::cluster::{Cluster, all_or_error};
use crate::copy::origin::Origin;
use crate::error::{Context, Error, Exit, Result};
use crate::node::peer::Key;
use crate::node::protocol::job::{AwaitStart, Ending, Keep};
use crate::node::protocol::keeper::Order;
use crate::store::job::{self as stored, JobRecord};
use crate::store::v1::StoredTopology;

/// A command that is not known to be a parallel job is announced only if it runs this long, fails, or uses the fabric.
const QUIET_TIME: Duration = Duration::from_secs(2);

pub struct Options {
    pub parcels: Vec<Origin>,
    pub is_detached: bool,
}

/// Starts the job and, unless it is detached, follows it. An error means that it was never started.
pub async fn run(
    cluster: &mut Cluster,
    job: &Job,
    options: Options,
    console: &Console<'_>,
) -> Result<Parting> {
    let say = console.say;
    let is_sent = !options.parcels.is_empty();
    let ready = get_ready(cluster, job, options.parcels, say).await?;
    for warning in text::cautions(cluster, job, &ready) {
        say(&warning);
    }
    let mut opening = text::announcement(&cluster.topology, job, &ready);
    if is_sent {
        let folder = send::folder(&job.work.name);
        opening.push(format!("It starts in ~/{} on each node.", folder.display()));
    }
    let opening = RefCell::new(opening);
    let announce = || opening.take().iter().for_each(|line| say(line));
    if job.is_announced {
        announce();
    }

    let record = record(cluster, job)?;
    let logins = Logins::new(cluster, &record);
    let mut signals = Signals::listen()?;
    hand_over(&logins, job, ready, say).await?;
    if options.is_detached {
        return Ok(detach(&logins, job, &mut signals, console).await);
    }
    let parting = tokio::select! {
        parting = console.attach(&logins, &mut signals, job.has_input) => parting,
        () = later(QUIET_TIME, &announce) => unreachable!("it never returns"),
    };
    if !matches!(&parting, Parting::Ended(end) if end.lines.is_empty()) {
        announce();
    }
    Ok(parting)
}

async fn later(time: Duration, act: &dyn Fn()) {
    tokio::time::sleep(time).await;
    act();
    std::future::pending().await
}

/// Sends the job's files, proves its paths, and refuses what could not run.
pub async fn get_ready(
    cluster: &mut Cluster,
    job: &Job,
    parcels: Vec<Origin>,
    say: &dyn Fn(&str),
) -> Result<Ready> {
    let name = &job.work.name;
    if let Some(nodes) = cluster.running_jobs().get(name) {
        let file = &cluster.topology.file;
        return Err(Error::bad_input(format!(
            "a job named {name} is running on {}. Choose another --name, or run hopring stop {file} {name}.",
            cluster.topology.names(nodes.iter().copied()).join(", ")
        )));
    }
    let preparing = async {
        cluster.require_configured_on(&job.nodes)?;
        send::send(cluster, &job.nodes, name, parcels, say).await?;
        prepare::assign(cluster, job).await?;
        prepare::prepare(cluster, job).await
    };
    let ready = preparing.await.map_err(|mut error| {
        // That status is kept for the job itself.
        if error.exit == Exit::Fault {
            error.exit = Exit::CouldNotRun;
        }
        error
    })?;
    if job.restart && ready.is_on_ports {
        return Err(Error::could_not_run(
            "--restart needs the node addresses, and TCP between those does not work. Run hopring validate to see why.",
        ));
    }
    if job.restart
        && job.requires_rdma
        && let Some(why) = &ready.choice.why_tcp
    {
        return Err(Error::could_not_run(format!(
            "--require rdma: this job can have none. {why}"
        )));
    }
    Ok(ready)
}

fn record(cluster: &Cluster, job: &Job) -> Result<JobRecord> {
    let names = cluster.topology.names(job.nodes.iter().copied());
    let container = job.work.container.as_ref();
    let id = getrandom::u64().context("making the job's id")?;
    Ok(JobRecord {
        name: job.work.name.clone(),
        id: format!("{id:016x}"),
        nodes: names.into_iter().map(Into::into).collect(),
        program: job.work.command[0].to_string_lossy().into(),
        image: container.map(|container| container.image.clone()),
        restart: job.restart,
        started: stored::now(),
        end: None,
    })
}

/// Starts a keeper on every node or, if any refuses, on none.
async fn hand_over(logins: &Logins<'_>, job: &Job, ready: Ready, say: &dyn Fn(&str)) -> Result<()> {
    let cluster = logins.cluster;
    let conductor = ready.conductor;
    let key = Key::new().context("making the job's key")?;
    let plan = Plan {
        topology: StoredTopology::of(&cluster.topology),
        job: job.clone(),
        ready: Some(ready),
    };
    let mut plan = Some(serde_json::to_value(plan).context("writing the job's plan")?);
    let mut keeping = Vec::new();
    for &node in &job.nodes {
        let order = Order {
            record: logins.record.clone(),
            node,
            node_name: cluster.name(node).into(),
            work: job.work.clone(),
            first: job.nodes[0],
            conductor,
            key,
            plan: plan.take(),
        };
        keeping.push(logins.ask(node, Keep(Box::new(order))));
    }
    let mut answers = Vec::new();
    for (node, answer) in job.nodes.iter().zip(join_all(keeping).await) {
        answers.push(answer.map_err(|cause| cause.on(cluster.name(*node))));
    }
    let all_warnings = match all_or_error(Exit::CouldNotRun, answers) {
        Ok(all_warnings) => all_warnings,
        Err(error) => {
            logins.stop(&Ending::Interrupted(libc::SIGTERM)).await;
            return Err(error);
        }
    };
    for line in text::by_node(&cluster.topology, &job.nodes, &all_warnings) {
        say(&line);
    }
    Ok(())
}

/// Returns once the job has been started and has its input.
async fn detach(
    logins: &Logins<'_>,
    job: &Job,
    signals: &mut Signals,
    console: &Console<'_>,
) -> Parting {
    let first = job.nodes[0];
    let starting = async {
        let live = logins.ask(first, AwaitStart(logins.job_on(first))).await;
        let is_running = live.context(logins.cluster.name(first))?.is_some();
        if job.has_input {
            let forwarded = input::forward(logins, Mode::Detached, console.say).await;
            forwarded.context("passing on standard input")?;
        }
        Ok::<_, Error>(is_running)
    };
    let (signal, failure) = tokio::select! {
        started = starting => match started {
            Ok(true) => return Parting::Left(Exit::Done as u8),
            Ok(false) => return ended_at_once(logins).await,
            Err(error) => (libc::SIGTERM, Some(error)),
        },
        signal = signals.next() => (signal, None),
    };
    let answers = logins.stop(&Ending::Interrupted(signal)).await;
    if let Some(error) = &failure {
        (console.say)(&format!("error: {error}"));
    }
    let records = console.confirmed(logins, answers);
    if records.is_empty() {
        return console.unstopped(logins);
    }
    let mut end = verdict::of_records(logins.record, &records);
    if let Some(error) = failure {
        end.status = error.exit as u8;
    }
    Parting::Ended(end)
}

/// A job that has run is left for `logs` to tell of, however soon it has ended.
async fn ended_at_once(logins: &Logins<'_>) -> Parting {
    let first = logins.nodes[0];
    let ending = Ending::Interrupted(libc::SIGTERM);
    let record = logins.stop_on(first, &ending).await;
    let name = logins.cluster.name(first).to_owned();
    let records = record.map(|record| (name, record)).into_iter().collect();
    let end = verdict::of_records(logins.record, &records);
    if end.state == stored::State::Exited {
        return Parting::Left(Exit::Done as u8);
    }
    logins.stop(&ending).await;
    Parting::Ended(end)
}
