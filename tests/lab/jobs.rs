use crate::rig::Lab;
use crate::support::{self, Mpi, findings, items};
use crate::{pairs, transports};

const SENT: &str = "cat /sys/class/infiniband/*/ports/1/hw_counters/sent_pkts | awk '{ sum += $1 } END { print sum }'";

#[test]
#[ignore = "needs the lab"]
fn open_mpi_runs_over_rdma_with_the_exported_settings_and_a_fallback_is_caught() {
    let lab = Lab::with("tc", 3);
    let validate = |options: &str, exit| {
        lab.hopring(&format!(
            "validate admin.yaml --no-latency --no-baseline --json --mpi{options}"
        ))
        .exits(exit)
        .json()
    };
    let info = findings(&validate("", 0), "info");
    assert!(
        info.contains(&"mpi-rdma n1".into()) && info.contains(&"mpi-ucx-disabled n1".into()),
        "{info:?}"
    );

    let launcher = lab.hopring("export openmpi test.yaml").exits(0).stdout;
    lab.sh(
        "n1",
        &format!("cat >/tmp/launcher <<'END-OF-LAUNCHER'\n{launcher}END-OF-LAUNCHER"),
    );
    let sent = || lab.sh("n2", SENT).trim().parse::<u64>().unwrap();
    let before = sent();
    let netpipe = lab.sh("n1", "cd /tmp; sudo -u admin timeout 200 sh launcher -np 2 -- NPopenmpi -n 20 -p 0 -l 1024 -u 4096 -o /tmp/np.out 2>&1; cat np.out");
    assert!(
        netpipe.contains("4096") && sent() > before + 100,
        "{netpipe}"
    );

    let wrapper = "#!/bin/sh\nexec mpirun --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include hopring0 \"$@\"";
    lab.sh(
        "n1",
        &format!("echo '{wrapper}' >/tmp/mpirun; chmod +x /tmp/mpirun"),
    );
    assert_eq!(
        findings(&validate(" --mpirun /tmp/mpirun", 1), "error"),
        ["mpi-tcp-fallback n1"]
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_job_runs_as_a_user_without_sudo_or_keys_and_its_own_rdma_is_told_from_anothers() {
    let lab = Lab::with("tc", 3);
    lab.describe_for("nosudo");
    let run = |options: &str, script: &str| {
        support::run(
            lab.command(&format!(
                "run other.yaml --json --nodes n1,n2{options} -- sh -c"
            ))
            .arg(script),
        )
    };
    let stream = "ibv_rc_pingpong -e -n 300 -d ${NCCL_IB_HCA#=}";
    let stream = format!(
        "set -- $(echo {stream} | cut -d: -f1) -g $((RANK + 1)); [ $RANK = 0 ] && exec \"$@\"; until \"$@\" $MASTER_ADDR; do sleep 0.5; done"
    );
    let ran = run(
        " --require rdma",
        &format!("id -un; ls ~/.ssh/id_* 2>/dev/null; {stream}"),
    )
    .exits(0)
    .says("n2: nosudo\n");
    assert!(!ran.stderr.contains("id_"));
    std::thread::scope(|scope| {
        let idle = scope.spawn(|| {
            run(
                " --require rdma",
                "touch /tmp/waiting; until [ -e /tmp/streamed ]; do sleep 0.5; done",
            )
            .exits(1)
        });
        lab.sh("n2", "until [ -e /tmp/waiting ]; do sleep 0.2; done");
        run("", &format!("({stream}); touch /tmp/streamed")).exits(0);
        assert_eq!(
            idle.join()
                .unwrap()
                .says("none of its own processes had a device open")
                .json()["transport"],
            "unknown"
        );
    });
}

#[test]
#[ignore = "needs the lab"]
fn run_on_a_chain_says_that_this_ucx_is_too_old() {
    transports::layer_2_chain(&Lab::with("chain", 3), &Mpi::debians());
}

#[test]
#[ignore = "needs the lab"]
fn run_on_a_routed_ring_gives_neighbours_rdma_and_the_others_tcp() {
    pairs::neighbours_have_rdma(&Lab::with("routed", 4), &Mpi::debians());
}

#[test]
#[ignore = "needs the lab"]
fn run_on_a_switch_uses_rdma() {
    transports::own_cables(&Lab::with("switch", 3), &Mpi::debians());
}

#[test]
#[ignore = "needs the lab"]
fn inspect_needs_no_root_and_agrees_with_lspci_on_a_switch_and_two_numa_nodes() {
    let lab = Lab::with("tc", 3);
    lab.describe_for("nosudo");
    let inspection = lab.hopring("inspect other.yaml --json").exits(0).json();
    let machine = &inspection["machines"][1];
    let card = &items(&machine["cards"])
        .iter()
        .find(|card| card["netdevs"][0]["name"] == "east0")
        .unwrap()["pci"];
    let short = |address: &serde_json::Value| {
        address
            .as_str()
            .unwrap()
            .trim_start_matches("0000:")
            .to_owned()
    };
    let path: Vec<String> = items(&card["upstream"])
        .iter()
        .chain([&card["address"]])
        .map(short)
        .collect();
    let lspci = lab.sh(
        "n2",
        &format!("lspci -PP -vv -s {} 2>/dev/null", card["address"]),
    );
    assert!(
        path.len() == 4 && lspci.starts_with(&path.join("/")),
        "{path:?}\n{lspci}"
    );
    assert!(lspci.contains(&format!("NUMA node: {}", card["numa_node"])) && card["numa_node"] == 1);
    assert!(
        lspci.contains(&format!(
            "Speed {}GT/s, Width x{}",
            card["link"]["speed_mts"].as_f64().unwrap() / 1000.0,
            card["link"]["width"]
        )),
        "{lspci}"
    );
    assert_eq!(machine["cpu"]["numa_nodes"], 2);
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs the lab"]
    fn run_on_a_routed_ring_keeps_rdma_under_its_options_and_after_heal() {
        pairs::options_and_changes_keep_rdma(&Lab::with("routed", 4), &Mpi::debians());
    }

    #[test]
    #[ignore = "needs the lab"]
    fn with_a_lab_of_its_own_a_routed_ring_of_six_has_rdma_between_neighbours() {
        let lab = Lab::of_file(pairs::ROUTED_SIX, &pairs::SIX);
        lab.mend();
        pairs::six_of_fifteen_have_rdma(&lab, &Mpi::debians());
        lab.discard();
    }

    #[test]
    #[ignore = "needs the lab"]
    fn run_on_a_routed_triangle_gives_each_pair_its_own_cable_and_so_does_the_exported_launcher() {
        let lab = Lab::with("routed", 3);
        transports::own_cables(&lab, &Mpi::debians());
        transports::exported_launcher_after_a_gid_has_moved(&lab, &Mpi::debians());
    }
}
