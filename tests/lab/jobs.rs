use crate::rig::Lab;
use crate::support::{findings, items};

const SENT: &str = "cat /sys/class/infiniband/*/ports/1/hw_counters/sent_pkts | awk '{ sum += $1 } END { print sum }'";

#[test]
#[ignore = "needs the lab"]
fn open_mpi_runs_over_rdma_with_the_exported_settings_and_a_fallback_is_caught() {
    let lab = Lab::with("tc", 3);
    let validate = |options: &str, exit| {
        lab.hopring(&format!("validate admin.yaml --no-latency --no-baseline --json --mpi{options}")).exits(exit).json()
    };
    let info = findings(&validate("", 0), "info");
    assert!(info.contains(&"mpi-rdma n1".into()) && info.contains(&"mpi-ucx-disabled n1".into()), "{info:?}");

    let launcher = lab.hopring("export openmpi test.yaml").exits(0).stdout;
    lab.sh("n1", &format!("cat >/tmp/launcher <<'END-OF-LAUNCHER'\n{launcher}END-OF-LAUNCHER"));
    let sent = || lab.sh("n2", SENT).trim().parse::<u64>().unwrap();
    let before = sent();
    let netpipe = lab.sh("n1", "cd /tmp; sudo -u admin timeout 200 sh launcher -np 2 -- NPopenmpi -n 20 -p 0 -l 1024 -u 4096 -o /tmp/np.out 2>&1; cat np.out");
    assert!(netpipe.contains("4096") && sent() > before + 100, "{netpipe}");

    // Open MPI's TCP dials every address of a port, and the lab's ports have some that lead nowhere.
    let rig = &*lab;
    let extra = rig.everywhere(|node| {
        rig.sh(
            node,
            "ip -o -4 address show east0 scope link | awk '{ print $4 }'; ip -4 address flush east0 scope link",
        )
    });
    let wrapper = "#!/bin/sh\nexec mpirun --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include east0 \"$@\"";
    lab.sh("n1", &format!("echo '{wrapper}' >/tmp/mpirun; chmod +x /tmp/mpirun"));
    assert_eq!(findings(&validate(" --mpirun /tmp/mpirun", 1), "error"), ["mpi-tcp-fallback n1"]);
    for (node, addresses) in lab.nodes.iter().zip(extra) {
        addresses
            .lines()
            .for_each(|address| drop(lab.sh(node, &format!("ip address add {address} scope link dev east0"))));
    }
}

#[test]
#[ignore = "needs the lab"]
fn inspect_needs_no_root_and_agrees_with_lspci_on_a_switch_and_two_numa_nodes() {
    let lab = Lab::with("tc", 3);
    lab.describe_for("nosudo");
    let inspection = lab.hopring("inspect other.yaml --json").exits(0).json();
    let machine = &inspection["machines"][1];
    let card = &items(&machine["cards"]).iter().find(|card| card["netdevs"][0]["name"] == "east0").unwrap()["pci"];
    let short = |address: &serde_json::Value| address.as_str().unwrap().trim_start_matches("0000:").to_owned();
    let path: Vec<String> = items(&card["upstream"]).iter().chain([&card["address"]]).map(short).collect();
    let lspci = lab.sh("n2", &format!("lspci -PP -vv -s {} 2>/dev/null", card["address"]));
    assert!(path.len() == 4 && lspci.starts_with(&path.join("/")), "{path:?}\n{lspci}");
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
