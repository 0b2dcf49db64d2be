//! `hopring logs` and `hopring stop`: a job that any controller has started.

use std::path::PathBuf;

use serde_json::json;

use super::output::Output;
use crate::cluster::Cluster;
use crate::error::{Exit, Result};
use crate::fabric;
use crate::job::console::{self, Console, Parting};
use crate::job::listing::{self, Listed};
use crate::job::logins::Logins;
use crate::job::verdict::{self, Records};
use crate::output::terminal;
use crate::text::printable;

#[derive(clap::Args)]
pub struct Named {
    /// The topology file
    file: PathBuf,
    /// The job's name, as status shows it
    name: String,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: Named,
    /// Go on until the job ends, and exit with its status
    #[arg(short, long)]
    follow: bool,
}

pub async fn logs(args: Args, out: &Output) -> Result<u8> {
    let cluster = Cluster::to_look(fabric::load(&args.job.file)?).await?;
    let listing = listing::read(&cluster).await;
    let job = listing.find(&cluster, &args.job.name)?;
    let console = Console {
        is_json: out.is_json(),
        say: &|line| out.note(&printable(line)),
    };
    let logins = Logins::new(&cluster, &job.record);
    let (end, status) = match console.show(&logins, args.follow).await? {
        Parting::Ended(end) => (Some(end.clone()), end.status),
        Parting::Left(status) => (job.end(), status),
    };
    for line in end.iter().flat_map(|end| &end.lines) {
        (console.say)(line);
    }
    let report = verdict::report(&job.record.name, end.as_ref());
    out.result("job", &report, String::new);
    Ok(status)
}

pub async fn stop(args: Named, out: &Output) -> Result<Exit> {
    let cluster = Cluster::to_look(fabric::load(&args.file)?).await?;
    let listing = listing::read(&cluster).await;
    let job = listing.find(&cluster, &args.name)?;
    let console = Console {
        is_json: out.is_json(),
        say: &|line| out.note(&printable(line)),
    };
    let records = stop_one(&cluster, job, &console).await;
    let mut is_confirmed = records.len() == job.record.nodes.len();
    // Controllers that use different nodes may have chosen the same name.
    for other in &listing.jobs {
        if other.record.name == args.name && other.record.id != job.record.id {
            let theirs = stop_one(&cluster, other, &console).await;
            is_confirmed &= theirs.len() == other.record.nodes.len();
        }
    }
    if records.is_empty() {
        return Err(console::goes_on(&cluster.topology.file, &args.name));
    }
    let end = verdict::of_records(&job.record, &records);
    for line in end.lines.iter().filter(|line| line.starts_with("warning:")) {
        (console.say)(line);
    }

    let name = &args.name;
    let sentence = if !is_confirmed {
        let file = &cluster.topology.file;
        format!(
            "{name} is stopped on the nodes that answer. Once all do, run hopring stop {file} {name}."
        )
    } else if job.is_running() {
        format!("{name} is stopped.")
    } else {
        format!("{name} had ended already.")
    };
    let body = json!({"name": name, "state": end.state, "confirmed": is_confirmed});
    out.result("stop", &body, || terminal::sentences(&[sentence]));
    Ok(if is_confirmed {
        Exit::Done
    } else {
        Exit::CouldNotRun
    })
}

async fn stop_one(cluster: &Cluster, job: &Listed, console: &Console<'_>) -> Records {
    let logins = Logins::new(cluster, &job.record);
    let answers = logins.stop(&job.ending(cluster)).await;
    console.confirmed(&logins, answers)
}
