//! `bench` with a job, and what `compare` and `forecast` make of it. Namespaces have only TCP.

use serde_json::Value;

use crate::cluster::Cluster;
use crate::support::{self, Background, Ran, findings, items};

const QUICK: &str = "bench ring.yaml --max-size 64";

fn bench(ring: &Cluster, options: &str, script: &str) -> Ran {
    let mut command = ring.command(&format!("{QUICK} {options} -- sh -c"));
    support::run(command.arg(script))
}

fn seconds(run: &Value, field: &str) -> Vec<f64> {
    let runs = items(&run["bench"]["job"]["runs"]).iter();
    runs.map(|run| run[field].as_f64().unwrap()).collect()
}

#[test]
fn a_job_is_timed_on_its_nodes_or_by_its_own_figure_and_is_the_same_job_under_another_file() {
    let ring = Cluster::applied_ring(2);
    let script = "echo x >>starts; sleep 0.3; echo took 7.$RANK; echo $SECRET >/dev/null";
    bench(
        &ring,
        "--rounds 2 --env SECRET=hunter2 --out a.json",
        script,
    )
    .exits(0)
    .says("Round 2 over TCP");
    let starts = std::fs::read_to_string(ring.dir.path().join("starts")).unwrap();
    assert_eq!(starts.lines().count(), 4);
    assert!(
        seconds(&ring.json("a.json"), "seconds")
            .iter()
            .all(|it| *it >= 0.3)
    );
    assert!(!ring.json("a.json").to_string().contains("hunter2"));
    ring.hopring("forecast a.json")
        .exits(0)
        .says("only a job that is started with --mpi");
    let unknown = ring.hopring("forecast a.json --json").json();
    assert!(unknown["job"]["low_s"].is_null() && unknown["unknown"].is_string());

    let options = "--rounds 2 --env SECRET=hunter2 --figure took.(.*) --out a.json";
    bench(&ring, &format!("{options} --append"), script)
        .exits(2)
        .says("other nodes, options");
    bench(&ring, options, script).exits(0);
    bench(&ring, &format!("{options} --append"), script).exits(0);
    assert_eq!(seconds(&ring.json("a.json"), "figure"), [7.0; 4]);

    let file = std::fs::read_to_string(ring.dir.path().join("ring.yaml")).unwrap();
    ring.write("other.yaml", &file);
    let words =
        format!("bench other.yaml --max-size 64 {options} -- sh -c").replace("a.json", "b.json");
    support::run(ring.command(&words).arg(script)).exits(0);
    let contest = &ring.hopring("compare a.json b.json --json").json()["contests"][0];
    assert_eq!(contest["job"]["verdict"], "equal");
    assert!(
        !contest["warnings"].to_string().contains("job-"),
        "{contest}"
    );
    ring.assert_idle();
}

#[test]
fn a_job_that_fails_ends_the_bench_at_once_and_no_cable_is_blamed() {
    let ring = Cluster::applied_ring(2);
    ring.write("kept.json", "an earlier run");
    let out = "--out kept.json";
    bench(&ring, out, "echo no mesh; [ $RANK = 0 ] || exit 7")
        .exits(1)
        .says("n2: no mesh")
        .says("A rank on n2 exited with status 7");
    bench(
        &ring,
        &format!("{out} --figure took.(.*)"),
        "echo took long",
    )
    .exits(1)
    .says("\"long\", which is no number");
    ring.hopring(&format!("{QUICK} {out} -- ./missing"))
        .exits(127)
        .says("--send");
    ring.hopring(&format!("{QUICK} {out} --run false"))
        .exits(1)
        .says("give it after --");
    ring.hopring(&format!("{QUICK} {out} --mpi"))
        .exits(2)
        .says("after --");
    let kept = std::fs::read_to_string(ring.dir.path().join("kept.json"));
    assert_eq!(kept.unwrap(), "an earlier run");

    let run = bench(&ring, "--out late.json --json", "mkdir once.$RANK")
        .exits(1)
        .json();
    assert_eq!(findings(&run, "error"), ["job-failed"]);
    assert_eq!(seconds(&ring.json("late.json"), "seconds").len(), 1);
    ring.assert_idle();
}

#[test]
fn ctrl_c_ends_the_job_and_keeps_the_rounds_before() {
    let ring = Cluster::applied_ring(2);
    let mut command = ring.command(&format!("{QUICK} --out run.json -- sh -c"));
    command.arg("mkdir once.$RANK || { touch again; sleep 900; }");
    let mut benching = Background::start(&mut command);
    support::eventually("it runs again", || ring.dir.path().join("again").exists());
    benching.interrupt();
    let run = ring.json("run.json");
    assert_eq!(run["bench"]["interrupted"], true);
    assert_eq!(seconds(&run, "seconds").len(), 1);

    let mut command = ring.command(&format!("{QUICK} --out run.json -- sh -c"));
    let mut benching = Background::start(command.arg("touch first; sleep 900"));
    support::eventually("it runs", || ring.dir.path().join("first").exists());
    assert_eq!(benching.interrupt(), Some(3));
    assert_eq!(ring.json("run.json"), run);
    ring.assert_idle();
}

#[test]
#[ignore = "needs Open MPI"]
fn a_module_with_an_mpi_of_its_own_still_gets_that() {
    let ring = Cluster::applied_ring(2);
    let source =
        "int MPI_Init(int *a, char ***b) { return 42; } int work(void) { return MPI_Init(0, 0); }";
    ring.write("stub.c", source);
    ring.sh(
        1,
        &format!(
            "cd {}; cc -shared -fPIC stub.c -o stub.so",
            ring.dir.path().display()
        ),
    );
    let script = "python3 -c 'import ctypes; assert ctypes.CDLL(\"./stub.so\").work() == 42'";
    bench(&ring, "--rounds 1 --mpi", script).exits(0);
}

#[test]
#[ignore = "needs Open MPI"]
fn an_mpi_jobs_messages_are_counted_and_its_time_in_mpi_is_taken() {
    crate::open_mpi::bench_and_forecast(&Cluster::applied_ring(4), &support::Mpi::debians());
}
