//! Which pairs of an MPI job have RDMA, and by which way, under any build of Open MPI. There are two witnesses: the RDMA
//! counters that each pair's first rank reads, and the patch panel's count of the cables that each flow crosses.

use std::collections::BTreeMap;
use std::fs::File;

use crate::rig::Rig;
use crate::support::{self, Mpi, Ran, items};

/// A pair exchanges 512 KiB, in RDMA packets of 4 KiB over one rail or two. Barriers and probes take far fewer.
const DATA_PACKETS: u64 = 50;

/// Puts `tests/mpi/patterns.c` on the guests.
pub fn install(lab: &Rig) {
    install_program(lab, "patterns");
}

pub fn install_program(lab: &Rig, name: &str) {
    let binary = support::compile_mpi(name, &lab.dir);
    lab.everywhere(|node| {
        let mut copy = lab.command(&format!(
            "lab exec . {node} -- install -m 755 /dev/stdin /usr/local/bin/{name}"
        ));
        let copied = copy.stdin(File::open(&binary).unwrap()).status();
        assert!(copied.unwrap().success());
    });
}

/// `words` are more options, and then ` -- PROGRAM`.
#[track_caller]
pub fn run(lab: &Rig, mpi: &Mpi, words: &str) -> Ran {
    let command = lab.command(&format!("run test.yaml {} --json {words}", mpi.options));
    support::run_within(300, &command)
}

/// The figure that `patterns` has printed for each pair, by its ranks counted from 1: `12`.
pub fn figures(output: &str) -> BTreeMap<String, u64> {
    let mut figures = BTreeMap::new();
    for line in output.lines() {
        let words = Vec::from_iter(line.split_whitespace());
        if let [.., "between", first, second, figure] = words[..] {
            let [first, second] = [first, second].map(|rank| rank.parse::<u8>().unwrap() + 1);
            figures.insert(format!("{first}{second}"), figure.parse().unwrap());
        }
    }
    figures
}

pub struct Witnessed {
    /// The pairs of ranks whose data left as RDMA.
    pub pairs: String,
    /// How many cables each flow of that data crossed, with each number once.
    pub hops: Vec<usize>,
}

/// `job` runs `patterns pairs`, and gives its output.
pub fn witness(lab: &Rig, job: impl FnOnce() -> String) -> Witnessed {
    lab.hopring("lab counters . --reset").exits(0);
    let mut figures = figures(&job());
    assert!(!figures.is_empty());
    figures.retain(|_, packets| *packets > DATA_PACKETS);

    let counters = lab.hopring("lab counters . --json").exits(0).json();
    let mut crossed: BTreeMap<String, usize> = BTreeMap::new();
    for cable in items(&counters["cables"]) {
        for flow in items(&cable["flows"]) {
            if flow["kind"] == "roce" && flow["frames"].as_u64().unwrap() > DATA_PACKETS {
                let ends = format!("{} {}", flow["source"], flow["destination"]);
                *crossed.entry(ends).or_default() += 1;
            }
        }
    }
    let mut hops = Vec::from_iter(crossed.into_values());
    hops.sort();
    hops.dedup();
    Witnessed {
        pairs: Vec::from_iter(figures.into_keys()).join(" "),
        hops,
    }
}

/// Exactly these pairs of ranks have RDMA, over so many cables, and `run` has said so of as many.
#[track_caller]
pub fn have_rdma(lab: &Rig, mpi: &Mpi, options: &str, pairs: &str, hops: &[usize]) -> Ran {
    let mut ran = None;
    let witnessed = witness(lab, || {
        let job = run(lab, mpi, format!("{options} -- patterns pairs").trim());
        ran.insert(job.exits(0)).stderr.clone()
    });
    let ran = ran.unwrap();
    assert_eq!(
        (witnessed.pairs.as_str(), &witnessed.hops[..]),
        (pairs, hops),
        "{}",
        ran.stderr
    );
    let report = ran.json();
    let all = items(&report["pairs"]);
    let promised = all
        .iter()
        .filter(|pair| pair["transport"] == "rdma")
        .count();
    assert_eq!(promised, pairs.split_whitespace().count(), "{report}");
    let transport = match promised {
        0 => "tcp",
        some if some < all.len() => "mixed",
        _ => "rdma",
    };
    assert_eq!(report["transport"], transport, "{}", ran.stderr);
    ran
}

#[track_caller]
pub fn one_sided_holds(lab: &Rig, mpi: &Mpi, slots: usize) {
    // Each rank opens every device twice, for which a guest has too little memory at UCX's own queue length.
    let short_queues = "--env UCX_IB_RX_QUEUE_LEN=256 --env UCX_IB_TX_BUFS_GROW=128";
    let ran = run(
        lab,
        mpi,
        &format!("--slots {slots} {short_queues} -- patterns one-sided"),
    )
    .exits(0);
    assert_eq!(
        ran.stderr.matches(" holds").count(),
        slots * lab.nodes.len()
    );
}

/// A small HPC Challenge. It reads the first word of each line, by its place.
#[track_caller]
pub fn hpcc_passes(lab: &Rig, mpi: &Mpi) {
    let ranks = lab.nodes.len();
    let input = format!(
        "title title out 8 1 384 1 32 0 1 1 {ranks} 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 more 0 0 0 0"
    );
    lab.sh(
        "n1",
        &format!("cd /root; rm -f hpccoutf.txt; printf '%s\\n' {input} >hpccinf.txt"),
    );
    let ran = run(lab, mpi, "-- hpcc").exits(0);
    assert_ne!(ran.json()["transport"], "tcp");
    let results = lab.sh("n1", "cat /root/hpccoutf.txt");
    for line in ["Success=1", &format!("CommWorldProcs={ranks}"), "HPL_N=384"] {
        assert!(results.lines().any(|result| result == line), "{results}");
    }
    // RandomAccess stops at its peers' last message, and drops those that still wait in its other buffers. With a
    // smaller table, that can be more than the 1% that it allows itself.
    for failure in ["FAILED", "(failed)"] {
        assert!(!results.contains(failure), "{results}");
    }
}

/// The ring is routed, and has four nodes.
pub fn neighbours_have_rdma(lab: &Rig, mpi: &Mpi) {
    install(lab);
    have_rdma(lab, mpi, "", "12 14 23 34", &[1])
        .says("set up for RDMA between 4 of 6 pairs")
        .says("RDMA: n1/n2, n1/n4, n2/n3, n3/n4.\nTCP: n1/n3, n2/n4. No RoCE cable joins n1 and n3")
        .says("RDMA crossed each of its 4 cables.");
    // Only neighbours exchange data here, so the TCP of its start does not make it mixed.
    run(lab, mpi, "--require rdma -- patterns halo 250").exits(0);
}

/// On the same ring.
pub fn options_and_changes_keep_rdma(lab: &Rig, mpi: &Mpi) {
    install(lab);
    // What goes through lo is left out of the job's TCP, and must not take any of that with it.
    lab.everywhere(|node| {
        let script = "ping -q -c 300 -i 0.002 ::1 && exec patterns allreduce 40";
        lab.sh(node, &format!("echo '{script}' >/tmp/noisy"));
    });
    let noisy = run(lab, mpi, "--require rdma -- sh /tmp/noisy").exits(1);
    assert_eq!(noisy.json()["transport"], "mixed");
    let brief = "--require rdma --order n1,n3,n2,n4 -- patterns halo 5";
    run(lab, mpi, brief).exits(1);
    run(lab, mpi, "--require rdma --slots 2 -- patterns halo 500").exits(0);
    have_rdma(lab, mpi, "--order n3,n1,n2", "13 23", &[1]);
    have_rdma(lab, mpi, "--transport tcp", "", &[]);
    one_sided_holds(lab, mpi, 2);

    let launcher = lab.hopring(&format!("export openmpi test.yaml --mpirun {}", mpi.mpirun));
    let launcher = launcher.exits(0).stdout;
    lab.sh(
        "n1",
        &format!("cat >/tmp/launcher <<'END-OF-LAUNCHER'\n{launcher}END-OF-LAUNCHER"),
    );
    let job = format!(
        "cd /tmp; sudo -u admin env {} MPIRUN={} timeout 200 sh launcher patterns pairs 2>&1",
        mpi.variables, mpi.mpirun
    );
    assert_eq!(witness(lab, || lab.sh("n1", &job)).pairs, "12 14 23 34");

    lab.plug("n2:east cut");
    lab.hopring("heal test.yaml --yes").exits(0);
    have_rdma(lab, mpi, "", "12 14 34", &[1]);
    lab.plug("n2:east mend");
    lab.hopring("heal test.yaml --yes").exits(0);
    hpcc_passes(lab, mpi);
}

pub const ROUTED_SIX: &str =
    "transit: routed\nports: {west: west0, east: east0}\nnodes: [n1, n2, n3, n4, n5, n6]";
pub static SIX: [&str; 6] = ["n1", "n2", "n3", "n4", "n5", "n6"];

pub fn six_of_fifteen_have_rdma(lab: &Rig, mpi: &Mpi) {
    install(lab);
    have_rdma(lab, mpi, "", "12 16 23 34 45 56", &[1]);
    run(lab, mpi, "--require rdma -- patterns halo 500").exits(0);
    hpcc_passes(lab, mpi);
}
