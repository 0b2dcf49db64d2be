//! `hopring lab`: a virtual cluster to rehearse and test on.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Subcommand, ValueEnum};
use serde_json::json;

use super::output::Output;
use crate::error::{Exit, Result};
use crate::fabric::topology::{Layout, Transit};
use crate::lab::{self, Blueprint, Card, Change, Options, Part, Release, System};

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
        /// The lab's folder
        dir: PathBuf,
        /// How many guests, from 2 to 16
        #[arg(long, default_value_t = 4)]
        nodes: usize,
        /// How they are cabled
        #[arg(long, default_value_t = Layout::Ring)]
        layout: Layout,
        /// Who passes a neighbour's traffic on [default: tc, or what suits --card]
        #[arg(long)]
        transit: Option<Transit>,
        /// The card to model; plain is Soft-RoCE as itself [default: plain under tc, else connectx5]
        #[arg(long)]
        card: Option<Card>,
        /// Start with host chaining on, which saves apply a reboot
        #[arg(long)]
        chained: bool,
        /// Give ports other addresses too, so that the nodes' GID indices differ
        #[arg(long)]
        spare_addresses: bool,
        /// Boot this file's nodes and cabling instead
        #[arg(long, value_name = "FILE", conflicts_with_all = ["nodes", "layout", "transit"])]
        topology: Option<PathBuf>,
        #[command(flatten)]
        system: SystemArgs,
        /// Use KVM instead of emulation
        #[arg(long)]
        kvm: bool,
        /// End the lab when this process ends
        #[arg(long, hide = true, value_name = "PID")]
        owner: Option<u32>,
    },
    /// Build the guests' image now, so that lab up need not
    Image(SystemArgs),
    /// Run a command as root in a guest
    Exec {
        /// The lab's folder
        dir: PathBuf,
        /// The guest, such as n1
        node: String,
        #[arg(required = true, last = true)]
        command: Vec<String>,
    },
    /// Restart a guest cleanly and wait for it
    Reboot {
        /// The lab's folder
        dir: PathBuf,
        /// The guest, such as n1
        node: String,
    },
    /// Pull a guest's plug, or start it again
    Power {
        /// The lab's folder
        dir: PathBuf,
        /// The guest, such as n1
        node: String,
        state: Power,
    },
    /// Damage, mend or move the cable that is plugged into a port
    Cable {
        /// The lab's folder
        dir: PathBuf,
        /// The port, such as n1:east
        #[arg(value_name = "NODE:SIDE")]
        port: String,
        #[command(subcommand)]
        action: Action,
    },
    /// Replace all cables with sound ones, and rewrite DIR/topology.yaml
    Recable {
        /// The lab's folder
        dir: PathBuf,
        /// How the guests are cabled
        #[arg(long)]
        layout: Layout,
        /// Who passes a neighbour's traffic on [default: tc, or what suits the card]
        #[arg(long)]
        transit: Option<Transit>,
        /// Change between connectx5 and plain [default: as lab up chooses]
        #[arg(long)]
        card: Option<Card>,
    },
    /// Choose how host chaining behaves where real cards are undocumented
    Model {
        /// The lab's folder
        dir: PathBuf,
        /// Drop frames for a card's other port (the default on connectx5)
        #[arg(long)]
        drop_sibling: bool,
        /// Deliver frames for a card's other port
        #[arg(long, conflicts_with = "drop_sibling")]
        deliver_sibling: bool,
        /// Pass LLDP-addressed frames on to the next node (the default on connectx5)
        #[arg(long)]
        pass_lldp: bool,
        /// Keep LLDP-addressed frames from the next node
        #[arg(long, conflicts_with = "pass_lldp")]
        keep_lldp: bool,
    },
    /// Show the frames that each cable has carried
    Counters {
        /// The lab's folder
        dir: PathBuf,
        /// Then count from zero again
        #[arg(long)]
        reset: bool,
    },
    /// End the lab and remove its files
    Down {
        /// The lab's folder
        dir: PathBuf,
    },
    #[command(hide = true)]
    Supervise,
}

#[derive(clap::Args)]
struct SystemArgs {
    /// What the guests run
    #[arg(long, value_name = "SYSTEM", default_value = "debian12")]
    system: Release,
    /// Start these in each guest
    #[arg(long, value_name = "PARTS", value_delimiter = ',')]
    with: Vec<Part>,
}

impl From<SystemArgs> for System {
    fn from(args: SystemArgs) -> Self {
        Self {
            release: args.system,
            parts: args.with,
        }
    }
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
            card,
            chained,
            spare_addresses,
            topology,
            system,
            kvm,
            owner,
        } => {
            let (mut blueprint, notes) = match topology {
                Some(file) => lab::read_blueprint(&file, card)?,
                None => (Blueprint::preset(nodes, layout, transit, card)?, Vec::new()),
            };
            if chained {
                blueprint.start_chained()?;
            }
            if spare_addresses {
                blueprint.add_spare_addresses();
            }
            let system = system.into();
            up(
                &dir,
                &blueprint,
                &notes,
                &Options { system, kvm, owner },
                out,
            )?;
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
            card,
        } => {
            lab::recable(&dir, layout, transit, card)?;
            done("lab-recable", out);
        }
        Command::Model {
            dir,
            drop_sibling,
            deliver_sibling,
            pass_lldp,
            keep_lldp,
        } => {
            let sibling_delivered = either(deliver_sibling, drop_sibling);
            lab::model(&dir, sibling_delivered, either(pass_lldp, keep_lldp))?;
            done("lab-model", out);
        }
        Command::Counters { dir, reset } => {
            let cables = lab::counters(&dir, reset)?;
            out.result("lab-counters", &json!({"cables": cables}), || {
                lab::text::counters(&cables)
            });
        }
        Command::Image(system) => {
            lab::build_image(&system.into())?;
            done("lab-image", out);
        }
        Command::Down { dir } => down(&dir, out)?,
        Command::Supervise => lab::supervise()?,
    }
    Ok(Exit::Done)
}

/// What a flag and its opposite say, if one is given.
fn either(yes: bool, no: bool) -> Option<bool> {
    if yes || no { Some(yes) } else { None }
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
    let result = json!({"nodes": nodes, "card": blueprint.hardware.card(), "topology": topology, "notes": notes});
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
