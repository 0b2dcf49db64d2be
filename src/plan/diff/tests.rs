use super::*;
use crate::fabric::Mac;
use crate::plan::card::{CHAINING, CardSetting, Knob};
use crate::plan::change::{Found, Goal};
use crate::plan::port_id::PortId;
use crate::plan::request::{Release, Reroute};
use crate::plan::setting::{Action, Filter, Frames, Item, MAIN_TABLE, Route};

fn ports(port: &str) -> Vec<PortId> {
    vec![PortId {
        name: port.into(),
        mac: Mac([2; 6]),
        pci: Some("0000:01:00.1".into()),
    }]
}

/// With no settings, it gives the port back.
fn wanted(port: &str, settings: &[Setting]) -> Wanted {
    if settings.is_empty() {
        return Wanted::Release(Release {
            ports: ports(port),
            recognised: Vec::new(),
        });
    }
    Wanted::Configure(Configure {
        ports: ports(port),
        settings: settings.to_vec(),
        ..Configure::default()
    })
}

fn live(found: &[(&Setting, bool)]) -> Live {
    found
        .iter()
        .map(|&(setting, marked)| (setting.slot(), Found::new(setting.clone(), marked)))
        .collect()
}

fn route(port: &str) -> Setting {
    let to = "10.77.0.3/32".parse().unwrap();
    Setting::new(
        port,
        Item::Route(Route {
            table: MAIN_TABLE,
            to,
            via: None,
            source: None,
            unreachable: false,
        }),
    )
}

fn mtu(mtu: u32) -> Setting {
    Setting::new("p0", Item::Mtu(mtu))
}

#[test]
fn the_first_original_value_outlives_later_applies() {
    let first = transition(
        &NodeState::default(),
        &wanted("p0", &[mtu(9000)]),
        &live(&[(&mtu(1500), false)]),
    );
    let second = transition(
        &first.state,
        &wanted("p0", &[mtu(4200)]),
        &live(&[(&mtu(9000), false)]),
    );
    let down = transition(
        &second.state,
        &wanted("p0", &[]),
        &live(&[(&mtu(4200), false)]),
    );
    assert_eq!(down.goals, [Goal::Present(mtu(1500))]);
    assert_eq!(down.state, NodeState::default());
}

#[test]
fn a_route_made_by_hand_is_adopted_and_left_behind() {
    let found = live(&[(&route("p0"), false)]);
    let up = transition(&NodeState::default(), &wanted("p0", &[route("p0")]), &found);
    assert_eq!(
        (
            crate::plan::goals::changes(&up.goals, &found).len(),
            up.conflicts.len()
        ),
        (0, 0)
    );
    assert_eq!(transition(&up.state, &wanted("p0", &[]), &found).goals, []);
}

#[test]
fn a_foreign_route_in_the_way_is_a_conflict_and_is_not_replaced() {
    let up = transition(
        &NodeState::default(),
        &wanted("p0", &[route("p0")]),
        &live(&[(&route("other"), false)]),
    );
    assert_eq!((up.goals.len(), up.conflicts.len()), (0, 1));
}

#[test]
fn a_marked_route_that_no_record_explains_is_removed_only_from_our_ports() {
    let down = |port| {
        transition(
            &NodeState::default(),
            &wanted("p0", &[]),
            &live(&[(&route(port), true)]),
        )
        .goals
    };
    assert_eq!(down("p0"), [Goal::Absent(route("p0"))]);
    assert_eq!(down("other"), []);
}

#[test]
fn a_fabric_on_other_ports_keeps_its_slots() {
    let first = transition(
        &NodeState::default(),
        &wanted("p0", &[route("p0")]),
        &Live::new(),
    );
    let second = transition(
        &first.state,
        &wanted("p1", &[route("p1")]),
        &live(&[(&route("p0"), true)]),
    );
    assert!(second.conflicts[0].contains("another hopring fabric"));
    assert_eq!(second.state, first.state);
}

fn chaining(value: u32) -> Setting {
    Setting::new(
        "0000:01:00.0",
        Item::Card(CardSetting::Firmware {
            name: CHAINING.into(),
            value,
        }),
    )
}

#[test]
fn a_setting_that_the_card_lacks_is_an_error_only_if_it_was_asked_for() {
    let pfc = Setting::new("p0", Item::Card(CardSetting::Pfc(8)));
    let mut wanted = wanted("p0", std::slice::from_ref(&pfc));
    assert!(
        transition(&NodeState::default(), &wanted, &Live::new()).conflicts[0].contains("p0 PFC")
    );
    if let Wanted::Configure(request) = &mut wanted {
        request.defaults.insert(pfc.slot());
    }
    let next = transition(&NodeState::default(), &wanted, &Live::new());
    assert_eq!((next.conflicts.len(), next.not_applied), (0, vec![pfc]));
}

#[test]
fn another_layout_turns_off_chaining_that_was_on_before_and_down_puts_it_back() {
    let found = |value| live(&[(&chaining(value), false), (&mtu(9000), false)]);
    let chained = transition(
        &NodeState::default(),
        &wanted("p0", &[chaining(1)]),
        &found(1),
    );
    let other = transition(&chained.state, &wanted("p0", &[mtu(9000)]), &found(1));
    assert!(other.goals.contains(&Goal::Present(chaining(0))));
    assert!(
        transition(&other.state, &wanted("p0", &[]), &found(0))
            .goals
            .contains(&Goal::Present(chaining(1)))
    );
}

#[test]
fn down_does_not_forget_a_firmware_change_that_it_cannot_read() {
    let chained = transition(
        &NodeState::default(),
        &wanted("p0", &[chaining(1)]),
        &live(&[(&chaining(0), false)]),
    );
    assert!(
        transition(&chained.state, &wanted("p0", &[]), &Live::new()).conflicts[0]
            .contains("mstconfig")
    );
}

#[test]
fn down_needs_no_firmware_tool_for_a_card_that_was_chained_before() {
    let adopted = transition(
        &NodeState::default(),
        &wanted("p0", &[chaining(1)]),
        &live(&[(&chaining(1), false)]),
    );
    let down = transition(&adopted.state, &wanted("p0", &[]), &Live::new());
    assert_eq!(
        (down.conflicts.len(), down.goals.len(), down.state),
        (0, 0, NodeState::default())
    );
}

#[test]
fn a_dscp_map_keeps_the_ports_other_entries_and_down_takes_back_only_its_own() {
    let trust = |map: &[(u8, u8)]| Setting::new("p0", Item::Card(CardSetting::Trust(map.into())));
    let (before, after) = (
        trust(&[(26, 1), (46, 7)]),
        trust(&[(26, 3), (46, 7), (48, 6)]),
    );
    let asked = wanted("p0", &[trust(&[(26, 3), (48, 6)])]);
    let up = transition(&NodeState::default(), &asked, &live(&[(&before, false)]));
    assert_eq!(up.goals, [Goal::Present(after.clone())]);
    let applied = live(&[(&after, false)]);
    assert_eq!(transition(&up.state, &asked, &applied).state, up.state);
    assert_eq!(
        transition(&up.state, &wanted("p0", &[]), &applied).goals,
        [Goal::Present(before)]
    );
    assert_eq!(
        transition(&up.state, &wanted("p0", &[trust(&[])]), &applied).goals,
        [Goal::Present(trust(&[]))]
    );
}

#[test]
fn a_filter_goes_to_priority_1_only_on_a_card_that_offloads_and_never_ahead_of_the_users_own() {
    let filter = |priority, handle| {
        let action = Action::PassOn("p1".into());
        Setting::new(
            "p0",
            Item::Filter(Filter {
                priority,
                handle,
                frames: Frames::To(Mac([2; 6])),
                action,
            }),
        )
    };
    let (kernels, copy, users) = (filter(7704, 2), filter(1, 77_002), filter(50, 1));
    let offload = Setting::new("p0", Item::Card(CardSetting::Offload(true)));
    let changes = |state: &NodeState, found: &[(&Setting, bool)]| {
        let live = live(&[found, &[(&kernels, true)]].concat());
        let next = transition(
            state,
            &wanted("p0", &[kernels.clone(), copy.clone()]),
            &live,
        );
        assert_eq!(next.conflicts, [""; 0]);
        (
            Vec::from_iter(
                crate::plan::goals::changes(&next.goals, &live)
                    .iter()
                    .map(ToString::to_string),
            ),
            next.state,
        )
    };
    let (none, earlier) = changes(&NodeState::default(), &[]);
    assert_eq!(none, [""; 0]);
    let (added, upgraded) = changes(&earlier, &[(&offload, false)]);
    assert_eq!(added, [format!("+ {copy}")]);
    assert_eq!(
        changes(&earlier, &[(&offload, false), (&users, false)]).0,
        [""; 0]
    );
    assert_eq!(
        changes(
            &upgraded,
            &[(&offload, false), (&users, false), (&copy, true)]
        )
        .0,
        [format!("- {copy}")]
    );
}

fn tos(value: u32) -> Setting {
    Setting::new("p0", Item::Card(CardSetting::Knob(Knob::CmTos, value)))
}

#[test]
fn a_value_of_an_rdma_device_that_is_still_to_come_is_restored_to_what_was_read_once_it_came() {
    let asked = wanted("p0", &[Setting::new("p0", Item::SoftRoce), tos(162)]);
    let mut up = transition(&NodeState::default(), &asked, &Live::new());
    assert!(up.conflicts.is_empty() && up.goals.contains(&Goal::Present(tos(162))));
    up.resolve_deferred(&asked, &live(&[(&tos(8), false)]));
    assert_eq!(
        transition(&up.state, &wanted("p0", &[]), &live(&[(&tos(162), false)])).goals,
        [Goal::Present(tos(8))]
    );
}

#[test]
fn a_value_that_cannot_be_read_with_no_device_coming_or_after_it_came_is_lacking() {
    assert!(
        transition(
            &NodeState::default(),
            &wanted("p0", &[tos(0)]),
            &Live::new()
        )
        .conflicts[0]
            .contains("ToS")
    );
    let asked = wanted("p0", &[Setting::new("p0", Item::SoftRoce), tos(0)]);
    let mut up = transition(&NodeState::default(), &asked, &Live::new());
    up.resolve_deferred(&asked, &Live::new());
    assert!(up.conflicts[0].contains("ToS"));
    assert_eq!((up.goals.len(), up.state.fabrics[0].entries.len()), (1, 1));
}

#[test]
fn a_reroute_changes_its_own_slots_and_an_adjustment_records_nothing() {
    let up = transition(
        &NodeState::default(),
        &wanted("p0", &[mtu(9000), route("p0")]),
        &live(&[(&mtu(1500), false)]),
    );
    let found = live(&[(&mtu(9000), false), (&route("p0"), true)]);
    let reroute = Wanted::Reroute(Reroute {
        ports: ports("p0"),
        settings: vec![route("p1")],
        dormant: Vec::new(),
        file: None,
        detour: Default::default(),
        restore: false,
    });
    let moved = transition(&up.state, &reroute, &found);
    assert_eq!(moved.goals, [Goal::Present(route("p1"))]);
    let mut expected = up.state.clone();
    expected.fabrics[0].entries[1].setting = route("p1");
    assert_eq!(moved.state, expected);

    let adjusted = transition(&up.state, &Wanted::Adjust(vec![mtu(4200)]), &found);
    assert_eq!(adjusted.goals, [Goal::Present(mtu(4200))]);
    assert_eq!(adjusted.state, up.state);
}

#[test]
fn with_no_record_down_removes_what_is_marked_and_names_the_values_that_it_leaves() {
    let release = Wanted::Release(Release {
        ports: ports("p0"),
        recognised: vec![mtu(9000), route("lo")],
    });
    let found = live(&[(&mtu(9000), false), (&route("lo"), true)]);
    let down = transition(&NodeState::default(), &release, &found);
    assert!(down.unrecorded);
    assert_eq!(down.goals, [Goal::Absent(route("lo"))]);
    assert_eq!(down.unknown, [mtu(9000)]);
}
