use super::*;
use crate::fabric::Outage;
use crate::fabric::testing::{full_mesh, topology};
use crate::watch::belief::SOUND_FOR;
use crate::watch::keepalive::DEAD_AFTER;

impl Monitor {
    /// No beacon has crossed the cable for `silence`.
    fn heard(&mut self, cable: CableId, silence: Duration, now: Duration) -> Option<Event> {
        let silence = CableSilence {
            beacons: Some(silence),
            replies: None,
        };
        self.judge(cable, silence, now)
    }
}

fn ring() -> Monitor {
    let mut monitor = Monitor::new(topology(4, "transit: tc"), Outage::default());
    (0..4).map(CableId).for_each(|cable| {
        assert_eq!(
            monitor
                .heard(cable, Duration::ZERO, Duration::ZERO)
                .unwrap()
                .state,
            "up"
        )
    });
    monitor
}

#[test]
fn a_cable_that_comes_and_goes_is_reported_down_once_and_up_only_when_it_has_stayed() {
    let mut monitor = ring();
    let silence = |second| Duration::from_secs(if second < 60 && second % 8 < 3 { 3 } else { 0 });
    let events = (1..90).filter_map(|second| {
        Some((
            second,
            monitor
                .heard(CableId(1), silence(second), Duration::from_secs(second))?
                .state,
        ))
    });
    assert_eq!(events.collect::<Vec<_>>(), [(1, "down"), (69, "up")]);
}

#[test]
fn a_cable_that_is_never_dead_for_long_but_often_is_down_too() {
    let mut monitor = ring();
    let events = (1..100).map(|tick| tick * 400).filter_map(|millis: u64| {
        let silence =
            Duration::from_millis(Some(millis % 1900).filter(|dead| *dead < 1400).unwrap_or(0));
        monitor.heard(CableId(1), silence, Duration::from_millis(millis))
    });
    assert_eq!(Vec::from_iter(events.map(|event| event.state)), ["down"]);
}

#[test]
fn a_cable_to_a_node_whose_agent_is_stopped_is_up_for_as_long_as_its_kernel_answers() {
    let mut monitor = ring();
    let mut states = |reply| {
        let east = Silence {
            beacons: Duration::from_secs(5),
            replies: vec![reply],
        };
        let ports = [(monitor.topology.fabric.cables()[0].from, east)].into();
        Vec::from_iter(
            monitor
                .listened(&ports, SOUND_FOR)
                .iter()
                .map(|event| event.state),
        )
    };
    assert_eq!(
        [states(Duration::ZERO), states(DEAD_AFTER)],
        [vec![], vec!["down"]]
    );
}

#[test]
fn routes_move_for_any_dead_cables_and_for_a_dead_node() {
    let mut monitor = ring();
    assert_eq!(monitor.reroute(&[true; 4], &BTreeSet::new()), None);
    monitor.heard(CableId(2), DEAD_AFTER, DEAD_AFTER);
    assert_eq!(
        monitor.reroute(&[true; 4], &BTreeSet::new()),
        Some(Outage::of_cables([CableId(2)]))
    );
    monitor.heard(CableId(1), DEAD_AFTER, DEAD_AFTER);
    assert_eq!(
        monitor.reroute(&[true; 4], &BTreeSet::new()),
        Some(Outage::of_cables([CableId(1), CableId(2)]))
    );
    assert_eq!(
        monitor.reroute(&[true, true, false, true], &BTreeSet::new()),
        Some(Outage {
            nodes: [NodeId(2)].into(),
            ..Outage::default()
        })
    );
}

#[test]
fn one_failed_probe_is_no_event() {
    let mut monitor = ring();
    let states = [
        Ok(1.0),
        Err("lost".into()),
        Ok(1.0),
        Err("lost".into()),
        Err("lost".into()),
    ]
    .map(|result| monitor.probed(CableId(0), result).map(|e| e.state));
    assert_eq!(states, [Some("up"), None, None, None, Some("down")]);
}

#[test]
fn routes_come_back_only_to_a_cable_that_was_seen_down() {
    let mut monitor = ring();
    monitor.routed_round(Outage::of_cables([CableId(2)]));
    assert_eq!(monitor.reroute(&[true; 4], &BTreeSet::new()), None);
    monitor.heard(CableId(2), DEAD_AFTER, Duration::ZERO);
    for now in [Duration::ZERO, SOUND_FOR] {
        monitor.heard(CableId(2), Duration::ZERO, now);
    }
    assert_eq!(
        monitor.reroute(&[true; 4], &BTreeSet::new()),
        Some(Outage::default())
    );
    monitor.routed_round(Outage::default());
    monitor.routed_round(Outage::of_cables([CableId(2)]));
    assert_eq!(monitor.reroute(&[true; 4], &BTreeSet::new()), None);
}

#[test]
fn a_lossy_cable_is_taken_back_if_a_node_would_be_cut_off_without_it() {
    let mut monitor = Monitor::new(full_mesh(), Outage::of_cables([CableId(2)]));
    (0..6)
        .map(CableId)
        .for_each(|cable| drop(monitor.heard(cable, Duration::ZERO, Duration::ZERO)));
    let after = [CableId(0), CableId(1)].map(|cable| {
        monitor.heard(cable, DEAD_AFTER, DEAD_AFTER);
        monitor.reroute(&[true; 4], &BTreeSet::new())
    });
    assert_eq!(
        after,
        [
            Some(Outage::of_cables([CableId(0), CableId(2)])),
            Some(Outage::of_cables([CableId(0), CableId(1)]))
        ]
    );
}
