use super::*;
use crate::fabric::Outage;
use crate::fabric::testing::{full_mesh, topology};

fn ring() -> Monitor {
    let mut monitor = Monitor::new(topology(4, "transit: tc"), Outage::default());
    (0..4).for_each(|cable| assert_eq!(monitor.heard(cable, Duration::ZERO, Duration::ZERO).unwrap().state, "up"));
    monitor
}

#[test]
fn a_cable_that_comes_and_goes_is_reported_down_once_and_up_only_when_it_has_stayed() {
    let mut monitor = ring();
    let silence = |second| Duration::from_secs(if second < 60 && second % 8 < 3 { 3 } else { 0 });
    let events = (1..90)
        .filter_map(|second| Some((second, monitor.heard(1, silence(second), Duration::from_secs(second))?.state)));
    assert_eq!(events.collect::<Vec<_>>(), [(1, "down"), (69, "up")]);
}

#[test]
fn routes_move_for_one_dead_cable_but_not_for_two_or_for_a_lost_node() {
    let mut monitor = ring();
    assert_eq!(monitor.reroute(), None);
    monitor.heard(2, DEAD_AFTER, DEAD_AFTER);
    assert_eq!(monitor.reroute(), Some(Outage::of_cables([2])));
    monitor.heard(0, DEAD_AFTER, DEAD_AFTER);
    assert_eq!(monitor.reroute(), None);
    assert_eq!(
        monitor.node(0, Some("gone".into())).iter().map(|event| event.state).collect::<Vec<_>>(),
        ["down", "unknown", "unknown"]
    );
    assert_eq!(monitor.reroute(), None);
}

#[test]
fn one_failed_probe_is_no_event() {
    let mut monitor = ring();
    let states = [Ok(1.0), Err("lost".into()), Ok(1.0), Err("lost".into()), Err("lost".into())]
        .map(|result| monitor.probed(0, result).map(|e| e.state));
    assert_eq!(states, [Some("up"), None, None, None, Some("down")]);
}

#[test]
fn routes_come_back_only_to_a_cable_that_was_seen_down() {
    let mut monitor = ring();
    monitor.routed_round(Outage::of_cables([2]));
    assert_eq!(monitor.reroute(), None);
    monitor.heard(2, DEAD_AFTER, Duration::ZERO);
    for now in [Duration::ZERO, SOUND_FOR] {
        monitor.heard(2, Duration::ZERO, now);
    }
    assert_eq!(monitor.reroute(), Some(Outage::default()));
    monitor.routed_round(Outage::default());
    monitor.routed_round(Outage::of_cables([2]));
    assert_eq!(monitor.reroute(), None);
}

#[test]
fn where_firmware_keeps_the_beacons_probes_judge_the_cable() {
    let silent = |head| {
        let mut monitor = Monitor::new(topology(4, head), Outage::default());
        (monitor.heard(0, DEAD_AFTER, DEAD_AFTER).map(|event| event.state), monitor)
    };
    assert_eq!(silent("transit: tc").0, Some("down"));
    let (state, mut monitor) = silent("transit: firmware");
    assert_eq!(state, None);
    let events = "+--+++-++++".chars().enumerate().filter_map(|(turn, result)| {
        let event = monitor.probed(0, if result == '+' { Ok(1.0) } else { Err("lost".into()) })?;
        Some((turn, event.subject, event.state))
    });
    assert_eq!(events.collect::<Vec<_>>(), [(0, "cable", "up"), (2, "cable", "down"), (10, "cable", "up")]);
}

#[test]
fn a_mesh_goes_round_each_cable_that_dies_until_a_node_would_be_cut_off() {
    let mut monitor = Monitor::new(full_mesh(), Outage::of_cables([5]));
    (0..6).for_each(|cable| drop(monitor.heard(cable, Duration::ZERO, Duration::ZERO)));
    let after = [0, 1, 2].map(|cable| {
        monitor.heard(cable, DEAD_AFTER, DEAD_AFTER);
        monitor.reroute()
    });
    assert_eq!(after, [Some(Outage::of_cables([0, 5])), Some(Outage::of_cables([0, 1, 5])), None]);
}
