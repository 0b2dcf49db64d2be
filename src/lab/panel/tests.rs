use super::*;
use crate::fabric::topology::Layout;
use crate::lab::blueprint::Blueprint;
use crate::lab::preset;

const LLDP: [u8; 6] = [0x01, 0x80, 0xc2, 0, 0, 0x0e];

fn jack(name: &str) -> Jack {
    let hardware = preset::hardware(4, Card::Plain);
    hardware.jack(&hardware.port_name(name).unwrap()).unwrap()
}

fn cabled(nodes: usize, layout: Layout) -> Panel {
    let blueprint = Blueprint::preset(nodes, layout, None, None).unwrap();
    Panel::new(blueprint.hardware, &blueprint.cables)
}

fn mac(name: &str) -> [u8; 6] {
    jack(name).default_mac().0
}

fn receivers(panel: &mut Panel, from: &str, to: [u8; 6]) -> Vec<String> {
    let frame = [&to[..], &mac(from), &[0; 48]].concat();
    panel
        .forward(jack(from), &frame)
        .iter()
        .map(|(jack, _)| panel.hardware.label(*jack))
        .collect()
}

fn chained(unknowns: Unknowns) -> Panel {
    let mut panel = cabled(4, Layout::Ring);
    panel.chosen = Some(unknowns);
    (0..4)
        .map(Guest)
        .for_each(|guest| panel.set_chaining(guest, true));
    panel
}

#[test]
fn a_cut_takes_the_carrier_and_a_blackhole_only_the_frames() {
    let mut panel = cabled(3, Layout::Ring);
    for (change, carrier) in [(Change::Blackhole, true), (Change::Cut, false)] {
        panel.change(jack("n2:west"), change).unwrap();
        assert!(receivers(&mut panel, "n1:east", LLDP).is_empty());
        assert_eq!(panel.has_carrier(jack("n1:east"), |_| true), carrier);
        panel.change(jack("n1:east"), Change::Mend).unwrap();
        assert_eq!(receivers(&mut panel, "n1:east", LLDP), ["n2:west"]);
    }
    assert_eq!(
        panel
            .counters(true)
            .iter()
            .map(|cable| (cable.frames, cable.lost))
            .next(),
        Some((2, 2))
    );
}

#[test]
fn swapped_plugs_lead_to_the_other_port() {
    let mut panel = cabled(3, Layout::Ring);
    panel
        .change(jack("n2:west"), Change::Swap(jack("n2:east")))
        .unwrap();
    assert_eq!(receivers(&mut panel, "n1:east", LLDP), ["n2:east"]);
}

#[test]
fn the_switch_floods_until_it_has_learnt_and_keeps_lldp_to_itself() {
    let mut panel = cabled(3, Layout::Switch);
    assert_eq!(
        receivers(&mut panel, "n1:east", mac("n3:east")),
        ["n2:east", "n3:east"]
    );
    assert_eq!(
        receivers(&mut panel, "n3:east", mac("n1:east")),
        ["n1:east"]
    );
    assert!(receivers(&mut panel, "n1:east", LLDP).is_empty());
}

#[test]
fn each_switch_floods_only_its_own_ports_and_has_its_own_name() {
    let uplinks = [
        ("n1:east", 0),
        ("n2:east", 0),
        ("n2:west", 1),
        ("n3:east", 1),
        ("n4:east", 1),
    ];
    let cables = uplinks.map(|(port, switch)| [End::Port(jack(port)), End::Switch(switch)]);
    let mut panel = Panel::new(preset::hardware(4, Card::Plain), &cables);
    assert_eq!(receivers(&mut panel, "n1:east", [0xff; 6]), ["n2:east"]);
    assert_eq!(
        receivers(&mut panel, "n3:east", mac("n1:east")),
        ["n2:west", "n4:east"]
    );
    assert_eq!(panel.counters(false)[2].ends, ["n2:west", "switch2"]);
}

#[test]
fn a_frame_passes_a_node_only_while_its_chaining_is_on() {
    let mut panel = chained(Unknowns::of(Card::Plain));
    assert_eq!(
        receivers(&mut panel, "n1:east", mac("n4:west")),
        ["n2:west", "n3:west", "n4:west"]
    );
    panel.set_chaining(jack("n3:west").guest, false);
    assert_eq!(
        receivers(&mut panel, "n1:east", mac("n4:west")),
        ["n2:west", "n3:west"]
    );
}

#[test]
fn each_unknown_is_modelled_both_ways() {
    let mut usual = chained(Unknowns::of(Card::Plain));
    assert_eq!(
        receivers(&mut usual, "n1:east", mac("n2:east")),
        ["n2:east"]
    );
    assert_eq!(receivers(&mut usual, "n1:east", LLDP), ["n2:west"]);
    let mut other = chained(Unknowns {
        sibling_delivered: false,
        lldp_passed_on: true,
    });
    assert!(receivers(&mut other, "n1:east", mac("n2:east")).is_empty());
    assert_eq!(
        receivers(&mut other, "n1:east", LLDP),
        ["n2:west", "n3:west", "n4:west"]
    );
}

fn of_card(card: Card, layout: Layout) -> Panel {
    let blueprint = Blueprint::preset(4, layout, None, Some(card)).unwrap();
    let mut panel = Panel::new(blueprint.hardware, &blueprint.cables);
    for guest in 0..4 {
        panel.set_chaining(Guest(guest), true);
    }
    panel
}

#[test]
fn a_connectx_5_is_unkind_until_told_otherwise() {
    let mut panel = of_card(Card::Connectx5, Layout::Ring);
    assert!(receivers(&mut panel, "n1:east", mac("n2:east")).is_empty());
    assert_eq!(receivers(&mut panel, "n1:east", LLDP).len(), 3);
    panel.set_card(Card::Plain);
    assert_eq!(receivers(&mut panel, "n1:east", LLDP), ["n2:west"]);
    panel.chosen = Some(Unknowns::of(Card::Plain));
    panel.set_card(Card::Connectx5);
    assert_eq!(receivers(&mut panel, "n1:east", LLDP), ["n2:west"]);
}

#[test]
fn both_functions_of_a_sparks_port_hear_broadcasts_and_each_its_own_frames_and_none_is_chained() {
    let both = ["n2:west", "n2:enP2p1s0f1np1"];
    let mut panel = of_card(Card::Connectx7, Layout::Ring);
    assert_eq!(receivers(&mut panel, "n1:east", [0xff; 6]), both);
    assert_eq!(receivers(&mut panel, "n1:east", mac("n3:west")), both);
    assert_eq!(receivers(&mut panel, "n1:east", mac("n2:west")), both[..1]);
    let twin = Guest(1).jack(2).default_mac().0;
    assert_eq!(receivers(&mut panel, "n1:east", twin), both[1..]);

    let mut switched = of_card(Card::Connectx7, Layout::Switch);
    assert_eq!(receivers(&mut switched, "n1:east", [0xff; 6]).len(), 6);
}

#[test]
fn the_functions_of_a_sparks_port_share_its_cable() {
    let mut panel = of_card(Card::Connectx7, Layout::Ring);
    let second_east = Guest(0).jack(3);
    panel
        .change(Guest(1).jack(2), Change::Swap(Guest(1).jack(3)))
        .unwrap();
    let reached = panel.forward(second_east, &[0xff; 60]);
    assert_eq!(
        reached,
        [1, 3].map(|port| (Guest(1).jack(port), Duration::ZERO))
    );
    panel.change(second_east, Change::Cut).unwrap();
    for jack in [jack("n1:east"), second_east, Guest(1).jack(3)] {
        assert!(!panel.has_carrier(jack, |_| true));
    }
    assert!(panel.has_carrier(Guest(1).jack(2), |_| true));
    assert_eq!(panel.counters(false).len(), 4);
}
