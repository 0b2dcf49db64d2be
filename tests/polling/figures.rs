//! No figure is better than the card allows. How near it comes depends on the machine, and is left to `scripts/perf`.

use serde_json::json;

use crate::rig::{Cards, two_cores};
use crate::support;

const DELAY_NS: u64 = 5000;
/// The library's wait can be short by a reading of the clock.
const LEAST_TRIP_NS: u64 = 2 * DELAY_NS * 98 / 100;

#[test]
#[ignore = "needs two cores and libibverbs' headers"]
fn no_round_trip_is_reported_shorter_than_the_delay_there_and_back() {
    let cards = Cards::with(&format!("DELAY_NS={DELAY_NS}"));
    let mut connection = cards.connect(1 << 16);
    for verb in ["send", "write", "read"] {
        for bytes in [1, 2, 1 << 16] {
            let trips = connection.time(verb, bytes);
            let fastest = *trips.iter().min().unwrap();
            assert!(fastest >= LEAST_TRIP_NS, "{verb} of {bytes}: {fastest} ns");
            assert!(
                trips.iter().sum::<u64>() >= 49_900_000,
                "{verb} of {bytes} was sampled for less than 50 ms"
            );
        }
    }
}

#[test]
#[ignore = "needs two cores and libibverbs' headers"]
fn a_stream_reports_the_writes_that_the_card_made_and_no_more_than_its_rate() {
    let cards = Cards::with("GBIT_S=2");
    for bytes in [2, 1 << 16, 8 << 20] {
        let mut connection = cards.connect(bytes);
        let measured = connection
            .perform(json!({"Stream": {"bytes": bytes, "millis": 50}}))
            .unwrap();
        connection.close();
        let streamed = measured["streamed"].as_u64().unwrap();
        let nanoseconds = measured["nanoseconds"][0].as_u64().unwrap();
        assert_eq!(
            cards.log("relaxed accesses").last(),
            Some(&(streamed / bytes as u64).to_string())
        );
        assert!(
            nanoseconds >= 50_000_000 && 8 * streamed <= 2 * nanoseconds,
            "{measured}"
        );
    }
}

#[test]
#[ignore = "needs two cores, libibverbs' headers and perftest"]
fn perftest_finds_the_same_delay_in_the_library() {
    let cards = Cards::with(&format!("DELAY_NS={DELAY_NS}"));
    let [server, client] = two_cores();
    let program = format!(
        "env LD_PRELOAD={}/libshm-verbs.so ib_send_lat -F --use_old_post_send -n 100",
        cards.library()
    );
    let script = format!(
        "taskset -c {server} {program} >/dev/null & until ss -Hltn | grep -q .; do sleep 0.01; done
        taskset -c {client} {program} 127.0.0.1; wait $!"
    );
    let ran = support::run(
        cards
            .machine("0")
            .args(["timeout", "60", "sh", "-ec", &script]),
    )
    .exits(0);
    let results = ran
        .stdout
        .lines()
        .find(|line| line.starts_with(" 2 "))
        .unwrap();
    let fastest_us: f64 = results.split_whitespace().nth(2).unwrap().parse().unwrap();
    assert!(2000.0 * fastest_us >= LEAST_TRIP_NS as f64, "{results}");
}
