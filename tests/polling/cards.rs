//! What the probe asks of a card and its machine, and how it does without.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::rig::{Agent, Cards, timing, two_cores};
use crate::support::eventually;

#[test]
#[ignore = "needs two cores and libibverbs' headers"]
fn memory_is_aligned_and_relaxed_but_a_write_that_is_polled_for_lands_in_order() {
    let cards = Cards::with("");
    let mut proven = cards.connect(0);
    proven.perform(json!("Prove")).unwrap();
    proven.close();
    assert_eq!(cards.log("relaxed accesses"), ["2"]);
    assert_eq!(cards.log("strict accesses"), [""; 0]);
    assert!(
        cards
            .log("region")
            .iter()
            .all(|region| region.starts_with("page offset 0,"))
    );
    assert_eq!(cards.log("queue pair"), ["inlines 64 bytes"; 2]);

    let mut timed = cards.connect(0);
    timed.time("write", 8192);
    timed.close();
    assert_eq!(cards.log("relaxed accesses"), ["2"]);
    assert_eq!(cards.log("strict accesses").len(), 2);
}

#[test]
#[ignore = "needs two cores and libibverbs' headers"]
fn a_card_that_refuses_inlining_and_relaxed_ordering_is_proven_and_timed_without() {
    let cards = Cards::with("MAX_INLINE=32 REFUSE_RELAXED_ORDERING=1");
    let mut connection = cards.connect(0);
    connection.perform(json!("Prove")).unwrap();
    for verb in ["send", "write"] {
        assert!(connection.time(verb, 2).len() >= 3);
    }
    assert_eq!(cards.log("queue pair"), ["inlines 0 bytes"; 2]);
}

#[test]
#[ignore = "needs two cores and libibverbs' headers"]
fn a_connectx_3_is_seen_to_have_only_v1_and_is_proven_on_its_second_port_by_its_v1_gid() {
    assert!(Agent::start(&Cards::with(""), "0").link()["roce_v1_only"].is_null());
    let cards = Cards::with("CONNECTX3=1");
    assert_eq!(Agent::start(&cards, "0").link()["roce_v1_only"], true);
    cards
        .connect_by("v1", two_cores().map(|core| core.to_string()), 0)
        .perform(json!("Prove"))
        .unwrap();
    assert_eq!(cards.log("port"), ["2"; 2]);
    assert_eq!(cards.log("path"), ["port 2, GID 1"; 2]);
}

/// The core of a probe that waits for its peer, where the card is near both.
fn polling_core(cards: &Cards) -> usize {
    let [first, last] = two_cores();
    let mut follower = cards
        .connect_near([first.to_string(), format!("{first},{last}")], 0)
        .follower;
    follower.tell(json!({"Perform": {"Follow": timing("send", 2)}}));
    let threads = format!("/proc/{}/task", follower.process.id());
    let mut core = None;
    eventually("a thread is pinned", || {
        core = fs::read_dir(&threads).unwrap().find_map(|thread| {
            let status = fs::read_to_string(thread.unwrap().path().join("status")).ok()?;
            status
                .lines()
                .find_map(|line| line.strip_prefix("Cpus_allowed_list:")?.trim().parse().ok())
        });
        core.is_some()
    });
    core.unwrap()
}

#[test]
#[ignore = "needs two cores and libibverbs' headers"]
fn a_probe_polls_on_the_last_core_near_its_card_unless_that_is_an_efficiency_core() {
    let [first, last] = two_cores();
    assert_eq!(polling_core(&Cards::with("")), last);

    let intel = Cards::with("");
    intel.add_to_sysfs("devices/cpu_atom/cpus", &last.to_string());
    assert_eq!(polling_core(&intel), first);

    let arm = Cards::with("");
    arm.add_to_sysfs(
        &format!("devices/system/cpu/cpu{first}/cpu_capacity"),
        "1024",
    );
    arm.add_to_sysfs(&format!("devices/system/cpu/cpu{last}/cpu_capacity"), "718");
    assert_eq!(polling_core(&arm), first);
}

#[test]
#[ignore = "needs two cores, libibverbs' headers and /dev/cpu_dma_latency"]
fn deep_idle_states_are_held_off_while_a_probe_polls_and_no_longer() {
    assert!(
        Path::new("/dev/cpu_dma_latency").exists(),
        "this kernel has no /dev/cpu_dma_latency"
    );
    let cards = Cards::with("");
    let mut connection = cards.connect(0);
    connection.perform(json!("Prove")).unwrap();
    assert_eq!(cards.read("cpu_dma_latency"), [0u8; 0]);

    let mut follower = connection.follower;
    let files = format!("/proc/{}/fd", follower.process.id());
    let is_held = || {
        let mut targets = fs::read_dir(&files)
            .unwrap()
            .filter_map(|file| fs::read_link(file.ok()?.path()).ok());
        targets.any(|target| target.ends_with("cpu_dma_latency"))
    };
    follower.tell(json!({"Perform": {"Follow": timing("send", 2)}}));
    eventually("2 µs are asked for", || {
        cards.read("cpu_dma_latency") == 2i32.to_ne_bytes()
    });
    assert!(is_held());
    assert!(
        follower.call(json!({"Close": null})).is_err(),
        "the wait is interrupted"
    );
    assert!(!is_held());
}
