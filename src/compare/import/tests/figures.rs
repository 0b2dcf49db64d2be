//! Each tool's figures, in the right unit. The expected values are worked out from the files.

use super::*;
use crate::fabric::Transport;

#[track_caller]
fn holds(name: &str, expected: &[&str]) {
    assert_eq!(figures(&fixture(name)), expected, "{name}");
}

#[test]
fn perftest_gives_medians_and_counts_megabytes_in_binary() {
    holds("perftest-send-lat.txt", &["Latency Send 2 0.350"]);
    holds("perftest-histogram.txt", &["Latency Read 2 0.140"]);
    holds("perftest-timed.txt", &["Latency Read 2 0.090"]);
    holds("perftest-write-bw.txt", &["Bandwidth Write 65536 19.998"]);
    holds("perftest-gbits.txt", &["Bandwidth Write 65536 20.000"]);
    assert_eq!(
        figures(&fixture("perftest-write-bw.txt").replace("MB/", "MiB/")),
        ["Bandwidth Write 65536 19.998"]
    );
}

#[test]
fn report_both_gives_the_sum_and_neither_direction() {
    holds(
        "perftest-report-both.txt",
        &["TwoWayBandwidth Write 65536 32.600"],
    );
    let text = fixture("perftest-report-both.txt");
    assert_eq!(
        figures(&text[text.find(" #bytes").unwrap()..]),
        ["TwoWayBandwidth ? 65536 32.600"]
    );
}

#[test]
fn perftests_json_agrees_with_its_table_in_either_unit() {
    for name in ["perftest-send-lat", "perftest-write-bw", "perftest-gbits"] {
        assert_eq!(
            figures(&fixture(&format!("{name}.json"))),
            figures(&fixture(&format!("{name}.txt")))
        );
    }
    let quoted = r#"{"results": {"BW_average": 10.0, "MsgRate": 0.019073, "MsgSize": 65536},
                     "test_info": {"test": "RDMA_Write_imm_Post_List_BW_Test"}}"#;
    assert_eq!(figures(quoted), ["Bandwidth Write 65536 10.000"]);
}

#[test]
fn a_two_way_json_warns_that_report_both_leaves_one_direction_in_it() {
    assert!(
        caveats(&fixture("perftest-report-both.json"))
            .contains("--report-both, it holds only one direction")
    );
}

#[test]
fn perftest_without_a_banner_has_no_verb_and_says_so() {
    let text = " #bytes #iterations t_avg[usec] tps average CPU_Util[%]\n 2 1234567 2.50 200000.00 99.00\n";
    assert_eq!(figures(text), ["Latency ? 2 2.500"]);
    assert!(caveats(text).contains("lacks the banner") && caveats(text).contains("mean latencies"));
}

#[test]
fn osu_counts_megabytes_in_decimal_and_other_collectives_are_left_out_by_name() {
    let latencies = [
        "Latency ? 0 1.310",
        "Latency ? 2 1.360",
        "Latency ? 65536 19.480",
    ];
    holds(
        "osu3.txt",
        &[
            &latencies[..],
            &[
                "TwoWayBandwidth ? 1 0.029",
                "TwoWayBandwidth ? 1048576 50.000",
            ],
        ]
        .concat(),
    );
    holds(
        "osu7.txt",
        &[
            "Bandwidth ? 65536 90.000",
            "Bandwidth ? 1048576 97.000",
            "Allreduce ? 4 3.520",
            "Allreduce ? 8 3.580",
        ],
    );
    assert!(
        caveats(&fixture("osu7.txt"))
            .starts_with("left-out: also holds `OSU MPI Broadcast Latency Test v7.5`")
    );
}

#[test]
fn imb_gives_latency_streams_and_allreduce() {
    let expected = [
        "Latency ? 8 0.890",
        "Latency ? 1048576 29.750",
        "Bandwidth ? 8 0.395",
        "Bandwidth ? 1048576 104.421",
        "TwoWayBandwidth ? 8 0.140",
        "TwoWayBandwidth ? 1048576 270.271",
        "Allreduce ? 8 0.350",
        "Allreduce ? 1048576 73.190",
    ];
    holds("imb.txt", &expected);
    holds("imb-p2p.txt", &["Latency ? 8 0.540"]);
}

#[test]
fn imbs_megabyte_is_proven_and_sendrecv_stands_in_for_biband() {
    let binary = fixture("imb.txt").replace("13052.66", "12448.00");
    assert!(figures(&binary).contains(&"Bandwidth ? 1048576 104.421".into()));
    let without_biband = fixture("imb.txt").replace("Biband", "Exchange");
    assert!(figures(&without_biband).contains(&"TwoWayBandwidth ? 1048576 289.662".into()));
}

#[test]
fn netpipes_file_and_its_printed_lines_agree() {
    assert_eq!(
        figures(&fixture("netpipe3.out")),
        figures(&fixture("netpipe3.txt"))
    );
    assert_eq!(figures(&fixture("netpipe3.out"))[11], "Latency ? 64 7.710");
    let expected = [
        "Latency ? 1 2.050",
        "Latency ? 64 2.210",
        "Latency ? 65536 12.500",
        "Latency ? 1048576 101.250",
    ];
    holds("netpipe5.out", &expected);
    holds("netpipe5.txt", &expected);
    assert_eq!(
        figures("7: 1000 bytes 100 times --> 2000.00 Mbps in 0.000004000 sec"),
        ["Latency ? 1000 4.000"]
    );
}

#[test]
fn netpipes_other_modes_are_not_taken_for_a_ping_pong() {
    holds("netpipe3-stream.txt", &["Bandwidth ? 65536 63.629"]);
    assert_eq!(
        figures(&fixture("netpipe3-bidir.txt"))[0],
        "TwoWayBandwidth ? 1024 37.348"
    );
}

#[test]
fn qperf_is_read_in_each_of_its_units() {
    holds(
        "qperf.txt",
        &["Latency Tcp 1 7.810", "Bandwidth Tcp 65536 14.160"],
    );
    holds(
        "qperf-sizes.txt",
        &[
            "Latency Tcp 1024 12.500",
            "Latency Tcp 8192 16.700",
            "Latency Tcp 65536 32.000",
        ],
    );
    holds("qperf-bits.txt", &["Bandwidth Tcp 1048576 11.000"]);
    holds(
        "qperf-unified.txt",
        &["Latency Tcp 1500 26.514", "Bandwidth Tcp 1500 3.421"],
    );
}

#[test]
fn a_size_that_is_not_printed_comes_from_the_command_or_is_said_to_be_assumed() {
    assert!(caveats(&fixture("qperf.txt")).contains("qperf's default of 64 KiB is assumed"));
    assert!(caveats(&fixture("iperf3.txt")).contains("default of 128 KiB is assumed"));
    let qperf = |size| {
        figures(&format!(
            "$ qperf n2 -m {size} rc_bi_bw\nrc_bi_bw:\n    bw  =  3 GB/sec\n"
        ))
    };
    assert_eq!(
        [qperf("4K"), qperf("4k")],
        [
            ["TwoWayBandwidth Send 4096 24.000"],
            ["TwoWayBandwidth Send 4000 24.000"]
        ]
    );
    let iperf3 = format!("$ iperf3 -c n2 -l 1M -b 14G\n{}", fixture("iperf3.txt"));
    assert_eq!(figures(&iperf3), ["Bandwidth Tcp 1048576 13.900"]);
    assert!(caveats(&iperf3).contains("held to a rate") && !caveats(&iperf3).contains("assumed"));
}

#[test]
fn nccl_gives_the_bus_bandwidth_of_any_collective_and_the_time_of_an_allreduce() {
    let times = [
        "Allreduce ? 8 33.500",
        "Allreduce ? 1048576 262.140",
        "Allreduce ? 33554432 2796.200",
    ];
    let rates = ["Bandwidth ? 1048576 48.000", "Bandwidth ? 33554432 144.000"];
    holds("nccl-all-reduce.txt", &[&rates[..], &times].concat());
    holds("nccl-all-gather.txt", &["Bandwidth ? 17179869184 180.000"]);
}

#[test]
fn another_collective_is_not_taken_for_an_allreduce() {
    let text = fixture("nccl-all-reduce.txt");
    let named = format!("$ mpirun -np 4 ./build/sendrecv_perf -b 8\n{text}");
    let rooted = text.replace("sum      -1", "sum       0");
    let point_to_point = text.replace("4.00    6.00", "4.00    4.00");
    let scattered = fixture("nccl-all-gather.txt")
        .replace("none", "sum")
        .replace("all_gather_perf", "");
    for text in [named, rooted, point_to_point, scattered] {
        assert!(
            figures(&text)
                .iter()
                .all(|figure| figure.starts_with("Bandwidth")),
            "{text}"
        );
    }
}

#[test]
fn a_row_that_nccls_log_breaks_into_is_joined_again() {
    let text = fixture("nccl-all-reduce.txt");
    let log = "-1node1:4000:4000 [0] NCCL INFO Connected all rings\nnode2:4001:4001 [0] NCCL INFO Connected all rings\n";
    assert_eq!(figures(&text.replace("-1  ", log)), figures(&text));
}

#[test]
fn nccl_on_one_host_or_with_wrong_values_is_warned_of() {
    let text = fixture("nccl-all-gather.txt")
        .replace("node2", "node1")
        .replace("0 OK", "12 FAILED");
    assert!(
        caveats(&text).contains("did not measure a network")
            && caveats(&text).contains("wrong values")
    );
}

#[test]
fn iperf3_gives_what_was_received_over_all_streams() {
    holds("iperf3.txt", &["Bandwidth Tcp 131072 13.900"]);
    holds("iperf3-timestamps.txt", &["Bandwidth Tcp 131072 13.700"]);
    holds("iperf3-verbose.txt", &["Bandwidth Tcp 1048576 25.700"]);
    holds("iperf3-parallel.txt", &["Bandwidth Tcp 131072 12.105"]);
    holds("iperf3-bidir.txt", &["TwoWayBandwidth Tcp 131072 15.620"]);
    holds("iperf3.json", &["Bandwidth Tcp 131072 11.818"]);
    holds("iperf3-bidir.json", &["TwoWayBandwidth Tcp 131072 15.684"]);
}

#[test]
fn a_senders_total_is_used_with_a_warning() {
    holds(
        "iperf3-parallel-server.txt",
        &["Bandwidth Tcp 131072 12.200"],
    );
    assert!(caveats(&fixture("iperf3-parallel-server.txt")).contains("only the sender's total"));
}

#[test]
fn iperf3s_json_is_read_on_one_line_and_as_a_stream_of_events() {
    let whole: serde_json::Value = serde_json::from_str(&fixture("iperf3.json")).unwrap();
    let events = ["start", "end"]
        .map(|event| serde_json::json!({"event": event, "data": whole[event]}).to_string());
    for text in [whole.to_string(), events.join("\n")] {
        assert_eq!(figures(&text), ["Bandwidth Tcp 131072 11.818"]);
    }
}

#[test]
fn only_a_tool_that_knows_its_transport_is_given_one() {
    let transport = |name| read(&fixture(name)).transport;
    assert_eq!(
        ["perftest-timed.txt", "iperf3.txt"].map(transport),
        [Some(Transport::Rdma), Some(Transport::Tcp)]
    );
    assert_eq!(
        ["osu3.txt", "imb.txt", "netpipe3.out", "nccl-all-gather.txt"].map(transport),
        [None; 4]
    );
}

#[test]
fn iperf_2_gives_its_last_sum_and_never_an_interval_or_two_directions_as_one() {
    let parallel = fixture("iperf2-parallel.txt");
    assert_eq!(figures(&parallel), ["Bandwidth Tcp 131072 0.420"]);
    assert_eq!(
        figures(&fixture("iperf2-enhanced.txt")),
        ["Bandwidth Tcp 65536 0.208"]
    );
    let lines: Vec<&str> = parallel.lines().collect();
    assert!(refusal(&lines[..lines.len() - 1].join("\n")).contains("the total after"));
    assert!(refusal(&fixture("iperf2-dual.txt")).contains("no counterpart to `iperf -d or -r`"));
}

#[test]
fn a_blank_redop_shifts_no_column_and_makes_no_allreduce() {
    let table = fixture("nccl-all-reduce.txt");
    let mut bandwidths = figures(&table);
    bandwidths.retain(|figure| figure.starts_with("Bandwidth"));
    let blank = table
        .replace("all_reduce_perf", "it")
        .replace(" sum ", "     ");
    assert_eq!(figures(&blank), bandwidths);
}
