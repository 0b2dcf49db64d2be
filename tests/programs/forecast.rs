//! Forecasts that are made on the lab's ring, against what the jobs' own clocks then give on its switch.
//! `--nocapture` shows the figures of docs/forecast.md.

use serde_json::Value;

use crate::rig::Lab;
use crate::support::{self, Ran, items, program};

const RING_CABLE_MS: u32 = 30;
/// A message crosses two of these.
const UPLINK_MS: u32 = 10;
const OWN_CLOCK: &str = "seconds=(.*)";

/// A Lennard-Jones melt of 2,048 atoms.
const MELT: &str = "units lj\natom_style atomic\nlattice fcc 0.8442\nregion box block 0 8 0 8 0 8\n\
    create_box 1 box\ncreate_atoms 1 box\nmass 1 1.0\nvelocity all create 1.44 87287 loop geom\n\
    pair_style lj/cut 2.5\npair_coeff 1 1 1.0 1.0 2.5\nneighbor 0.3 bin\nneigh_modify every 20 delay 0 check no\n\
    fix 1 all nve\nrun 30\n";

/// A molten salt of 500 ions, whose long-range forces take a parallel FFT in each step.
const SALT: &str = "units lj\natom_style charge\nlattice fcc 0.8\nregion box block 0 5 0 5 0 5\n\
    create_box 1 box\ncreate_atoms 1 box\nmass 1 1.0\ngroup odd id 1:500:2\nset group all charge 1\n\
    set group odd charge -1\nvelocity all create 1.0 87287 loop geom\npair_style lj/cut/coul/long 2.5\n\
    pair_coeff 1 1 1.0 1.0\nkspace_style pppm 0.01\nfix 1 all nve\nrun 10\n";
const LOOP_TIME: &str = r"Loop\stime\sof\s(\S+)";

struct Job {
    name: &'static str,
    /// Options, and then ` -- PROGRAM`.
    words: &'static str,
    clock: &'static str,
    /// What each of the ring's cables and each uplink is held to, in Mb/s.
    rates: Option<[u32; 2]>,
}

const fn made_up(name: &'static str, words: &'static str) -> Job {
    Job {
        name,
        words,
        clock: OWN_CLOCK,
        rates: None,
    }
}

const fn lammps(name: &'static str, words: &'static str) -> Job {
    Job {
        clock: LOOP_TIME,
        ..made_up(name, words)
    }
}

const fn on_slow_cables(name: &'static str, words: &'static str) -> Job {
    Job {
        rates: Some([16, 10]),
        ..made_up(name, words)
    }
}

fn with_jobs(layout: &'static str) -> Lab {
    let lab = Lab::with(layout, 4);
    support::compile_mpi("jobs", &lab.dir);
    lab.write("melt", MELT);
    lab.write("salt", SALT);
    support::run(
        std::process::Command::new("cp")
            .arg("-r")
            .arg(program("lammps"))
            .arg(&lab.dir),
    )
    .exits(0);
    lab
}

fn on_each_cable(lab: &Lab, change: &str) {
    for node in lab.nodes {
        lab.plug(&format!("{node}:east {change}"));
    }
}

/// The delay holds streams under their links' speed, which fails the bench's validation and nothing else.
fn bench(lab: &Lab, job: &Job, options: &str) -> Value {
    let Job {
        name, clock, words, ..
    } = job;
    let sizes = if job.rates.is_some() { "128K" } else { "64K" };
    let words = format!(
        "bench test.yaml --json --max-size {sizes} --transport rdma --mpi --name {name} --figure {clock} {options} {words}"
    );
    let run = support::run_within(1500, &lab.command(&words)).json();
    assert!(
        run["bench"]["job_failure"].is_null() && run["bench"]["job"].is_object(),
        "{run}"
    );
    run
}

fn own_clock(ran: &Ran) -> f64 {
    let after = ["seconds=", "Loop time of "]
        .iter()
        .find_map(|mark| ran.stdout.split_once(mark));
    after
        .unwrap()
        .1
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

/// What `validate` finds between two nodes, as an owner would read it in the switch's data sheet.
fn latency_us(lab: &Lab) -> f64 {
    let run = lab
        .hopring("validate test.yaml --no-baseline --no-bandwidth --json")
        .json();
    items(&run["chain"])[0]["by_hops"][0]["p50_us"]
        .as_f64()
        .unwrap()
}

/// It is long enough for the second or so that its own clock leaves out not to matter.
#[test]
#[ignore = "needs scripts/programs and the lab"]
fn forecasts_hold_for_a_solver() {
    assert_forecasts_hold(
        2,
        &[made_up("solver", "--send jobs -- ./jobs solver 160 20")],
    );
}

#[test]
#[ignore = "needs scripts/programs and the lab"]
fn forecasts_hold_for_a_halo_and_for_a_job_that_hardly_communicates() {
    assert_forecasts_hold(
        1,
        &[
            made_up("halo", "--send jobs -- ./jobs halo 120 20"),
            made_up("faces", "--send jobs -- ./jobs faces 30 50"),
            made_up("quiet", "--send jobs -- ./jobs quiet 60 100"),
        ],
    );
}

#[test]
#[ignore = "needs scripts/programs and the lab"]
fn forecasts_hold_for_lammps() {
    let melt =
        "--send lammps --send melt --env LD_LIBRARY_PATH=lammps -- lammps/lmp -in melt -log none";
    let salt =
        "--send lammps --send salt --env LD_LIBRARY_PATH=lammps -- lammps/lmp -in salt -log none";
    assert_forecasts_hold(2, &[lammps("melt", melt), lammps("salt", salt)]);
}

#[test]
#[ignore = "needs scripts/programs and the lab"]
fn forecasts_hold_for_jobs_that_are_bound_by_bandwidth() {
    assert_forecasts_hold(
        1,
        &[
            on_slow_cables("transpose", "--send jobs -- ./jobs transpose 12 50"),
            on_slow_cables("alltoall", "--send jobs -- ./jobs alltoall 12 50"),
        ],
    );
}

/// Benches each job for so many `rounds` on the ring, and takes the median of three runs on the switch.
fn assert_forecasts_hold(rounds: u32, jobs: &[Job]) {
    let mut lab = with_jobs("routed");
    on_each_cable(&lab, &format!("delay {RING_CABLE_MS}"));
    for job in jobs {
        if let Some([ring, _]) = job.rates {
            // TCP between far pairs would take most of each message to get up to speed.
            lab.apply("tc", 4);
            on_each_cable(&lab, &format!("delay {RING_CABLE_MS}"));
            on_each_cable(&lab, &format!("rate {ring}"));
        }
        bench(
            &lab,
            job,
            &format!("--rounds {rounds} --out {}.json", job.name),
        );
    }

    lab.apply("switch", 4);
    on_each_cable(&lab, &format!("delay {UPLINK_MS}"));
    let latency = latency_us(&lab);
    let mut misses = Vec::new();
    for Job {
        name, words, rates, ..
    } in jobs
    {
        let mut options = format!("--latency {latency}us --json");
        if let Some([_, uplink]) = rates {
            on_each_cable(&lab, &format!("rate {uplink} --one-way"));
            options += &format!(" --speed {uplink}M");
        }
        let forecast = lab
            .hopring(&format!("forecast {name}.json {options}"))
            .exits(0)
            .json();
        let [ring, low, high] =
            ["measured_s", "low_s", "high_s"].map(|it| forecast["job"][it].as_f64().unwrap());
        let run = lab.command(&format!("run test.yaml --mpi --name {name} {words}"));
        let mut times = [(); 3].map(|()| own_clock(&support::run_within(600, &run).exits(0)));
        times.sort_by(f64::total_cmp);
        let switch = times[1];
        eprintln!("{name} took {times:?} on the switch");
        let error = 100.0 * ((low * high).sqrt() / switch - 1.0);
        eprintln!(
            "| {name} | {ring:.2} | {low:.2} to {high:.2} | {switch:.2} | {error:+.0}% | {:.2} |",
            high / low
        );
        // It keeps the ring's cables full, which hides how it would wait elsewhere.
        let widest = if *name == "alltoall" { 1.75 } else { 1.3 };
        if switch < low || switch > high || high > widest * low {
            misses.push(name);
        }
    }
    lab.disturb();
    assert!(misses.is_empty(), "{misses:?}");
}

#[test]
#[ignore = "needs scripts/programs and the lab"]
fn the_suggested_order_is_confirmed_for_recursive_doubling() {
    let mut lab = with_jobs("routed");
    on_each_cable(&lab, &format!("delay {RING_CABLE_MS}"));
    lab.disturb();
    let job = made_up("doubling", "--send jobs -- ./jobs doubling 40 5");
    bench(&lab, &job, "--rounds 2 --out first.json");
    let advice = lab.hopring("forecast first.json").exits(0).stdout;
    let order = advice
        .split_once("with --order ")
        .unwrap()
        .1
        .split(' ')
        .next()
        .unwrap();
    bench(
        &lab,
        &job,
        &format!("--rounds 2 --order {order} --out ordered.json"),
    );
    let compared = lab
        .hopring("compare first.json ordered.json --json")
        .exits(0)
        .json();
    let job = &compared["contests"][0]["job"];
    eprintln!("{order}: {job}");
    assert_eq!(job["verdict"], "b-wins");
    // Three cables in each step become two.
    assert!(
        (0.6..0.8).contains(&job["ratio"].as_f64().unwrap()),
        "{job}"
    );
}

/// MPI takes about as long to start as this solver to run.
#[test]
#[ignore = "needs scripts/programs and the lab"]
fn a_switch_wins_by_the_factor_that_the_solvers_own_clock_gives() {
    let mut lab = with_jobs("routed");
    let mut clocks = Vec::new();
    for (layout, delay) in [("routed", 20), ("switch", 7)] {
        lab.apply(layout, 4);
        on_each_cable(&lab, &format!("delay {delay}"));
        let words = format!(
            "bench test.yaml --max-size 2 --rounds 3 --transport rdma --out {layout}.json --mpi --name f1 --send jobs -- sh -c"
        );
        let mut bench = lab.command(&words);
        support::run_within(900, bench.arg("./jobs solver 45 0 >>clock"));
        let printed = lab.sh("n1", "cd hopring-jobs/f1; cut -d= -f2 clock; rm clock");
        clocks.push(
            printed
                .lines()
                .map(|it| it.parse::<f64>().unwrap())
                .sum::<f64>(),
        );
    }
    lab.disturb();
    let compared = lab
        .hopring("compare routed.json switch.json --json")
        .exits(0)
        .json();
    let job = &compared["contests"][0]["job"];
    let by_its_clock = clocks[1] / clocks[0];
    eprintln!("{by_its_clock} by its own clock: {job}");
    assert_eq!(job["verdict"], "b-wins");
    assert!((job["ratio"].as_f64().unwrap() / by_its_clock - 1.0).abs() < 0.2);
}
