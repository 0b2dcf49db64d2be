//! Runs the exported scripts through `sh`, with stand-ins for mpirun and the node's name.

use std::fs;
use std::process::Command;

use super::*;

/// Prints its options, then runs the rest as one rank.
const MPIRUN: &str =
    "while [ \"$1\" != sh ]; do printf '%s ' \"$1\"; shift; done; echo; exec \"$@\"";

/// Logs what it is asked, and finds the address in `$DEAD` dead.
const PING: &str = "echo \"$*\" >>pings; case $* in (*\" ${DEAD-none}\") exit 1 ;; esac";
/// A GID table with the fabric's address at the index `$3`, after another address and the same one in version 1.
const GIDS: &str = r#"gids() {
    port=sys/infiniband/$1/ports/1; rm -rf "$port"; mkdir -p "$port/gids" "$port/gid_attrs/types"
    entry() { echo "0000:0000:0000:0000:0000:ffff:$2" >"$port/gids/$1"; echo "$3" >"$port/gid_attrs/types/$1"; }
    entry 0 c612:0101 'RoCE v2'; entry 1 "$2" 'IB/RoCE v1'; entry "$3" "$2" 'RoCE v2'
}"#;

/// Runs `command` on a machine called `host`, beside `script` as `./job`. Returns the status and stdout.
fn shell(script: &str, host: &str, command: &str) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(
        folder.path().join("job"),
        script.replace("/sys/class/", "sys/"),
    )
    .unwrap();
    // The shell writes the stand-ins, since a file that this process wrote can be busy while another test forks.
    let setup = r#"put() { printf '#!/bin/sh\n%s\n' "$2" >$1; chmod +x $1; }; put mpirun "$1"; put ping "$2"; put uname 'echo "$HOST"'"#;
    let output = Command::new("sh")
        .args([
            "-c",
            &format!("{setup}; {GIDS}; {command}"),
            "sh",
            MPIRUN,
            PING,
        ])
        .current_dir(&folder)
        .env_clear()
        .envs([
            ("PATH", format!("{}:/usr/bin:/bin", folder.path().display())),
            ("HOST", host.into()),
        ])
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
    )
}

fn script(kind: Kind) -> String {
    export(kind, &fabric(3, "transit: tc")).unwrap()
}

#[test]
fn each_node_gets_its_own_device_and_a_stranger_gets_none() {
    let command = "gids mlx5_1 0a4d:0002 3; gids roce1 0a4d:0004 4; sh job printenv UCX_NET_DEVICES UCX_IB_GID_INDEX OMPI_MCA_pml";
    let on = |host| shell(&script(Kind::Openmpi), host, command);
    assert!(on("host1").1.ends_with("\nmlx5_1:1\n3\nucx\n"));
    assert!(on("host2").1.ends_with("\nroce1:1\n4\nucx\n"));
    assert!(on("host2").1.contains("-x UCX_TLS "));
    assert_eq!((on("laptop").0, on("laptop").1.lines().count()), (1, 1));
}

#[test]
fn the_gid_index_is_the_one_at_the_time_of_the_job() {
    let triangle = export(Kind::Openmpi, &fabric(3, "transit: routed")).unwrap();
    let with = |west: &str, east: &str| {
        let print = "sh -c 'echo ${UCX_IB_GID_INDEX-none} ${UCX_IB_ROCE_SUBNETS-none}'";
        let (status, output) = shell(
            &triangle,
            "host1",
            &format!("gids mlx5_0 {west}; gids mlx5_1 {east}; sh job {print} 2>&1"),
        );
        (status, output.lines().last().unwrap().to_owned())
    };
    assert_eq!(with("0a4d:0202 12", "0a4d:0001 12"), (0, "12 none".into()));
    assert_eq!(
        with("0a4d:0202 5", "0a4d:0001 2"),
        (0, "none 10.77.2.2/32,10.77.0.1/32".into())
    );
    assert_eq!(
        with("0a4d:0202 5", "0a4d:0099 5"),
        (
            1,
            "hopring: mlx5_1 on host1 lacks its fabric address. Run hopring validate.".into()
        )
    );
}

#[test]
fn a_node_that_does_not_answer_is_named_before_the_job_can_hang_on_it() {
    let on = |dead| {
        shell(
            &script(Kind::Openmpi),
            "host1",
            &format!("gids mlx5_1 0a4d:0002 3; DEAD={dead} sh job true 2>&1 >/dev/null; cat pings"),
        )
    };
    assert!(on("none").1.contains("-I 10.77.0.2 10.77.0.4") && !on("none").1.contains("hang"));
    for dead in ["10.77.255.3", "10.77.0.4"] {
        assert!(on(dead).1.starts_with(&format!(
            "hopring: {dead} does not answer host1, so this job may hang"
        )));
    }
}

#[test]
fn docker_gets_its_flags_and_each_nodes_env_file() {
    let job = script(Kind::Docker);
    assert!(
        shell(&job, "laptop", "sh job flags")
            .1
            .contains("--network host --ipc host --device /dev/infiniband ")
    );
    let lines = shell(&job, "host2", "sh job env").1;
    for line in [
        "RANK=1",
        "MASTER_ADDR=10.77.255.1",
        "NCCL_IB_HCA==roce1:1",
        "VLLM_HOST_IP=10.77.255.2",
        "GLOO_SOCKET_IFNAME=hopring0",
    ] {
        assert!(lines.lines().any(|own| own == line), "{line} in {lines}");
    }
    assert_eq!(
        [
            shell(&job, "laptop", "sh job env"),
            shell(&job, "host1", "sh job")
        ],
        [(1, String::new()), (2, String::new())]
    );
}

#[test]
fn options_go_to_mpirun_and_arguments_to_the_program_untouched() {
    let (status, output) = shell(
        &script(Kind::OpenmpiTcp),
        "host1",
        "sh job --tag -- printf '[%s]' 'a b' '' -- -np '*'",
    );
    let expected = "--host 10.77.255.1:1,10.77.255.2:1,10.77.255.3:1 --tag \n[a b][][--][-np][*]";
    assert_eq!((status, output.as_str()), (0, expected));
}

#[test]
fn slots_follow_the_options_or_the_variable() {
    let job = script(Kind::OpenmpiTcp);
    for (command, start) in [
        ("SLOTS=8 sh job true", "--host 10.77.255.1:8,"),
        ("sh job -np 2 -- true", "--host 10.77.255.1:1,"),
        ("sh job -np 7 -- true", "--host 10.77.255.1:3,"),
        ("sh job -N 4 -- true", "--host 10.77.255.1:4,"),
        (
            "sh job --map-by ppr:5:node -- true",
            "--host 10.77.255.1:5,",
        ),
        (
            "sh job --host n3:2,n1,10.77.255.2:4 -- true",
            "--host 10.77.255.3:2,10.77.255.1,10.77.255.2:4 \n",
        ),
        ("sh job --hostfile mine -- true", "--hostfile mine \n"),
    ] {
        assert!(
            shell(&job, "host1", command).1.starts_with(start),
            "{command}"
        );
    }
    for command in [
        "sh job",
        "sh job -np 2 true",
        "sh job --",
        "sh job -np x -- true",
        "SLOTS=0 sh job true",
    ] {
        assert_eq!(
            shell(&job, "host1", command),
            (2, String::new()),
            "{command}"
        );
    }
}

#[test]
fn names_from_the_file_and_the_nodes_are_never_run() {
    let (host, device) = ("it's * $(echo ran)", "a'b\"; echo `ran` \\");
    let mut ring = fabric(3, "transit: tc");
    ring.topology.name = Some("rack\necho ran".into());
    ring.environment[0].facts.hostname = host.into();
    ring.environment[0].ports[1]
        .facts
        .rdma
        .as_mut()
        .unwrap()
        .device = device.into();
    ring.topology.nodes[1].name = "$(echo ran)".into();
    let (status, launched) = shell(
        &export(Kind::Openmpi, &ring).unwrap(),
        host,
        "sh job true 2>&1",
    );
    assert!(
        status == 1 && launched.contains("hopring: a'b\"; on it's * $(echo ran) lacks"),
        "{launched}"
    );
    assert!(
        shell(&export(Kind::Docker, &ring).unwrap(), host, "sh job env")
            .1
            .contains(&format!("HCA=={device}:1\n"))
    );
    let sourced = shell(
        &export(Kind::Nccl, &ring).unwrap(),
        host,
        ". ./job; printenv NCCL_IB_HCA",
    );
    assert_eq!(sourced, (0, format!("={device}:1\n")));
    ring.environment[0].facts.hostname = "a\x1b[2J".into();
    assert!(export(Kind::Openmpi, &ring).is_err());
}

#[test]
fn intel_mpi_gets_its_own_syntax() {
    let (_, output) = shell(
        &script(Kind::Intelmpi),
        "host2",
        "gids roce1 0a4d:0004 4; SLOTS=2 sh job printenv I_MPI_HYDRA_IFACE UCX_NET_DEVICES",
    );
    assert_eq!(
        output,
        "-hosts 10.77.255.1,10.77.255.2,10.77.255.3 -ppn 2 \nhopring0\nroce1:1\n"
    );
}

#[test]
fn ansys_gets_its_lists_and_no_value_that_suits_only_one_node() {
    let command =
        "SLOTS=4; . ./job; echo $MECHANICAL_MACHINES $FLUENT_OPTIONS ${UCX_NET_DEVICES-unset}";
    let expected = "10.77.255.1:4:10.77.255.2:4:10.77.255.3:4 -t12 -mpi=intel -pib unset\n";
    assert_eq!(shell(&script(Kind::Ansys), "host1", command).1, expected);
}
