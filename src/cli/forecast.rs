//! `hopring forecast`: a benched job's time on a switch.

use std::path::PathBuf;

use super::formats::{self, Formats};
use super::output::Output;
use super::values;
use crate::error::{Error, Exit, Result};
use crate::fabric::Transport;
use crate::forecast::{Benched, Wish, text};
use crate::output::terminal;
use crate::store::record;

#[derive(clap::Args)]
pub struct Args {
    /// A file from hopring bench, with a job
    run: PathBuf,
    /// One way between any two nodes, such as 1.5us [default: one cable's, and what a switch adds]
    #[arg(long, value_name = "TIME", value_parser = values::latency)]
    latency: Option<f64>,
    /// Of the switch's ports, such as 25G [default: what a node sends now]
    #[arg(long, value_name = "RATE", value_parser = values::speed)]
    speed: Option<f64>,
    /// What the job would use there [default: what it has now]
    #[arg(long, ignore_case = true)]
    transport: Option<Transport>,
    #[command(flatten)]
    formats: Formats,
}

pub fn run(args: Args, out: &Output) -> Result<Exit> {
    let run = record::load(&args.run)?;
    let Some(benched) = Benched::of(&run) else {
        return Err(Error::bad_input(format!(
            "{}: it has no job that was started on the nodes. Give one to bench, with --mpi and after --.",
            args.run.display()
        )));
    };
    let forecast = benched.forecast(Wish {
        transport: args.transport,
        latency_us: args.latency,
        gbps: args.speed,
    });
    let page = text::page(&benched, &forecast);
    formats::write(&args.formats.render(&page, &page), &[&args.run], out)?;
    out.result("forecast", &forecast, || terminal::page(&page));
    Ok(Exit::Done)
}
