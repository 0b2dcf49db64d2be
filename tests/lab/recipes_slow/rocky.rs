//! docs/solver.md, on models of a ConnectX-5, in guests that are as hard on a job as Rocky's defaults are.

use super::{NO_SPARE_ADDRESSES, Terminal, install, recipe};
use crate::rig::Lab;

const NODES: [&str; 4] = ["n1", "n2", "n3", "n4"];
const RING: &str =
    "transit: firmware\nports: {west: ens1f0np0, east: ens1f1np1}\nnodes: [n1, n2, n3, n4]";
const VERBS_MODULE: &str = "/usr/lib/x86_64-linux-gnu/ucx/libuct_ib.so*";

/// UCX patches the C library in memory, which Debian's policy forbids until this has been run after a boot.
const LIKE_RED_HATS_POLICY: &str = "setsebool allow_execmem=1 allow_execmod=1";

fn like_rocky() -> String {
    let dnf = format!(
        "#!/bin/sh\n[ \"$*\" = 'install ucx ucx-ib' ] && mv /opt/libuct_ib.so* $(dirname '{VERBS_MODULE}')"
    );
    [
        NO_SPARE_ADDRESSES,
        "rm /etc/os-release; printf 'ID=rocky\\nID_LIKE=\"rhel centos fedora\"\\n' >/etc/os-release",
        &format!("mv {VERBS_MODULE} /opt"),
        &install("/usr/local/bin/dnf", &dnf),
        &install("/home/admin/solver", "#!/bin/sh\nexec /var/cache/hopring/agent-* mpi-job"),
        "mkdir -p /usr/lib64/openmpi/bin; ln -s /usr/bin/mpirun /usr/bin/orted /usr/bin/ompi_info /usr/lib64/openmpi/bin",
        "systemctl enable --now firewalld",
        include_str!("stock-memlock.sh"),
    ]
    .join("\n")
}

#[test]
#[ignore = "needs the lab"]
fn a_ring_of_connectx_5_with_firewalld_selinux_little_locked_memory_and_no_verbs_in_ucx() {
    let lab = Lab::of_file_with(RING, &NODES, "--with selinux");
    lab.everywhere(|node| lab.sh(node, &like_rocky()));
    let terminal = Terminal::open(&lab);
    let recipe = recipe("docs/solver.md", "## On Rocky Linux or RHEL");
    let [discover, apply, run] = &recipe[..] else {
        panic!("{recipe:?}");
    };

    terminal.enter(discover).exits(0);
    let file = terminal.read("ring.yaml");
    assert!(
        file.contains("transit: firmware")
            && file.contains("firewall: open  # on n1, n2, n3, n4, firewalld"),
        "{file}"
    );
    let refused = terminal
        .enter(apply)
        .exits(2)
        .says("n4: The ssh user may lock 8 MiB");
    lab.everywhere(|node| {
        lab.sh(
            node,
            "[ ! -e /var/lib/hopring ]; ! grep BASIC /var/lib/lab-firmware/next",
        )
    });
    terminal.follow_on(&NODES, &refused, "echo '* - memlock");

    let applied = terminal
        .enter(apply)
        .exits(0)
        .says("warning: ucx-no-device")
        .says("An MPI job runs over TCP with the system's UCX")
        .says("soft limit on locked memory is 8 MiB");
    terminal.follow_on(&NODES, &applied, "sed -i");
    terminal.enter("ssh n3 ulimit -l").says("unlimited");
    lab.everywhere(|node| lab.sh(node, LIKE_RED_HATS_POLICY));
    let job = terminal
        .enter(run)
        .exits(0)
        .says("has no module for verbs")
        .says("The job ran over TCP");
    assert_eq!(job.stdout.matches("hopring-mpi-done").count(), 4);
    terminal.follow_on(&NODES, &job, "sudo dnf");

    // The card drops frames for its other port, so that this UCX has no RDMA round the whole ring.
    terminal
        .enter(run)
        .exits(0)
        .says("RDMA between 4 of 6 pairs")
        .says("RDMA crossed each of its 4 cables.");
    lab.hopring("lab model . --deliver-sibling --keep-lldp")
        .exits(0);
    terminal.enter(run).exits(0).says("The job ran over RDMA");

    // The service has restored the fabric under the policy.
    lab.hopring("lab reboot . n2").exits(0);
    let validated = terminal
        .enter("hopring validate ring.yaml --wait --no-latency")
        .exits(0)
        .says("An MPI job on all the nodes can use RDMA.");
    assert!(!validated.stdout.contains("memlock-low"));
    assert_eq!(lab.sh("n2", "getenforce"), "Enforcing\n");
    lab.sh("n2", LIKE_RED_HATS_POLICY);

    // What hopring spares the job is real: with the stock limit, and RDMA forced, MPI does not start.
    lab.everywhere(|node| lab.sh(node, "rm /etc/security/limits.d/memlock.conf"));
    terminal
        .enter(run)
        .exits(0)
        .says("may lock 8 MiB")
        .says("The job ran over TCP");
    let forced = "--nodes n1,n2 --env OMPI_MCA_pml=ucx --env OMPI_MCA_pml_ucx_tls=any --env OMPI_MCA_pml_ucx_devices=any \
                  --env UCX_TLS=rc_verbs,ud_verbs,self --";
    let aborted = terminal.enter(&run.replace(" -- ", &format!(" {forced} ")));
    assert!(aborted.code != 0 && aborted.stdout.contains("ulimit -l"));
    lab.discard();
}
