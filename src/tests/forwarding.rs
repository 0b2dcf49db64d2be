//! A node that does not forward fails a fabric only where a job's traffic would cross it.

use std::time::Duration;

use tokio::time::Instant;

use super::applied;
use super::cables::{errors, healed, validated};
use super::nodes::{Fakes, Forwarding};
use crate::fabric::testing::{mesh, topology};
use crate::fabric::{CableId, Topology};
use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::Verdict;
use crate::record::verdict;
use crate::watch;

const ROUTED: &str = "transit: routed\nroce: off";

fn full_mesh() -> Topology {
    let cables = [[1, 2], [1, 3], [1, 4], [2, 3], [2, 4], [3, 4]];
    mesh(4, &cables, "roce: off")
}

/// A fabric that is applied, and what `apply` warned of beforehand.
async fn with_all(topology: &Topology, forwarding: Forwarding) -> (Fakes, Vec<Finding>) {
    let fakes = Fakes::new(topology);
    for node in &mut fakes.world().nodes {
        node.forwarding = forwarding;
    }
    let mut changed = applied(&fakes, false).await.0.unwrap();
    (fakes, changed.proposals.remove(0).findings)
}

fn warnings(findings: &[Finding], code: Code) -> Vec<&str> {
    let mut causes = Vec::new();
    for finding in findings {
        if finding.code == code && finding.severity == Severity::Warning {
            causes.push(finding.cause.as_str());
        }
    }
    causes
}

#[tokio::test(start_paused = true)]
async fn nodes_that_are_all_cabled_to_each_other_pass_at_once_and_are_told_what_heal_needs() {
    for (topology, expected) in [
        (topology(2, ROUTED), 0),
        (topology(3, ROUTED), 3),
        (topology(3, "transit: routed"), 3),
        (topology(3, &format!("{ROUTED}\nheal: nodes")), 3),
        (full_mesh(), 4),
    ] {
        let (fakes, forecast) = with_all(&topology, Forwarding::DroppedByDocker).await;
        let start = Instant::now();
        let run = validated(&fakes).await;
        assert!(start.elapsed() < Duration::from_secs(1));
        assert_eq!(run.verdict, Verdict::Pass, "{:?}", run.findings);
        assert_eq!(verdict::against_a_pass(&run), None);
        let told = warnings(&run.findings, Code::ForwardDropped);
        assert_eq!(told.len(), expected);
        assert!(told.iter().all(|cause| cause.contains("heal")), "{told:?}");
        assert_eq!(warnings(&forecast, Code::ForwardDropped), told);
    }
}

#[tokio::test(start_paused = true)]
async fn the_probes_have_the_last_word_over_the_rules() {
    let triangle = topology(3, ROUTED);
    let (fakes, _) = with_all(&triangle, Forwarding::DroppedUnseen).await;
    let run = validated(&fakes).await;
    assert_eq!(run.verdict, Verdict::Pass, "{:?}", run.findings);
    assert_eq!(warnings(&run.findings, Code::TransitFailed).len(), 3);

    let (fakes, _) = with_all(&triangle, Forwarding::OnlySeemsDropped).await;
    let run = validated(&fakes).await;
    assert_eq!(warnings(&run.findings, Code::ForwardDropped), [""; 0]);
    assert!(run.evidence.paths.iter().all(|path| path.outcome.passed()));
}

#[tokio::test(start_paused = true)]
async fn in_a_ring_of_four_the_nodes_that_routes_cross_fail_it() {
    let (fakes, _) = with_all(&topology(4, ROUTED), Forwarding::DroppedByDocker).await;
    let run = validated(&fakes).await;
    assert_eq!(errors(&run), ["forward-dropped n2", "forward-dropped n3"]);

    fakes.world().nodes[1].forwarding = Forwarding::Works;
    fakes.world().nodes[2].forwarding = Forwarding::DroppedUnseen;
    assert_eq!(errors(&validated(&fakes).await), ["transit-failed n3"]);
}

#[tokio::test(start_paused = true)]
async fn a_detour_through_a_node_that_drops_fails_heal_and_validate_until_it_forwards() {
    for topology in [topology(3, ROUTED), full_mesh()] {
        let (fakes, _) = with_all(&topology, Forwarding::DroppedByDocker).await;
        fakes.world().dead_cables.insert(CableId(0));
        let faults = healed(&fakes).await.faults();
        assert!(faults[0].starts_with("n1 does not reach n2"), "{faults:?}");
        assert!(faults[0].contains("Docker's policy"), "{faults:?}");
        let run = validated(&fakes).await;
        assert_eq!(run.verdict, Verdict::Fail);
        assert!(errors(&run)[1].starts_with("forward-dropped"));

        // The routes stay where they are when the cable is back.
        fakes.world().dead_cables.clear();
        let found = errors(&validated(&fakes).await);
        assert!(found.len() == 1 && found[0].starts_with("forward-dropped"));

        fakes.world().dead_cables.insert(CableId(0));
        for node in &mut fakes.world().nodes {
            node.forwarding = Forwarding::Works;
        }
        assert_eq!(healed(&fakes).await.faults(), [""; 0]);
        assert_eq!(validated(&fakes).await.verdict, Verdict::Degraded);
    }
}

#[tokio::test(start_paused = true)]
async fn a_triangle_that_could_not_be_healed_is_not_called_degraded() {
    let (fakes, _) = with_all(&topology(3, ROUTED), Forwarding::DroppedByDocker).await;
    fakes.world().dead_cables.insert(CableId(0));
    let run = validated(&fakes).await;
    assert_eq!(errors(&run), ["cable-silent n1", "forward-dropped n3"]);
    assert_eq!(run.verdict, Verdict::Fail);
}

#[tokio::test(start_paused = true)]
async fn watch_says_so_when_its_detour_leads_through_a_node_that_drops() {
    let (fakes, _) = with_all(&topology(3, ROUTED), Forwarding::DroppedUnseen).await;
    fakes.world().dead_cables.insert(CableId(0));
    let mut told = Vec::new();
    let watching = watch::watch(fakes.cluster().await, true, |_, events| {
        for event in events {
            if event.subject == "routes" || event.name == "n3" && event.subject == "path" {
                told.push(event.to_string());
            }
        }
    });
    let _ = tokio::time::timeout(Duration::from_secs(20), watching).await;
    assert_eq!(
        told,
        [
            "routes n1 east - n2 west: avoided",
            "path n3: down (routes cross it, but it does not forward. Run hopring validate)"
        ]
    );
}
