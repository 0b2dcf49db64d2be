//! docs/spark.md, on models of a Spark's card, with Docker running.

use super::{NO_SPARE_ADDRESSES, Terminal, install, recipe};
use crate::rig::Lab;
use crate::support::Ran;

pub const PAGE: &str = "docs/spark.md";
const SPARKS: [&str; 4] = ["spark1", "spark2", "spark3", "spark4"];
const PORT_0: &str = "[enp1s0f0np0, enP2p1s0f0np0]";
const PORT_1: &str = "[enp1s0f1np1, enP2p1s0f1np1]";
const STAND_IN: &str = include_str!("nccl-stand-in.sh");

/// Each port 0 is cabled to the next Spark's port 1.
pub fn sparks(layout: &str, count: usize) -> (Lab, Terminal) {
    let nodes = &SPARKS[..count];
    let file = format!(
        "layout: {layout}\ntransit: routed\nports: {{west: {PORT_1}, east: {PORT_0}}}\nnodes: [{}]",
        nodes.join(", ")
    );
    let lab = Lab::of_file_with(&file, nodes, "--card connectx7 --with docker");
    let torchrun = install("/usr/local/bin/torchrun", STAND_IN);
    lab.everywhere(|node| {
        let rules = lab.sh(
            node,
            &format!("{NO_SPARE_ADDRESSES}; touch /dev/nvidiactl; iptables -S; {torchrun}"),
        );
        assert!(rules.contains("-P FORWARD DROP") && rules.contains("DOCKER-USER"));
    });
    let terminal = Terminal::open(&lab);
    std::fs::write(terminal.folder.join("train.py"), "").unwrap();
    (lab, terminal)
}

/// The page's recipe, with all the Sparks named in it.
pub fn recipe_for(count: usize) -> Vec<String> {
    let mut lines = recipe(PAGE, "## From cables to a job");
    lines[0] = lines[0].replace("spark1 spark2", &SPARKS[..count].join(" "));
    lines
}

#[track_caller]
fn assert_crossed(job: Ran, ends_of_cables: usize) -> Ran {
    assert_eq!(
        job.stdout.matches("crossed a cable").count(),
        ends_of_cables
    );
    job.says("The job ran over RDMA")
}

#[test]
#[ignore = "needs the lab"]
fn two_sparks_as_nvidias_script_leaves_them() {
    let (lab, terminal) = sparks("chain", 2);
    for (node, port, first) in [("spark1", 0, 11), ("spark2", 1, 12)] {
        let netplan = format!(
            "network:\n  version: 2\n  ethernets:\n    enp1s0f{port}np{port}:\n      addresses: [192.168.100.{first}/24]\n    \
             enP2p1s0f{port}np{port}:\n      addresses: [192.168.100.{}/24]",
            first + 2
        );
        lab.sh(node, &format!(
            "mkdir -p /etc/netplan; (umask 077; echo '{netplan}' >/etc/netplan/40-cx7.yaml); netplan generate
             systemctl enable --now systemd-networkd
             until [ $(ip -o -4 address | grep -c 192.168.100) = 2 ]; do sleep 1; done"
        ));
    }
    // Either function may answer, and the other Spark remembers which.
    lab.sh(
        "spark1",
        "ping -c1 -W9 192.168.100.12; ping -c1 -W9 192.168.100.14",
    );

    let mut steps = terminal.follow(&recipe_for(2));
    let job = assert_crossed(steps.pop().unwrap(), 4)
        .says("on spark1, spark2, with NCCL set up for RDMA on 2 rails.");
    // The ports have different names, yet Ray may copy one Spark's list to the other.
    let list_of = |node| {
        job.stdout
            .lines()
            .find_map(|line| line.strip_prefix(node)?.strip_prefix(": NCCL_NET"))
    };
    assert_eq!(list_of("spark1").unwrap(), list_of("spark2").unwrap());
    let applied = steps.pop().unwrap().says("PASS").says("NCCL gets RDMA.");

    terminal.follow(&["hopring export docker ring.yaml >fabric.sh".into()]);
    let script = install("/tmp/fabric.sh", &terminal.read("fabric.sh"));
    let printed = lab.everywhere(|node| {
        lab.sh(node, &format!("{script}\n{}", include_str!("docker-image.sh")));
        lab.sh(node, "cd /tmp; sh fabric.sh env >fabric.env
            timeout 200 docker run -i $(sh fabric.sh flags) --env-file fabric.env lab sh </usr/local/bin/torchrun")
    });
    assert_eq!(printed.concat().matches("crossed a cable").count(), 4);

    let mpi = "hopring run ring.yaml --mpi --require rdma -- sh -c 'exec /var/cache/hopring/agent-* mpi-job'";
    terminal.enter(mpi).exits(0).says("MPI gets one rail");
    let applied = applied.says("Move the addresses of enP2p1s0f0np0's rail");
    terminal.follow(&[format!(
        "hopring {}",
        applied.advice("Run hopring down", "ring.yaml")
    )]);
    // These two are in one /24 with the first rail still, but in another /25.
    lab.everywhere(|node| {
        lab.sh(node, "sed -i 's/100.13/100.213/; s/100.14/100.214/' /etc/netplan/40-cx7.yaml; netplan apply
            until ip -4 address | grep -q 192.168.100.21; do sleep 1; done; ip -4 address flush to 192.168.100.13; ip -4 address flush to 192.168.100.14")
    });
    terminal.follow(&recipe_for(2)[..2]);
    terminal
        .enter(mpi)
        .exits(0)
        .says("set up for RDMA on 2 rails");
    let sent = "cat /sys/class/infiniband/*/ports/1/hw_counters/sent_pkts";
    let before = lab.sh("spark1", sent);
    terminal.enter(mpi).exits(0);
    for (before, after) in before.lines().zip(lab.sh("spark1", sent).lines()) {
        assert!(after.parse::<u64>().unwrap() > before.parse::<u64>().unwrap() + 100);
    }
    lab.discard();
}

#[test]
#[ignore = "needs the lab"]
fn three_sparks_with_two_plugs_the_wrong_way_round_and_an_old_nccl() {
    let (lab, terminal) = sparks("ring", 3);
    let swap = "spark2:enp1s0f0np0 swap spark2:enp1s0f1np1";
    lab.plug(swap);
    let recipe = recipe_for(3);
    let advice = "Swap the plugs in enp1s0f0np0 and enp1s0f1np1 on spark2. Then write the file again with hopring discover, and run hopring apply.";
    let mut steps = terminal.follow(&recipe);
    steps
        .pop()
        .unwrap()
        .says(advice)
        .says("spark3: NCCL_NET=Socket");
    steps
        .pop()
        .unwrap()
        .says(advice)
        .says("PASS")
        .says("NCCL gets sockets.");

    lab.plug(swap);
    let mut steps = terminal.follow(&recipe);
    assert_crossed(steps.pop().unwrap(), 12).says("which needs NCCL 2.30.7 or later");
    steps.pop().unwrap().says("NCCL 2.30.7 or later gets RDMA.");

    let packages = "/usr/local/lib/python3.12/dist-packages";
    let pip = format!(
        "#!/bin/sh\n[ \"$*\" = 'install --no-deps nvidia-nccl-cu13>=2.30.7' ] && cd {packages} && \
         sudo mv nvidia_nccl_cu13-2.29.7.dist-info nvidia_nccl_cu13-2.30.7.dist-info"
    );
    let old = format!(
        "mkdir -p {packages}/nvidia_nccl_cu13-2.29.7.dist-info; {}",
        install("/usr/local/bin/pip", &pip)
    );
    lab.everywhere(|node| lab.sh(node, &old));
    let job = terminal
        .enter(&recipe[2])
        .exits(0)
        .says("spark1 has 2.29.7")
        .says("NCCL_NET=Socket");
    terminal
        .enter("hopring run ring.yaml --mpi -- torchrun")
        .says("has 2.29.7")
        .says("NCCL_NET=Socket");
    terminal.follow_on(lab.nodes, &job, "pip install");
    let job = assert_crossed(terminal.enter(&recipe[2]).exits(0), 12);
    assert!(!job.stdout.contains("which needs"));

    // A wrapper hides the version, and its failure gets something to try.
    let failed = terminal
        .enter("hopring run ring.yaml -- sh -c '[ $NCCL_NET = Socket ]'")
        .exits(1);
    let last = failed.stdout.lines().last().unwrap();
    assert!(
        last.contains("NCCL 2.30.7 or later") && last.contains("--env NCCL_NET=Socket"),
        "{last}"
    );
    terminal
        .enter("hopring run ring.yaml --env NCCL_NET=Socket -- sh -c '[ $NCCL_NET = Socket ]'")
        .exits(0);

    // No job forwards anything in a triangle, so Docker's own rules may stay.
    terminal.follow(&["sed -i '/^firewall: open/d' ring.yaml".into()]);
    terminal
        .enter("hopring apply ring.yaml --no-latency")
        .exits(0)
        .says("warning: forward-dropped");
    lab.discard();
}

#[test]
#[ignore = "needs the lab"]
fn four_sparks() {
    let (lab, terminal) = sparks("ring", 4);
    let mut steps = terminal.follow(&recipe_for(4));
    assert!(
        terminal
            .read("ring.yaml")
            .contains("firewall: open  # on spark1, spark2, spark3, spark4, Docker")
    );
    assert_crossed(steps.pop().unwrap(), 16).says("ring collectives over RDMA on 2 rails");
    steps
        .pop()
        .unwrap()
        .says("PASS")
        .says("for ring collectives only");
    lab.discard();
}
