//! Whole jobs against made-up nodes, with no process and no real time.

mod cables;
mod forwarding;
mod nodes;
mod unread;
mod wire;

use std::cell::RefCell;
use std::time::Duration;

use crate::apply::changed::{Changed, Waiting};
use crate::apply::{self, Step, down};
use crate::error::{Error, Result};
use crate::fabric::testing::{mesh, nodes_at, topology};
use crate::fabric::{CableId, RoceVersion};
use crate::heal;
use crate::measure::paths::Options;
use crate::plan::change::Live;
use crate::plan::roce::Profile;
use crate::plan::setting::Stage;
use crate::record::run::Verdict;
use crate::validate;
use crate::watch;
use crate::watch::event::Event;
use crate::watch::monitor::Monitor;
use nodes::Fakes;

const CHAINED: &str = "transit: firmware\nroce: off";

/// The result, and each step that the user was told of.
async fn applied(fakes: &Fakes, reboot: bool) -> (Result<Changed>, Vec<String>) {
    let told = RefCell::new(Vec::new());
    let tell = |step: Step<'_>| {
        told.borrow_mut().push(match step {
            Step::Change { after_reboot, .. } => {
                format!("change{}", if after_reboot { " again" } else { "" })
            }
            Step::NothingToChange => "nothing".into(),
            Step::Reboot(nodes) => format!("reboot {}", nodes.join(" ")),
        });
        Ok(())
    };
    let options = apply::Options {
        reboot,
        is_validated: true,
        ..Default::default()
    };
    let result = apply::apply(&mut fakes.cluster().await, &options, tell).await;
    (result, told.take())
}

async fn full_mesh() -> Fakes {
    let fakes = Fakes::new(&mesh(
        4,
        &[[1, 2], [1, 3], [1, 4], [2, 3], [2, 4], [3, 4]],
        "roce: off",
    ));
    applied(&fakes, false).await.0.unwrap();
    fakes
}

fn settings(fakes: &Fakes) -> Vec<Live> {
    fakes
        .world()
        .nodes
        .iter()
        .map(|node| node.live.clone())
        .collect()
}

fn in_slot<'a>(live: &'a Live, name: &str) -> &'a crate::plan::setting::Setting {
    let mut settings = live.values().map(|found| &found.setting);
    settings.find(|one| one.slot().to_string() == name).unwrap()
}

/// The port by which `n1` sends to the node address of `n2`.
fn route(fakes: &Fakes) -> String {
    in_slot(&fakes.world().nodes[0].live, "route 10.77.255.2/32")
        .port
        .clone()
}

#[tokio::test(start_paused = true)]
async fn firmware_waits_for_a_reboot_until_one_is_allowed_and_each_node_gets_only_one() {
    let fakes = Fakes::new(&topology(3, CHAINED));
    fakes.world().nodes[1].needs_power_cycle = true;
    let (changed, told) = applied(&fakes, false).await;
    assert_eq!(told, ["change"]);
    assert_eq!(
        changed.unwrap().waiting,
        ["n1", "n2", "n3"].map(|node| (node.to_owned(), Waiting::NotAsked))
    );

    let (changed, told) = applied(&fakes, true).await;
    assert_eq!(told, ["change", "reboot n1 n2 n3", "change again"]);
    assert_eq!(
        changed.unwrap().waiting,
        [("n2".to_owned(), Waiting::NeedsPowerCycle)]
    );
    assert!(fakes.world().nodes.iter().all(|node| node.boots == 1));

    fakes.world().nodes[1].needs_power_cycle = false;
    assert_eq!(applied(&fakes, true).await.1, ["change", "reboot n2"]);
    assert_eq!(applied(&fakes, true).await.1, ["nothing"]);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_an_absent_node_or_a_failure_on_one_leaves_every_node_as_it_was() {
    let fakes = Fakes::new(&topology(3, CHAINED));
    let before = settings(&fakes);
    let options = apply::Options {
        reboot: true,
        is_validated: false,
        ..Default::default()
    };
    assert!(
        apply::apply(&mut fakes.cluster().await, &options, |_| Err(
            Error::bad_input("no")
        ))
        .await
        .is_err()
    );
    fakes.world().nodes[2].fails_at = Some(Stage::Redirect);
    assert_eq!(
        applied(&fakes, true).await.0.err().unwrap().message,
        "n3: it broke\nEvery node is as it was before."
    );
    fakes.world().nodes[2].off = true;
    assert_eq!(
        applied(&fakes, true).await.0.err().unwrap().message,
        "n3: it is off"
    );
    assert_eq!(settings(&fakes), before);
}

#[tokio::test(start_paused = true)]
async fn one_connectx_3_puts_a_file_with_no_version_on_roce_v1_and_refuses_one_that_needs_v2() {
    let with_one = |roce: &str| {
        let fakes = Fakes::new(&topology(3, &format!("transit: routed\n{roce}")));
        fakes.world().nodes[1].roce_v1_only = true;
        fakes
    };
    let fakes = with_one("");
    applied(&fakes, false).await.0.unwrap();
    for live in settings(&fakes) {
        assert_eq!(
            ["west0 rdma_cm RoCE version", "east0 trust"].map(|slot| in_slot(&live, slot).value()),
            ["1", "pcp"]
        );
    }
    let run = validate::validate(
        &mut fakes.cluster().await,
        &Options::default(),
        Default::default(),
    )
    .await;
    assert_eq!(run.verdict, Verdict::Pass, "{:?}", run.findings);
    assert_eq!(Profile::of(&run.evidence.topology).version, RoceVersion::V1);

    fakes.world().nodes[1].off = true;
    let without_it = fakes.cluster().await;
    assert_eq!(Profile::of(&without_it.topology).version, RoceVersion::V1);
    fakes.world().nodes[1].off = false;
    fakes.world().nodes[1].roce_v1_only = false;
    let with_a_new_card = fakes.cluster().await;
    assert_eq!(
        Profile::of(&with_a_new_card.topology).version,
        RoceVersion::V2
    );

    for (roce, key) in [
        ("roce: {version: v2}", "`roce.version`"),
        ("roce: {dscp: 40}", "`roce.dscp`"),
    ] {
        let refusal = applied(&with_one(roce), false)
            .await
            .0
            .err()
            .unwrap()
            .message;
        assert!(
            refusal.contains("has only RoCE v1") && refusal.contains(key),
            "{refusal}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn down_cleans_the_nodes_that_it_reaches_and_names_the_other() {
    let fakes = full_mesh().await;
    fakes.world().nodes[3].off = true;
    let refusal = down::down(&mut fakes.cluster().await, &|_| Ok(()))
        .await
        .err()
        .unwrap();
    assert!(
        refusal
            .message
            .starts_with("n4: it is off\nAny other node is done."),
        "{refusal}"
    );
    assert_eq!(
        Vec::from_iter(
            fakes
                .world()
                .nodes
                .iter()
                .map(|node| node.state.fabrics.len())
        ),
        [0, 0, 0, 1]
    );
}

#[tokio::test(start_paused = true)]
async fn heal_goes_round_two_dead_cables_names_the_parts_that_three_leave_and_then_comes_back() {
    let fakes = full_mesh().await;
    let heal = async |dead: &[usize]| {
        fakes.world().dead_cables = dead.iter().copied().map(CableId).collect();
        heal::heal(&mut fakes.cluster().await, Default::default(), &|_| Ok(()))
            .await
            .unwrap()
            .parts
    };
    assert_eq!(heal(&[0, 1]).await, [nodes_at(&[0, 1, 2, 3])]);
    assert_eq!(route(&fakes), "p2");
    assert_eq!(applied(&fakes, false).await.1, ["nothing"]);
    assert_eq!(
        heal(&[0, 1, 2]).await,
        [nodes_at(&[0]), nodes_at(&[1, 2, 3])]
    );
    assert_eq!(heal(&[]).await.len(), 1);
    assert_eq!(route(&fakes), "p0");
}

#[tokio::test(start_paused = true)]
async fn watch_moves_routes_off_a_silent_cable_and_back_once_it_has_stayed_up() {
    let fakes = full_mesh().await;
    let routes = RefCell::new(Vec::new());
    let tell = |_: &Monitor, events: &[Event]| {
        for event in events.iter().filter(|event| event.subject == "routes") {
            routes
                .borrow_mut()
                .push(format!("{} {}", event.state, route(&fakes) == "p0"));
        }
    };
    let faults = async {
        for dead in [vec![], vec![0], vec![]] {
            fakes.world().dead_cables = dead.into_iter().map(CableId).collect();
            tokio::time::sleep(Duration::from_secs(15)).await;
        }
    };
    tokio::select! { () = watch::watch(fakes.cluster().await, true, tell) => {}, () = faults => {} }
    assert_eq!(routes.take(), ["avoided false", "in-use true"]);
}

#[tokio::test(start_paused = true)]
async fn validate_passes_what_was_applied_and_fails_it_with_a_node_off() {
    let fakes = full_mesh().await;
    let verdict = async || {
        validate::validate(
            &mut fakes.cluster().await,
            &Options::default(),
            Default::default(),
        )
        .await
        .verdict
    };
    assert_eq!(verdict().await, Verdict::Pass);
    fakes.world().nodes[2].off = true;
    assert_eq!(verdict().await, Verdict::Fail);
}
