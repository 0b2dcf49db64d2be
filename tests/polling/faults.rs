//! A card that loses or changes data never passes.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::rig::{Cards, timing};

#[test]
#[ignore = "needs two cores and libibverbs' headers"]
fn one_bit_that_the_card_changes_fails_the_proof() {
    let error = Cards::with("CORRUPT_READS=1")
        .connect(0)
        .perform(json!("Prove"))
        .unwrap_err();
    assert_eq!(error["Probe"]["failure"], "corrupted", "{error}");
    assert!(error.to_string().contains("byte 20000"), "{error}");
}

#[test]
#[ignore = "needs two cores and libibverbs' headers"]
fn a_lost_message_is_not_waited_for_as_long_as_soft_roce_might_need() {
    let cards = Cards::with("LOSE_OVER=1000");
    let bytes = 4 << 20;
    for work in [
        timing("write", bytes),
        json!({"Stream": {"bytes": bytes, "millis": 10}}),
    ] {
        let mut connection = cards.connect(bytes);
        let start = Instant::now();
        let error = connection.perform(work).unwrap_err();
        assert_eq!(error["Probe"]["failure"], "no-answer", "{error}");
        // A card has 3 s, and Soft-RoCE 35.
        assert!((Duration::from_secs(2)..Duration::from_secs(25)).contains(&start.elapsed()));
    }
}
