//! What must hold over TCP under every build of Open MPI.

use crate::cluster::Cluster;
use crate::support::{self, Background, HOPRING, Mpi, items};

/// What the all-to-all sends from each rank to each other.
const PAIR_BYTES: u64 = 8 * (64 << 10);

pub fn all_to_all_over_tcp(ring: &Cluster, mpi: &Mpi) {
    let run = |options: &str, status| {
        let before = ring.received(3);
        let ran = ring
            .hopring(&format!(
                "run ring.yaml {} --report out.json{options} -- {HOPRING} mpi-job",
                mpi.options
            ))
            .exits(status);
        assert!(
            ring.received(3) - before > 3 * PAIR_BYTES
                && ring.json("out.json")["transport"] == "tcp"
        );
        let last = ran.stderr.lines().last().unwrap();
        assert!(
            last.starts_with("The job ran over TCP") && last.contains("remove `roce: off`"),
            "{last}"
        );
        ran
    };
    run(" --slots 2", 0)
        .says("n1: hopring-mpi-done 1 of 8")
        .says("n4: hopring-mpi-done 6 of 8");
    assert_eq!(
        Vec::from_iter(
            items(&ring.json("out.json")["nodes"])
                .iter()
                .map(|node| &node["rank"])
        ),
        [0, 2, 4, 6]
    );
    ring.sh(1, "ip link set east0 down");
    ring.hopring("heal ring.yaml --yes").exits(0);
    run(" --require rdma", 1).says("n3: hopring-mpi-done 2 of 4");
    ring.assert_idle();
}

pub fn arguments_and_early_ends(ring: &Cluster, mpi: &Mpi) {
    let mut job = ring.job(
        &format!("{} --nodes n2,n3 --env A=1", mpi.options),
        "printf '[%s]' $RANK $WORLD_SIZE $A \"$@\"",
    );
    let ran =
        support::run(job.args(["sh", "a  b", "'\"", "$HOME", ":", "--mca", "", "-n"])).exits(0);
    ran.says("n3: [1][2][1][a  b]['\"][$HOME][:][--mca][][-n]\n");

    let script = "setsid sleep 900 & echo up; [ $RANK != \"$FAILS\" ] || exit 7; sleep 900";
    let ran = support::run(&mut ring.job(&format!("{} --env FAILS=1 --json", mpi.options), script))
        .exits(7);
    assert_eq!(ran.says("A rank on n2").json()["nodes"][1]["exit"], 7);
    ring.assert_idle();
    for is_killed in [false, true] {
        let options = format!("{} --name stubborn", mpi.options);
        let mut job = Background::start(&mut ring.job(&options, script));
        (0..3).for_each(|_| drop(job.until(": up")));
        assert!(is_killed || job.interrupt() == Some(130));
        drop(job);
        ring.hopring("stop ring.yaml stubborn").exits(0);
        ring.assert_idle();
    }
    support::run(&mut ring.job(&mpi.options, "(sleep 1; echo late) &"))
        .exits(0)
        .says("n3: late");
    ring.hopring("run ring.yaml --mpi --mpirun /no/mpirun -- true")
        .exits(127)
        .says("/no/mpirun cannot be run");
}

pub fn exported_launcher(ring: &Cluster, mpi: &Mpi) {
    ring.write(
        "job.sh",
        &ring
            .hopring("export openmpi ring.yaml --nodes n1,n2,n4")
            .exits(0)
            .stdout,
    );
    let job = format!(
        "{} MPIRUN={} OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 sh job.sh --host n2,n4 -- {HOPRING} mpi-job",
        mpi.variables, mpi.mpirun
    );
    assert!(
        ring.with_ssh_between_nodes(2, &job)
            .contains("hopring-mpi-done 1 of 2")
    );
}

pub fn bench_and_forecast(ring: &Cluster, mpi: &Mpi) {
    support::compile_mpi("jobs", ring.dir.path());
    let bench = |options: &str| {
        let job = "--figure seconds=(.*) -- ./jobs doubling 50 10";
        let words = format!(
            "bench ring.yaml {} --max-size 64 --rounds 2 {options} {job}",
            mpi.options
        );
        support::run_within(300, &ring.command(&words)).exits(0)
    };
    let ran = bench("--out run.json");
    let job = &ring.json("run.json")["bench"]["job"];
    for run in items(&job["runs"]) {
        let [whole, own, in_mpi] =
            ["seconds", "figure", "mpi_seconds"].map(|it| run[it].as_f64().unwrap());
        assert!(
            own <= whole && 0.0 < in_mpi && in_mpi <= whole - 0.5,
            "{run}"
        );
    }
    let mut steps = Vec::from_iter(
        items(&job["traffic"])
            .iter()
            .filter(|flow| flow["messages"].as_u64() >= Some(50)),
    );
    steps.sort_by_key(|flow| flow["rank"].as_u64());
    assert_eq!(steps.len(), 8, "{job}");
    for flow in steps {
        let distance = flow["rank"].as_u64().unwrap() ^ flow["to"].as_u64().unwrap();
        assert!(
            distance < 3 && flow["messages"] == 50 && flow["bytes"] == 50 * 64,
            "{flow}"
        );
    }
    let advice = ran
        .advice("hopring forecast", "")
        .replace("RUN", "run.json");
    let forecast = ring
        .hopring(&format!("{advice} --latency 20ms --json"))
        .exits(0)
        .json();
    // A hundred messages in turn, or two at a time, beside half a second of work.
    assert!(
        forecast["job"]["high_s"].as_f64().unwrap() > 1.5,
        "{forecast}"
    );

    bench("--no-profile --out plain.json");
    assert!(ring.json("plain.json")["bench"]["job"]["runs"][0]["mpi_seconds"].is_null());
    ring.hopring("forecast plain.json")
        .exits(0)
        .says("no counts");
    ring.assert_idle();
}
