//! `validate`, `heal`, `watch` and `run` come to the same view of the same cables.

use std::time::Duration;

use super::applied;
use super::nodes::Fakes;
use crate::fabric::testing::topology;
use crate::fabric::{CableId, NodeId, Outage};
use crate::heal::{self, Healed};
use crate::job::{self, rdma::Needs};
use crate::measure::paths::Options;
use crate::node::protocol::calls;
use crate::record::finding::Severity;
use crate::record::run::{Run, Verdict};
use crate::{validate, watch};

/// A ring of five, whose cable 1 joins n2 and n3.
pub async fn ring(head: &str) -> Fakes {
    let fakes = Fakes::new(&topology(5, &format!("{head}\nroce: off")));
    applied(&fakes, false).await.0.unwrap();
    fakes
}

pub async fn validated(fakes: &Fakes) -> Run {
    let mut cluster = fakes.cluster().await;
    validate::validate(&mut cluster, &Options::default(), Default::default()).await
}

/// The code and the node of each error.
pub fn errors(run: &Run) -> Vec<String> {
    let mut errors = Vec::new();
    for finding in &run.findings {
        if finding.severity == Severity::Error {
            let node = finding.node.as_deref().unwrap_or("-");
            errors.push(format!("{} {node}", finding.code));
        }
    }
    errors
}

pub async fn healed(fakes: &Fakes) -> Healed {
    let mut cluster = fakes.cluster().await;
    let healed = heal::heal(&mut cluster, Default::default(), &|_| Ok(())).await;
    healed.unwrap()
}

/// The cables that `watch` reports as down.
async fn watched(fakes: &Fakes) -> Vec<String> {
    let mut down = Vec::new();
    let watching = watch::watch(fakes.cluster().await, false, |_, events| {
        for event in events {
            if event.subject == "cable" && event.state == "down" {
                down.push(event.name.clone());
            }
        }
    });
    let _ = tokio::time::timeout(Duration::from_secs(20), watching).await;
    down
}

/// Why `run` will not start a job on n1 and n3, if it will not.
async fn refusal(fakes: &Fakes) -> Option<String> {
    let mut cluster = fakes.cluster().await;
    let nodes: Vec<NodeId> = cluster.nodes().step_by(2).take(2).collect();
    let survey = job::survey::survey(
        &mut cluster,
        &nodes,
        Needs::NodeAddresses,
        &Default::default(),
    )
    .await;
    Some(survey.err()?.message)
}

#[tokio::test(start_paused = true)]
async fn all_four_commands_find_the_same_dead_cable() {
    for head in ["transit: routed", "transit: tc"] {
        let fakes = ring(head).await;
        assert_eq!(refusal(&fakes).await, None);
        fakes.world().dead_cables.insert(CableId(1));

        let run = validated(&fakes).await;
        assert_eq!(errors(&run), ["cable-silent n2"]);
        assert_eq!(run.verdict, Verdict::Degraded);
        for path in &run.evidence.paths {
            let is_ruled_out =
                path.outcome.reason.as_deref() == Some("the cable at n2 east carries nothing");
            assert_eq!(is_ruled_out, path.cables.contains(&CableId(1)), "{path:?}");
        }
        assert_eq!(watched(&fakes).await, ["n2 east - n3 west"]);
        assert_eq!(
            refusal(&fakes).await.unwrap(),
            "n1 and n3 do not reach each other: the cable at n2 east and n3 west is dead. \
             Run hopring heal to route round it."
        );

        let healed = healed(&fakes).await;
        assert_eq!(healed.avoided, Outage::of_cables([CableId(1)]));
        assert_eq!(healed.faults(), [""; 0]);
        assert_eq!(refusal(&fakes).await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn run_names_a_dead_cable_or_node_without_root_too() {
    let fakes = ring("transit: routed").await;
    fakes.world().unprivileged = true;
    fakes.world().dead_cables.insert(CableId(1));
    let named = refusal(&fakes).await.unwrap();
    assert!(named.contains("at n2 east and n3 west is dead"), "{named}");

    fakes.world().dead_cables.clear();
    fakes.world().nodes[1].off = true;
    let named = refusal(&fakes).await.unwrap();
    assert!(named.contains("n2 is out of reach"), "{named}");
}

#[tokio::test(start_paused = true)]
async fn none_of_them_blames_a_cable_that_only_keeps_beacons_back() {
    let fakes = ring("transit: routed").await;
    fakes.world().beacons_kept_back.insert(CableId(1));
    assert_eq!(errors(&validated(&fakes).await), [""; 0]);
    assert_eq!(watched(&fakes).await, [""; 0]);
    assert_eq!(refusal(&fakes).await, None);
    assert_eq!(healed(&fakes).await.avoided, Outage::default());
}

#[tokio::test(start_paused = true)]
async fn none_of_them_blames_a_cable_for_a_firewall() {
    let fakes = ring("transit: routed").await;
    fakes.world().nodes[2].drops_tcp = true;
    assert_eq!(errors(&validated(&fakes).await), ["path-failed n3"]);
    assert_eq!(watched(&fakes).await, [""; 0]);
    let refusal = refusal(&fakes).await.unwrap();
    assert!(
        refusal.starts_with("TCP between the node addresses of n1 and n3 fails"),
        "{refusal}"
    );
    let healed = healed(&fakes).await;
    assert_eq!(healed.avoided, Outage::default());
    assert!(healed.faults()[0].contains("does not reach n3"));
}

#[tokio::test(start_paused = true)]
async fn a_cable_that_drops_large_frames_fails_validate_and_run_until_heal_goes_round_it() {
    let fakes = ring("transit: routed").await;
    fakes.world().large_frames_lost.insert(CableId(1));
    let run = validated(&fakes).await;
    assert_eq!(errors(&run), ["mtu-mismatch n2"]);
    assert_eq!(run.verdict, Verdict::Fail);
    assert!(refusal(&fakes).await.unwrap().contains("Run hopring heal"));
    assert_eq!(
        healed(&fakes).await.avoided,
        Outage::of_cables([CableId(1)])
    );
    assert_eq!(refusal(&fakes).await, None);
    let findings = validated(&fakes).await.findings;
    assert!(
        !format!("{findings:?}").contains("works again"),
        "{findings:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_node_is_dead_to_run_and_heal_only_if_it_does_not_answer_on_its_cables_either() {
    let fakes = ring("transit: routed").await;
    fakes.world().nodes[1].off = true;
    // The other way round leads through n5, which runs.
    fakes.world().nodes[4].without_ssh = true;
    assert_eq!(
        refusal(&fakes).await.unwrap(),
        "n1 and n3 do not reach each other: n2 is out of reach. Run hopring heal to route round it."
    );
    let expected = Outage {
        nodes: [NodeId(1)].into(),
        unreliable: [NodeId(4)].into(),
        ..Outage::default()
    };
    assert_eq!(healed(&fakes).await.avoided, expected);
}

#[tokio::test(start_paused = true)]
async fn a_routing_daemon_that_cannot_be_asked_fails_validate_unless_it_soon_answers() {
    let fakes = ring("transit: routed\nheal: nodes").await;
    fakes.world().nodes[1].router_failures = 2;
    let run = validated(&fakes).await;
    assert_eq!(run.verdict, Verdict::Pass, "{:?}", run.findings);

    fakes.world().nodes[1].router_failures = usize::MAX;
    let run = validated(&fakes).await;
    assert_eq!(errors(&run), ["router-down n2"]);
    assert!(run.findings[0].cause.contains("its socket does not answer"));
    assert_eq!(run.verdict, Verdict::Fail);
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "not modelled")]
async fn a_request_that_the_made_up_nodes_do_not_model_fails_the_test_even_if_it_is_ignored() {
    let fakes = ring("transit: routed").await;
    let cluster = fakes.cluster().await;
    let _ = cluster.ask(NodeId(0), calls::FrameCounts(Vec::new())).await;
}
