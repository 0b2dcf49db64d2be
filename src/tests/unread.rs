//! A query that fails during a validation is never taken for an answer.

use super::cables::{errors, ring, validated};
use crate::record::finding::{Code, Finding};
use crate::record::run::{CableState, Run, Verdict};
use crate::report;
use crate::store::record;

/// The run as a later command would read it from its file.
fn stored(run: &Run) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.json");
    record::save(&path, run).unwrap();
    record::load(&path).unwrap()
}

/// The report, without its line breaks.
fn text(run: &Run) -> String {
    let text = report::text(run, Default::default());
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[tokio::test(start_paused = true)]
async fn a_port_that_cannot_send_beacons_leaves_its_cable_not_checked_with_the_reason() {
    for head in ["transit: routed", "layout: switch"] {
        let fakes = ring(head).await;
        let node = fakes.world().topology.position("n2").unwrap();
        let port = fakes.world().port_named(node, "east0");
        fakes.world().beacons_unsent.insert(port);

        let run = validated(&fakes).await;
        let topology = &run.evidence.topology;
        let why = format!(
            "{} could not send beacons: it is not permitted",
            topology.label(port)
        );
        assert_eq!(
            run.cables[topology.fabric.cable_at(port)].state,
            CableState::NotChecked
        );
        assert_eq!((run.verdict, run.hops_verified), (Verdict::Pass, false));
        let unverified: Vec<&Finding> = run
            .findings
            .iter()
            .filter(|finding| finding.code == Code::HopsUnverified)
            .collect();
        assert_eq!(unverified.len(), 1, "{unverified:?}");
        assert!(text(&run).contains(&why), "{}", text(&run));
        assert_eq!(
            stored(&run).evidence.port(port).unwrap().heard.failure(),
            Some(&*why)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_fails_a_query_has_no_configuration_and_fails_the_run() {
    let fakes = ring("transit: routed").await;
    fakes.world().nodes[1].machine_unreadable = true;
    let run = validated(&fakes).await;
    assert_eq!(errors(&run), ["node-unreachable n2"]);
    assert_eq!(run.verdict, Verdict::Fail);
    assert!(text(&run).contains("sysfs cannot be read"));
    for run in [stored(&run), run] {
        let nodes = &run.evidence.environment;
        assert!(nodes[0].config.seen().is_some());
        assert!(nodes[1].config.failure().is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn ports_that_cannot_be_read_again_are_not_taken_for_quiet() {
    let fakes = ring("transit: routed").await;
    fakes.world().nodes[1].counters_unreadable = true;
    let run = validated(&fakes).await;
    assert_eq!(errors(&run), ["node-unreachable n2"]);
    assert_eq!(run.verdict, Verdict::Fail);
    assert!(text(&run).contains("the counters cannot be read"));
    for run in [stored(&run), run] {
        let nodes = &run.evidence.environment;
        assert!(nodes[0].ports[0].activity.seen().is_some());
        assert!(nodes[1].ports[0].activity.failure().is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn counters_that_fail_only_under_load_are_reported() {
    let fakes = ring("transit: routed").await;
    let mut evidence = validated(&fakes).await.evidence;
    fakes.world().nodes[1].counters_unreadable = true;
    crate::measure::load::read_counters(&fakes.cluster().await, &mut evidence).await;
    let run = crate::validate::diagnose::conclude(evidence);
    assert!(text(&run).contains("the counters under load (the counters cannot be read)"));
}

#[tokio::test(start_paused = true)]
async fn a_failure_to_ask_for_an_absent_node_is_reported() {
    let fakes = ring("transit: routed").await;
    fakes.world().nodes[1].off = true;
    fakes.world().unprivileged = true;
    let run = validated(&fakes).await;
    assert!(text(&run).contains("answers ARP (it is not permitted)"));
}
