//! What would be a guess is refused, with its cause.

use super::*;
use crate::compare::import::MAX_BYTES;

#[test]
fn an_unknown_format_is_blamed_on_no_tool() {
    for text in [
        "2 1.5\n",
        "1 2.5 3.5\n2 4.5 7.5\n",
        "8 1.000 2.000 3.000 4.00\n",
        "{\"bandwidth\": 93.1}\n",
        "size,latency\n2,1.5\n",
    ] {
        assert!(
            refusal(text).starts_with("the format is unknown."),
            "{text}"
        );
    }
}

#[test]
fn a_changed_file_is_refused_at_the_line_that_is_wrong() {
    for (name, old, new, cause) in [
        (
            "perftest-send-lat.txt",
            "usec",
            "cycles",
            "line 21: no column",
        ),
        ("perftest-send-lat.txt", "0.35", "0,35", "line 22: `0,35`"),
        (
            "perftest-send-lat.txt",
            "0.33",
            "",
            "8 figures stand under 9 columns",
        ),
        (
            "perftest-send-lat.txt",
            "Send",
            "Atomic FETCH_AND_ADD",
            "no counterpart to `Atomic FETCH_AND_ADD",
        ),
        (
            "perftest-send-lat.txt",
            ": RC",
            ": RawEth",
            "no counterpart to `raw Ethernet`",
        ),
        (
            "perftest-write-bw.txt",
            "65536 ",
            "65,536 ",
            "`65,536` is not a size",
        ),
        (
            "perftest-write-bw.json",
            "0.038143",
            "0.38143",
            "units are unknown",
        ),
        (
            "perftest-write-bw.json",
            "MsgRate",
            "Rate",
            "MsgRate is missing",
        ),
        (
            "osu3.txt",
            "(us)",
            "(ms)",
            "line 2: no column is Latency(us)",
        ),
        ("osu3.txt", "# Size", "#", "gives the unit"),
        ("osu3.txt", "19.48", "1", "line 5: `1`"),
        ("osu3.txt", "MPI ", "MPI_Put ", "no counterpart"),
        ("imb-p2p.txt", "Benchmarking PingPong", "", "names the test"),
        (
            "imb-p2p.txt",
            "PingPong",
            "PingPing",
            "no counterpart to `PingPing`",
        ),
        (
            "imb-p2p.txt",
            "#processes = 2",
            "#processes = 4",
            "`PingPong on several pairs`",
        ),
        (
            "netpipe3.out",
            "0.00000764",
            "7.64",
            "line 2: the figures do not agree",
        ),
        (
            "nccl-all-gather.txt",
            "(us)",
            "(ms)",
            "`(ms)` is not a known unit",
        ),
        ("qperf.txt", "GB/sec", "GiB/sec", "line 2: `GiB/sec`"),
        (
            "iperf3-parallel.txt",
            "[SUM]",
            "",
            "the [SUM] of the parallel streams is missing",
        ),
        ("iperf3-bidir.txt", "[RX-C]", "\n", "the other direction"),
        ("iperf3.json", "\"end\":\t{", "\"end\":", "line 1: the JSON"),
    ] {
        let refusal = refusal(&fixture(name).replace(old, new));
        assert!(refusal.contains(cause), "{cause}: {refusal}");
    }
}

#[test]
fn real_output_that_cannot_be_used_says_why() {
    for (name, cause) in [
        ("perftest-cycles.txt", "Run it without -C."),
        ("qperf-sizes-unstated.txt", "Run it with -vu"),
        ("iperf3-udp.txt", "no counterpart to `iperf3 over UDP`"),
        ("iperf3-refused.json", "unable to connect to server"),
    ] {
        assert!(refusal(&fixture(name)).contains(cause), "{name}");
    }
}

#[test]
fn a_file_with_nothing_or_too_much_in_it_is_refused() {
    assert!(refusal("\n").contains("empty"));
    assert!(refusal("# OSU MPI Latency Test\n").contains("no results"));
    assert!(refusal(&" ".repeat(MAX_BYTES + 1)).contains("limit of 4 MiB"));
    let devices: String = (0..300)
        .map(|at| fixture("perftest-gbits.json").replace("shm0", &at.to_string()))
        .collect();
    assert!(refusal(&devices).contains("more than 256 set-ups"));
}
