//! `hopring lab`: a virtual cluster to rehearse and test on.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Subcommand, ValueEnum};
use serde_json::json;

use super::output::Output;
use crate::error::{Exit, Result};
use crate::fabric::topology::{Layout, Transit};
use crate::lab::{self, Blueprint, Change, Options, Unknowns};

const MAX_DELAY_MS: f64 = 5000.0;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Boot the guests, and write DIR/topology.yaml and DIR/ssh_config
    Up {
        dir: PathBuf,
        /// How many guests, from 2 to 16
        #[arg(long, default_value_t = 4)]
        nodes: usize,
        /// How they are cabled
        #[arg(long, default_value_t = Layout::Ring)]
        layout: Layout,
        /// Who passes a neighbour's traffic on [default: tc]
        #[arg(long)]
        transit: Option<Transit>,
        /// Boot this file's nodes and cabling instead
        #[arg(long, value_name = "FILE", conflicts_with_all = ["nodes", "layout", "transit"])]
        topology: Option<PathBuf>,
        /// Use KVM instead of emulation
        #[arg(long)]
        kvm: bool,
        /// End the lab when this process ends
        #[arg(long, hide = true, value_name = "PID")]
        owner: Option<u32>,
    },
    /// Build the guests' image now, so that lab up need not
    Image,
    /// Run a command as root in a guest
    Exec {
        dir: PathBuf,
        node: String,
        #[arg(required = true, last = true)]
        command: Vec<String>,
    },
    /// Restart a guest cleanly and wait for it
    Reboot { dir: PathBuf, node: String },
    /// Pull a guest's plug, or start it again
    Power {
        dir: PathBuf,
        node: String,
        state: Power,
    },
    /// Damage, mend or move the cable that is plugged into a port
    Cable {
        dir: PathBuf,
        #[arg(value_name = "NODE:SIDE")]
        port: String,
        #[command(subcommand)]
        action: Action,
    },
    /// Replace all cables with sound ones, and rewrite DIR/topology.yaml
    Recable {
        dir: PathBuf,
        /// How the guests are cabled
        #[arg(long)]
        layout: Layout,
        /// Who passes a neighbour's traffic on [default: tc]
        #[arg(long)]
        transit: Option<Transit>,
    },
    /// Choose how host chaining behaves where real cards are undocumented
    Model {
        dir: PathBuf,
        /// Drop frames for a card's other port instead of delivering them
        #[arg(long)]
        drop_sibling: bool,
        /// Pass LLDP-addressed frames on to the next node
        #[arg(long)]
        pass_lldp: bool,
    },
    /// Show the frames that each cable has carried
    Counters {
        dir: PathBuf,
        /// Then count from zero again
        #[arg(long)]
        reset: bool,
    },
    /// End the lab and remove its files
    Down { dir: PathBuf },
    #[command(hide = true)]
    Supervise,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Power {
    Off,
    On,
}

#[derive(Subcommand)]
enum Action {
    /// Drop all frames, and the carrier at both ends
    Cut,
    /// Drop all frames but keep the carrier
    Blackhole,
    /// Clear this cable's faults
    Mend,
    /// Delay each direction
    Delay {
        #[arg(value_parser = |text: &str| up_to(MAX_DELAY_MS, text))]
        ms: f64,
    },
    /// Lose frames at random in each direction
    Loss {
        #[arg(value_parser = |text: &str| up_to(100.0, text))]
        percent: f64,
    },
    /// Limit each direction to so many Mb/s
    Rate {
        #[arg(value_parser = rate)]
        mbit: f64,
        /// Limit only what this port sends
        #[arg(long)]
        one_way: bool,
    },
    /// Exchange this plug with the one in another port
    Swap {
        #[arg(value_name = "NODE:SIDE")]
        other: String,
    },
}

fn up_to(most: f64, text: &str) -> Result<f64, String> {
    let number = text
        .parse()
        .ok()
        .filter(|number| (0.0..=most).contains(number));
    number.ok_or_else(|| format!("give a number from 0 to {most}"))
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|mbit| (0.01..=1e6).contains(mbit))
        .ok_or("give a number of Mb/s from 0.01 to 1000000")
}

impl From<Action> for Change<String> {
    fn from(action: Action) -> Self {
        match action {
            Action::Cut => Self::Cut,
            Action::Blackhole => Self::Blackhole,
            Action::Mend => Self::Mend,
            Action::Delay { ms } => Self::Delay(Duration::from_secs_f64(ms / 1000.0)),
            Action::Loss { percent } => Self::Loss(percent / 100.0),
            Action::Rate { mbit, one_way } => Self::Rate {
                mbit_s: mbit,
                one_way,
            },
            Action::Swap { other } => Self::Swap(other),
        }
    }
}

pub fn run(args: Args, out: &Output) -> Result<Exit> {
    match args.command {
        Command::Up {
            dir,
            nodes,
            layout,
            transit,
            topology,
            kvm,
            owner,
        } => {
            let (blueprint, notes) = match topology {
                Some(file) => lab::read_blueprint(&file)?,
                None => (Blueprint::preset(nodes, layout, transit)?, Vec::new()),
            };
            up(&dir, &blueprint, &notes, &Options { kvm, owner }, out)?;
        }
        Command::Exec { dir, node, command } => return lab::exec(&dir, &node, &command),
        Command::Reboot { dir, node } => {
            lab::reboot(&dir, &node)?;
            done("lab-reboot", out);
        }
        Command::Power { dir, node, state } => {
            lab::power(&dir, &node, state == Power::On)?;
            done("lab-power", out);
        }
        Command::Cable { dir, port, action } => {
            lab::cable(&dir, &port, action.into())?;
            done("lab-cable", out);
        }
        Command::Recable {
            dir,
            layout,
            transit,
        } => {
            lab::recable(&dir, layout, transit)?;
            done("lab-recable", out);
        }
        Command::Model {
            dir,
            drop_sibling,
            pass_lldp,
        } => {
            let unknowns = Unknowns {
                sibling_delivered: !drop_sibling,
                lldp_passed_on: pass_lldp,
            };
            lab::model(&dir, unknowns)?;
            done("lab-model", out);
        }
        Command::Counters { dir, reset } => {
            let cables = lab::counters(&dir, reset)?;
            out.result("lab-counters", &json!({"cables": cables}), || {
                lab::text::counters(&cables)
            });
        }
        Command::Image => {
            lab::build_image()?;
            done("lab-image", out);
        }
        Command::Down { dir } => down(&dir, out)?,
        Command::Supervise => lab::supervise()?,
    }
    Ok(Exit::Done)
}

fn up(
    dir: &Path,
    blueprint: &Blueprint,
    notes: &[String],
    options: &Options,
    out: &Output,
) -> Result<()> {
    for note in notes {
        out.note(note);
    }
    let topology = lab::up(dir, blueprint, options)?;
    let nodes = blueprint.hardware.nodes.len();
    let result = json!({"nodes": nodes, "topology": topology, "notes": notes});
    out.result("lab-up", &result, || lab::text::is_up(blueprint, &topology));
    Ok(())
}

fn down(dir: &Path, out: &Output) -> Result<()> {
    let found = lab::down(dir)?;
    let text = if found {
        String::new()
    } else {
        format!("There is no lab in {}.\n", dir.display())
    };
    out.result("lab-down", &json!({"found": found}), || text);
    Ok(())
}

/// The result of a command that has nothing to say.
fn done(kind: &'static str, out: &Output) {
    out.result(kind, &json!({}), String::new);
}
