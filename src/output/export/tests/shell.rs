//! Runs the exported scripts through `sh`, with stand-ins for mpirun and the node's name.

use std::fs;
use std::process::Command;

use super::*;

/// Prints its options, then runs the rest as one rank.
const MPIRUN: &str = "while [ \"$1\" != sh ]; do printf '%s ' \"$1\"; shift; done; echo; exec \"$@\"";

/// Runs `command` on a machine called `host`, beside `script` as `./job`. Returns the status and stdout.
fn shell(script: &str, host: &str, command: &str) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("job"), script).unwrap();
    // The shell writes the stand-ins, since a file that this process wrote can be busy while another test forks.
    let setup = r#"printf '#!/bin/sh\n%s\n' "$1" >mpirun; printf '#!/bin/sh\necho "$HOST"\n' >uname; chmod +x *"#;
    let output = Command::new("sh")
        .args(["-c", &format!("{setup}; {command}"), "sh", MPIRUN])
        .current_dir(&folder)
        .env_clear()
        .envs([("PATH", format!("{}:/usr/bin:/bin", folder.path().display())), ("HOST", host.into())])
        .output()
        .unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

fn script(kind: Kind) -> String {
    export(kind, &run(3, "transit: tc")).unwrap()
}

#[test]
fn each_node_gets_its_own_device_and_a_stranger_gets_none() {
    let on =
        |host| shell(&script(Kind::Openmpi), host, "sh job printenv UCX_NET_DEVICES UCX_IB_GID_INDEX OMPI_MCA_pml");
    assert!(on("host1").1.ends_with("\nmlx5_1:1\n3\nucx\n"));
    assert!(on("host2").1.ends_with("\nroce1:1\n4\nucx\n"));
    assert!(on("host2").1.contains("-x UCX_TLS "));
    assert_eq!((on("laptop").0, on("laptop").1.lines().count()), (1, 1));
}

#[test]
fn options_go_to_mpirun_and_arguments_to_the_program_untouched() {
    let (status, output) =
        shell(&script(Kind::OpenmpiTcp), "host1", "sh job --tag -- printf '[%s]' 'a b' '' -- -np '*'");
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
        ("sh job --map-by ppr:5:node -- true", "--host 10.77.255.1:5,"),
        ("sh job --hostfile mine -- true", "--hostfile mine \n"),
    ] {
        assert!(shell(&job, "host1", command).1.starts_with(start), "{command}");
    }
    for command in ["sh job", "sh job -np 2 true", "sh job --", "sh job -np x -- true", "SLOTS=0 sh job true"] {
        assert_eq!(shell(&job, "host1", command), (2, String::new()), "{command}");
    }
}

#[test]
fn names_from_the_file_and_the_nodes_are_never_run() {
    let (host, device) = ("it's * $(echo ran)", "a'b\"; echo `ran` \\");
    let mut ring = run(3, "transit: tc");
    ring.evidence.topology.name = Some("rack\necho ran".into());
    ring.evidence.environment[0].facts.hostname = host.into();
    ring.evidence.environment[0].ports[1].facts.rdma.as_mut().unwrap().device = device.into();
    let (_, launched) = shell(&export(Kind::Openmpi, &ring).unwrap(), host, "sh job printenv UCX_NET_DEVICES");
    assert_eq!(launched.lines().skip(1).collect::<Vec<_>>(), [format!("{device}:1")]);
    let sourced = shell(&export(Kind::Nccl, &ring).unwrap(), host, ". ./job; printenv NCCL_IB_HCA");
    assert_eq!(sourced, (0, format!("={device}:1\n")));
    ring.evidence.environment[0].facts.hostname = "a\x1b[2J".into();
    assert!(export(Kind::Openmpi, &ring).is_err());
}

#[test]
fn intel_mpi_gets_its_own_syntax() {
    let (_, output) =
        shell(&script(Kind::Intelmpi), "host2", "SLOTS=2 sh job printenv I_MPI_HYDRA_IFACE UCX_NET_DEVICES");
    assert_eq!(output, "-hosts 10.77.255.1,10.77.255.2,10.77.255.3 -ppn 2 \neast0\nroce1:1\n");
}

#[test]
fn ansys_gets_its_lists_and_no_value_that_suits_only_one_node() {
    let command = "SLOTS=4; . ./job; echo $MECHANICAL_MACHINES $FLUENT_OPTIONS ${UCX_NET_DEVICES-unset}";
    let expected = "10.77.255.1:4:10.77.255.2:4:10.77.255.3:4 -t12 -mpi=intel -pib unset\n";
    assert_eq!(shell(&script(Kind::Ansys), "host1", command).1, expected);
}
