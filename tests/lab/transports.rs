//! The transport that an MPI all-to-all gets on each kind of fabric, under any build of Open MPI.
//! The patch panel's counters are the witness.

use serde_json::Value;

use crate::pairs;
use crate::rig::Rig;
use crate::support::{self, Mpi, Ran, items};

pub const TWO_RAILS: &str = "layout: chain\ntransit: tc\nports: {west: [west0, west1], east: [east0, east1]}\nnodes: [n1, n2]";
/// The ranks are the agent itself.
const ALL_TO_ALL: &str = "exec /var/cache/hopring/agent-* mpi-job";
/// Two ranks exchange 1 MiB, in frames of at most 9000 bytes. Probes and Open MPI's own messages take far fewer.
const DATA_FRAMES: u64 = 100;

fn all_to_all(lab: &Rig, mpi: &Mpi, options: &str) -> Ran {
    support::run_within(
        120,
        lab.command(&format!(
            "run test.yaml {} --json{options} -- sh -c",
            mpi.options
        ))
        .arg(ALL_TO_ALL),
    )
}

/// Does `work`, and gives for each cable that is plugged in at the test's nodes what carried data over it:
/// `R` for RoCE, `T` for TCP, and `-` for neither.
fn witnessed<T>(lab: &Rig, work: impl FnOnce() -> T) -> (T, String) {
    lab.hopring("lab counters . --reset").exits(0);
    let done = work();
    let counters = lab.hopring("lab counters . --json").exits(0).json();
    let carrier = |cable: &Value| {
        let flows = |kind: &'static str| {
            items(&cable["flows"])
                .iter()
                .filter(move |flow| flow["kind"] == kind)
        };
        let frames = |kind| {
            flows(kind)
                .map(|flow| flow["frames"].as_u64().unwrap())
                .sum::<u64>()
        };
        match (frames("roce"), frames("tcp")) {
            (roce, _) if roce > DATA_FRAMES => 'R',
            (_, tcp) if tcp > DATA_FRAMES => 'T',
            _ => '-',
        }
    };
    let is_ours = |end: &Value| {
        end == "switch"
            || lab
                .nodes
                .contains(&end.as_str().unwrap().split(':').next().unwrap())
    };
    (
        done,
        items(&counters["cables"])
            .iter()
            .filter(|cable| items(&cable["ends"]).iter().all(is_ours))
            .map(carrier)
            .collect(),
    )
}

#[track_caller]
fn runs_over(lab: &Rig, mpi: &Mpi, transport: &str) -> (Ran, String) {
    let (ran, cables) = witnessed(lab, || all_to_all(lab, mpi, "").exits(0));
    assert_eq!(
        ran.stderr.matches("hopring-mpi-done").count(),
        lab.nodes.len(),
        "{}",
        ran.stderr
    );
    assert_eq!(
        ran.json()["transport"],
        transport,
        "{}{}",
        ran.stdout,
        ran.stderr
    );
    (ran, cables)
}

/// A triangle, a full mesh, a switch, or two neighbours on two rails.
pub fn own_cables(lab: &Rig, mpi: &Mpi) {
    let (ran, cables) = runs_over(lab, mpi, "rdma");
    assert!(
        cables.len() > 1
            && cables.chars().all(|carrier| carrier == 'R')
            && ran.json()["most_hops"] == 1,
        "{cables}"
    );
}

/// The whole ring, and then two jobs at once on its halves.
pub fn layer_2_ring(lab: &Rig, mpi: &Mpi) -> Ran {
    let (ran, cables) = runs_over(lab, mpi, "rdma");
    assert_eq!(cables, "RRRR");
    let half = |nodes| all_to_all(lab, mpi, &format!(" --require rdma --nodes {nodes}")).exits(0);
    let (_, cables) = witnessed(lab, || {
        std::thread::scope(|scope| drop((scope.spawn(|| half("n1,n4")), half("n2,n3"))))
    });
    assert_eq!(cables, "-R-R");
    ran.says("The longest pair has 3 hops")
}

/// A ring of cards that drop frames for their other port. Under an old UCX, only neighbours or two nodes alone have RDMA.
pub fn ring_without_same_port_paths(lab: &Rig, mpi: &Mpi) {
    pairs::install(lab);
    if mpi.reads_routes {
        pairs::have_rdma(lab, mpi, "", "12 13 14 23 24 34", &[1, 2]);
    } else {
        pairs::have_rdma(lab, mpi, "", "12 14 23 34", &[1])
            .says("use an MPI with UCX 1.19 or later");
    }
    pairs::have_rdma(lab, mpi, "--nodes n1,n3", "12", &[2]);
}

pub fn layer_2_chain(lab: &Rig, mpi: &Mpi) {
    assert_eq!(as_a_chain(lab, mpi), "++");
}

pub fn layer_2_ring_with_a_dead_cable(lab: &Rig, mpi: &Mpi) {
    lab.plug("n1:east blackhole");
    all_to_all(lab, mpi, "")
        .exits(3)
        .says("the cable at n1 east and n2 west is dead. Run hopring heal");
    lab.hopring("heal test.yaml --yes").exits(0);
    assert_eq!(as_a_chain(lab, mpi), "-+++");
    lab.plug("n3:east cut");
    all_to_all(lab, mpi, "")
        .exits(3)
        .says("the fabric is cut between n1 and n2");
    ["n1", "n3"]
        .iter()
        .for_each(|node| lab.plug(&format!("{node}:east mend")));
    lab.hopring("heal test.yaml --yes").exits(0);
    assert!(
        !lab.sh("n3", "ip route show table all")
            .contains("unreachable 10.77.0.2")
    );
}

/// The cables, with `+` for those that carried what this UCX should.
fn as_a_chain(lab: &Rig, mpi: &Mpi) -> String {
    if mpi.reads_routes {
        runs_over(lab, mpi, "tcp")
            .0
            .says("UCX cannot tell the Soft-RoCE devices");
        move_west_gids(lab, "add");
        let cables = runs_over(lab, mpi, "rdma").1;
        move_west_gids(lab, "del");
        return cables.replace('R', "+");
    }
    let (ran, cables) = runs_over(lab, mpi, "tcp");
    ran.says("here it is UCX 1.13. For RDMA, use an MPI with UCX 1.19");
    cables.replace('T', "+")
}

/// Adds or deletes an address of the user's own while hopring's is off the port, which moves the index of its GID.
fn move_west_gids(lab: &Rig, verb: &str) {
    let script = format!(
        "ip -4 address show west0 scope global | grep -q inet || exit 0; ip -4 address flush west0 scope global
        ip address {verb} 198.51.100.9/32 dev west0 scope link; systemctl restart hopring"
    );
    lab.everywhere(|node| {
        lab.sh(node, &script);
        lab.await_keeper(node);
    });
}

/// On a routed triangle. An old UCX needs the index to move on both of a node's ports.
pub fn exported_launcher_after_a_gid_has_moved(lab: &Rig, mpi: &Mpi) {
    let launcher = lab
        .hopring(&format!("export openmpi test.yaml --mpirun {}", mpi.mpirun))
        .exits(0)
        .stdout;
    lab.sh(
        "n1",
        &format!("cat >/tmp/launcher <<'END-OF-LAUNCHER'\n{launcher}END-OF-LAUNCHER"),
    );
    let ports = if mpi.reads_routes {
        "west0"
    } else {
        "west0 east0"
    };
    let usurp = "ip -4 address flush $port scope global; ip address add 198.51.100.9/32 dev $port scope link";
    lab.sh("n2", &format!("for port in {ports}; do {usurp}; done"));
    lab.mend();
    let job = format!(
        "cd /tmp; sudo -u admin env {} MPIRUN={} timeout 200 sh launcher sh -c '{ALL_TO_ALL}' 2>&1",
        mpi.variables, mpi.mpirun
    );
    let (output, cables) = witnessed(lab, || lab.sh("n1", &job));
    assert_eq!(
        (output.matches("hopring-mpi-done").count(), cables.as_str()),
        (3, "RRR"),
        "{output}"
    );
    lab.sh(
        "n2",
        &format!("for port in {ports}; do ip address del 198.51.100.9/32 dev $port; done"),
    );
}
