//! A file with several devices or set-ups is never merged in silence.

use super::*;
use crate::fabric::Transport;

/// A test of 30 Gb/s on a second device.
fn other_device() -> String {
    fixture("perftest-gbits.txt")
        .replace("shm0", "shm1")
        .replace("20.00", "30.00")
        .replace("PSN 0x", "PSN 0x1")
}

#[test]
fn two_devices_are_named_with_their_figures_and_either_can_be_picked() {
    let text = fixture("perftest-gbits.txt") + &other_device();
    assert_eq!(figures(&text), ["Bandwidth Write 65536 20.000"]);
    insta::assert_snapshot!(caveats(&text), @"several-setups: holds 2 set-ups, which are not merged: :1 (device shm0, 20.0 Gb/s at 64 KiB), :2 (device shm1, 30.0 Gb/s at 64 KiB). Each figure comes from the first that has it. To pick one, add its number to the file's name, as in FILE:2. If they are separate tests that ran at once, they carried 50.0 Gb/s together");

    let pick = |number| {
        parse(
            &text,
            Choice {
                setup: Some(number),
                tcp: false,
            },
        )
    };
    assert_eq!(pick(2), Ok(read(&other_device())));
    for number in [0, 3] {
        assert_eq!(
            pick(number).unwrap_err().to_string(),
            format!("it has 2 set-ups, so there is no set-up {number}.")
        );
    }
}

#[test]
fn the_two_ends_of_one_test_are_one_setup_whatever_their_devices_are_called() {
    let text = fixture("perftest-write-bw-server.txt").replace("shm0", "shm1")
        + &fixture("perftest-write-bw.txt");
    assert_eq!(figures(&text), ["Bandwidth Write 65536 19.998"]);
    assert_eq!(caveats(&text), "");
}

#[test]
fn tests_that_shared_a_terminal_are_said_to_be_mixed() {
    let texts = [fixture("perftest-gbits.txt"), other_device()];
    let [first, second] = [0, 1].map(|at| texts[at].split_at(texts[at].find(" 65536").unwrap()));
    let caveats = caveats(&[first.0, second.0, first.1, second.1].concat());
    assert!(
        caveats.contains("names the devices shm0, shm1")
            && caveats.contains("from 20.0 Gb/s to 30.0 Gb/s")
    );
}

#[test]
fn tables_without_banners_take_their_devices_from_the_commands() {
    let table = |device, gbps| {
        format!(
            "$ ib_write_bw -d {device} n2\n#bytes #iterations BW average[Gb/sec]\n65536 5000 {gbps}\n"
        )
    };
    let caveats = caveats(&(table("mlx5_0", "92.50") + &table("mlx5_1", "13.00")));
    assert!(
        caveats.contains(":1 (device mlx5_0, 92.5 Gb/s at 64 KiB), :2 (device mlx5_1, 13.0"),
        "{caveats}"
    );
}

#[test]
fn every_condition_that_the_output_states_makes_a_setup() {
    for (name, old, new, said) in [
        (
            "perftest-gbits.txt",
            "qps   : 1",
            "qps   : 4",
            "queue pairs 4",
        ),
        ("perftest-gbits.txt", "4096[B]", "1024[B]", "MTU 1024"),
        (
            "perftest-gbits.txt",
            "127:00:00:01",
            "10:77:00:02",
            "addresses 10.77.0.2",
        ),
        ("perftest-gbits.json", "shm0", "shm1", "device shm1"),
        ("osu7.txt", "MPI_INT", "MPI_FLOAT", "reduced type MPI_FLOAT"),
        (
            "nccl-all-gather.txt",
            "all_gather",
            "alltoall",
            "collective alltoall",
        ),
        (
            "nccl-all-gather.txt",
            "node2",
            "node3",
            "hosts node1 and node3",
        ),
        (
            "iperf3.txt",
            "to 127.0.0.1",
            "to 127.0.0.2",
            "addresses 127.0.0.1 and 127.0.0.2",
        ),
        (
            "iperf3.json",
            "\"reverse\":\t0",
            "\"reverse\":\t1",
            "direction server to client",
        ),
    ] {
        let caveats = caveats(&(fixture(name) + &fixture(name).replace(old, new)));
        assert!(
            caveats.starts_with("several-setups") && caveats.contains(&format!(":2 ({said}, ")),
            "{caveats}"
        );
    }
}

#[test]
fn repeats_that_differ_give_their_median_and_their_range() {
    let text = ["19.48", "40.00", "21.00"]
        .map(|us| fixture("osu3.txt").replace("19.48", us))
        .concat();
    assert_eq!(figures(&text)[2], "Latency ? 65536 21.000");
    assert!(
        caveats(&text).starts_with("repeated: has 3 results at 64 KiB, from 19.5 µs to 40.0 µs")
    );
}

#[test]
fn imbs_allreduce_is_the_one_on_all_ranks() {
    let text = fixture("imb-four-ranks.txt");
    assert_eq!(figures(&text)[3], "Allreduce ? 8 8036.400");
    assert_eq!(read(&text).setup, ["ranks 4"]);
    assert!(caveats(&text).contains(":2 (ranks 2, "));
}

#[test]
fn rdma_goes_first_and_the_suffix_picks_tcp() {
    let text = fixture("qperf-bits.txt") + "rc_bw:\n    bw  =  3 GB/sec\n";
    let tcp = |text: &str| {
        parse(
            text,
            Choice {
                tcp: true,
                setup: None,
            },
        )
    };
    assert_eq!(figures(&text), ["Bandwidth Send 65536 24.000"]);
    assert_eq!(
        shown(&tcp(&text).unwrap()),
        ["Bandwidth Tcp 1048576 11.000"]
    );
    assert_eq!(
        tcp(&fixture("osu3.txt")).unwrap().transport,
        Some(Transport::Tcp)
    );
    assert!(
        tcp(&fixture("perftest-timed.txt"))
            .unwrap_err()
            .to_string()
            .ends_with("Leave out :tcp.")
    );
}

#[test]
fn iperf3_clients_that_ran_at_once_are_summed_on_one_path_and_kept_apart_on_two() {
    let titled = fixture("iperf3-at-once.txt");
    let untitled = titled.replace("a:  ", "").replace("b:  ", "");
    for text in [&titled, &untitled] {
        assert_eq!(figures(text), ["Bandwidth Tcp 131072 0.400"]);
        assert_eq!(figures(&text.repeat(2)), ["Bandwidth Tcp 131072 0.400"]);
        let two_rails = text.replace("127.0.0.1, port 15012", "127.0.0.2, port 15012");
        let two_rails = two_rails.replace("127.0.0.1 port 15012", "127.0.0.2 port 15012");
        let warning = caveats(&two_rails);
        assert!(warning.contains("2 set-ups") && warning.contains("400 Mb/s together"));
    }
    let one_by_one = fixture("iperf3.txt").repeat(2);
    assert_eq!(figures(&one_by_one), figures(&fixture("iperf3.txt")));
}

#[test]
fn nccls_log_gives_its_transport() {
    let table = fixture("nccl-all-reduce.txt");
    for (networks, transport) in [
        (["Socket", "Socket"], Some(Transport::Tcp)),
        (["IB", "IBext_v8"], Some(Transport::Rdma)),
        (["IB", "Socket"], None),
        (["Libfabric", "Libfabric"], None),
    ] {
        let log = networks.map(|name| format!("n1:7:9 [0] NCCL INFO Using network {name}\n"));
        assert_eq!(read(&(log.concat() + &table)).transport, transport);
    }
}
