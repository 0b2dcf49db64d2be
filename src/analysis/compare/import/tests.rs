//! The readers, on made-up output in each tool's format.

use proptest::prelude::*;

use super::*;
use crate::analysis::compare::series::Series;

const SEND_LAT: &str = "\
------------------------------------------------------------
                    Send Latency Test
 Dual-port       : OFF\t\tDevice         : mlx5_1
 Connection type : RC\t\tUsing SRQ      : OFF
 GID index       : 3
 local address: LID 0000 QPN 0x0011 PSN 0x123456
 GID: 00:00:00:00:00:00:00:00:00:00:255:255:10:77:00:01
------------------------------------------------------------
 #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    t_stdev[usec]   99% percentile[usec]   99.9% percentile[usec]
Conflicting CPU frequency values detected: 1200.000000 != 3100.000000. CPU Frequency is not max.
 2       5000          1.71           6.40         1.83     \t       1.90        \t0.11   \t\t2.31    \t\t5.02
 4096    5000          4.02           9.10         4.25     \t       4.31        \t0.12   \t\t4.90    \t\t8.00
------------------------------------------------------------
";
const WRITE_BW: &str = "\
                    RDMA_Write Bidirectional BW Test
 #bytes     #iterations    BW peak[MB/sec]    BW average[MB/sec]   MsgRate[Mpps]
 1048576    5000             5100.00            5000.00\t\t   0.005000
";
const TIMED: &str = " #bytes  #iterations  t_avg[usec]  tps average\n 2  1234567  2.50  200000.00\n";
const OSU: &str = "\
# OSU MPI Latency Test v5.9
# Size          Latency (us)
2                       2.10
65536                  31.75

# OSU MPI Bandwidth Test v7.1
# Size      Bandwidth (MB/s)
# Datatype: MPI_CHAR.
1048576              2500.00
";
const NP_OUT: &str = "       2 0.762939   0.00002000\n   65536 5000.000000   0.00010000\n";
const NP_PRINTED: &str =
    "Now starting the main loop\n  0:       2 bytes   3000 times -->      0.76 Mbps in      20.00 usec\n";

/// Each figure as `Latency Some(Send) 2 1.830`.
fn figures(text: &str) -> Vec<String> {
    let show = |one: &Series| format!("{:?} {:?} {} {:.3}", one.metric, one.verb, one.bytes, one.rounds[0]);
    parse(text).unwrap().series.iter().map(show).collect()
}

#[test]
fn perftest_gives_medians_and_counts_megabytes_in_binary() {
    let expected =
        ["Latency Some(Send) 2 1.830", "Latency Some(Send) 4096 4.250", "TwoWayBandwidth Some(Write) 1048576 41.943"];
    assert_eq!(figures(&[SEND_LAT, WRITE_BW].concat()), expected);
    assert_eq!(
        figures(&WRITE_BW.replace("MB/", "Gb/").replace("Bidirectional ", "")),
        ["Bandwidth Some(Write) 1048576 5000.000"]
    );
}

#[test]
fn perftest_without_a_banner_has_no_verb_and_says_so() {
    assert_eq!(figures(TIMED), ["Latency None 2 2.500"]);
    assert_eq!(parse(TIMED).unwrap().caveats.len(), 2);
}

#[test]
fn osu_and_netpipe_are_read_and_never_called_rdma() {
    assert_eq!(figures(OSU), ["Latency None 2 2.100", "Latency None 65536 31.750", "Bandwidth None 1048576 20.000"]);
    assert_eq!(figures(NP_OUT), ["Latency None 2 20.000", "Latency None 65536 100.000"]);
    assert_eq!(figures(NP_PRINTED), ["Latency None 2 20.000"]);
    assert_eq!([OSU, NP_OUT].map(|text| parse(text).unwrap().transport), [None, None]);
}

#[test]
fn line_endings_colour_and_repeated_output_change_nothing() {
    for text in [SEND_LAT, OSU, NP_OUT] {
        for variant in
            [text.replace('\n', "\r\n"), text.replace('\n', "\r"), text.repeat(3), format!("\x1b[1m{text}\x1b[0m")]
        {
            assert_eq!(parse(&variant), parse(text));
        }
    }
}

#[test]
fn what_would_be_a_guess_is_refused() {
    for (text, cause) in [
        (SEND_LAT.replace("usec", "cycles"), "line 9: no column"),
        (SEND_LAT.replace("1.83", "1,83"), "line 11: `1,83`"),
        (SEND_LAT.replace("1.71", ""), "8 figures stand under 9 columns"),
        (SEND_LAT.replace("Send", "Atomic FETCH_AND_ADD"), "no counterpart"),
        (SEND_LAT.replace(": RC", ": RawEth"), "not RDMA"),
        (OSU.replace("MPI Latency", "MPI Allreduce Latency"), "no counterpart"),
        (OSU.replace("(us)", "(ms)"), "not Latency(us)"),
        (OSU.replace("# Size", "#"), "gives the unit"),
        (OSU.replace("31.75", "3"), "line 4"),
        (NP_OUT.replace("0.00002000", "20.00"), "units are unknown"),
        ([OSU, TIMED].concat(), "both"),
        ("# OSU MPI Latency Test\n".into(), "no results"),
        ("2 1.5\n".into(), "neither"),
        ("\n".into(), "empty"),
        (" ".repeat(MAX_BYTES + 1), "limit of 4 MiB"),
    ] {
        assert!(parse(&text).unwrap_err().contains(cause), "{cause}: {:?}", parse(&text));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), cases: 2000, ..Default::default() })]

    #[test]
    fn a_file_cut_short_is_refused_or_gives_only_its_true_figures(
        text in prop::sample::select(vec![SEND_LAT, WRITE_BW, TIMED, OSU, NP_OUT, NP_PRINTED]),
        cut: prop::sample::Index,
    ) {
        let whole = parse(text).unwrap().series;
        for one in parse(&text[..cut.index(text.len())]).map(|import| import.series).unwrap_or_default() {
            let original = whole.iter().find(|other| (other.metric, other.verb, other.bytes) == (one.metric, one.verb, one.bytes));
            prop_assert!(original.is_some_and(|original| (one.rounds[0] / original.rounds[0] - 1.0).abs() < 0.01));
        }
    }

    #[test]
    fn damage_never_panics_or_yields_an_impossible_figure(
        text in prop::sample::select(vec![SEND_LAT, WRITE_BW, TIMED, OSU, NP_OUT, NP_PRINTED]),
        at: prop::sample::Index,
        lost in 0..12usize,
        junk in "(NaN|inf|-|e99|\\]|#|\n| |0|99999999999999999999|\\PC){0,3}",
    ) {
        let at = at.index(text.len());
        match parse(&[&text[..at], &junk, &text[text.len().min(at + lost)..]].concat()) {
            Ok(import) => prop_assert!(import.series.iter().all(|one| one.rounds[0].is_finite() && one.rounds[0] > 0.0)),
            Err(cause) => prop_assert!(cause.ends_with(['.', '?']) && cause.len() < 400),
        }
    }
}
