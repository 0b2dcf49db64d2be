//! Other tools' output against a run, and against each other.

use super::*;
use crate::compare::contenders::{Source, load};
use crate::compare::import::tests::fixture;
use crate::compare::import::{self, Choice};
use crate::compare::text;
use crate::output::terminal;

fn imported(name: &str) -> Contender {
    Contender::of_import(
        name,
        import::parse(&fixture(name), Choice::default()).unwrap(),
    )
}

fn against_ring(name: &str) -> Comparison {
    compare(vec![
        Contender::of_run("ring.json", ring(), false).unwrap(),
        imported(name),
    ])
    .unwrap()
}

fn warnings(comparison: &Comparison) -> String {
    comparison.contests[0]
        .warnings
        .iter()
        .map(|warning| format!("{}\n", warning.text))
        .collect()
}

#[test]
fn a_ring_against_nccl_tests() {
    let text = terminal::page(&text::page(
        &against_ring("nccl-all-gather.txt"),
        text::Naming::Letters,
    ));
    insta::assert_snapshot!(anstream::adapter::strip_str(&text).to_string());
}

#[test]
fn streams_without_a_shared_size_meet_at_their_largest() {
    let comparison = against_ring("perftest-gbits.txt");
    let large = comparison.contests[0].large.as_ref().unwrap();
    assert_eq!(
        (large.bytes, large.b_bytes, large.figures.b),
        (1 << 20, Some(64 << 10), 20.0)
    );
    assert!(warnings(&comparison).contains("1 MiB/64 KiB"));
    assert!(
        against_ring("osu7.txt").contests[0]
            .rows
            .iter()
            .all(|row| row.b_bytes.is_none())
    );
}

#[test]
fn nccls_largest_buffer_decides_even_where_a_smaller_size_is_shared() {
    let comparison = against_ring("nccl-all-reduce.txt");
    assert_eq!(
        comparison.contests[0].large.as_ref().unwrap().figures.b,
        144.0
    );
}

#[test]
fn an_allreduce_speaks_for_small_messages_where_no_latency_does() {
    let comparison = compare(vec![imported("osu7.txt"), imported("nccl-all-reduce.txt")]).unwrap();
    assert!(
        comparison.contests[0].sentences[0]
            .text
            .contains("(allreduce at 8 B")
    );
}

#[test]
fn a_tcp_tool_against_rdma_figures_points_to_the_suffix() {
    assert!(
        warnings(&against_ring("iperf3.txt"))
            .contains("ring.json is compared by its RDMA figures. Add :tcp")
    );
}

#[test]
fn a_suffix_sets_one_setup_of_a_file_against_another() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("both.txt"),
        fixture("iperf3.txt") + &fixture("iperf3-parallel.txt"),
    )
    .unwrap();
    crate::store::record::save(&folder.path().join("ring.json"), &ring()).unwrap();
    let source = |name| Source::new(&folder.path().join(name));

    let comparison = compare(load(&["both.txt:1", "both.txt:2:tcp"].map(source)).unwrap()).unwrap();
    assert_eq!(comparison.sides[1].label(), "both.txt:2:tcp (iperf3, TCP)");
    assert!(
        warnings(&comparison).contains("both.txt:2:tcp has direction server to client, streams 2.")
    );
    assert!(
        load(&[source("ring.json:2")])
            .unwrap_err()
            .message
            .ends_with("Leave out :2.")
    );
}
