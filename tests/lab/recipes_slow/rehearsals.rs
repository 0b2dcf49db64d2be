//! The lab that each owner's page ends with, from `lab up` to `lab down`.

use std::process::Command;

use super::recipe;
use crate::support::{self, HOPRING, Ran};

fn rehearse(page: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let lines = recipe(page, "## Rehearse it").join("\n");
    let script =
        format!("hopring() {{ {HOPRING} \"$@\"; }}; trap 'hopring lab down lab' EXIT\n{lines}");
    let mut shell = Command::new("bash");
    shell
        .args(["-ec", &script])
        .current_dir(&folder)
        .env("XDG_STATE_HOME", folder.path());
    let ran = support::run_within(900, &shell);
    eprintln!("{}{}", ran.stderr, ran.stdout);
    ran.exits(0).says("PASS")
}

#[test]
#[ignore = "needs the lab"]
fn the_solver_runs_over_rdma_through_a_node() {
    rehearse("docs/solver.md").says("The job ran over RDMA");
}

#[test]
#[ignore = "needs the lab"]
fn each_spark_is_given_its_devices() {
    let printed = rehearse("docs/spark.md").stdout;
    let mut of_the_job = printed.lines().filter(|line| line.starts_with("n2: "));
    assert!(of_the_job.any(|line| line.contains("rxe")), "{printed}");
}

#[test]
#[ignore = "needs the lab"]
fn the_mesh_outlasts_a_cut_cable() {
    rehearse("docs/proxmox.md")
        .says("cluster_network")
        .says("bytes from 10.77.255.2")
        .says("n2 can be switched off now")
        .says("has taken n2 back");
}
