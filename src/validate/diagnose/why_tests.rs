//! What the findings make of a port's physical layer and its counters.

use super::tests::{as_cabled, port};
use super::*;
use crate::fabric::testing::topology;
use crate::fabric::{Fec, Transport};
use crate::facts::phy::{DownReason, Module, Phy};
use crate::plan::card::CardSetting;
use crate::plan::probe::coverage;
use crate::record::finding::Code;
use crate::record::run::{Outcome, StreamRecord};

const MLX5: [&str; 4] = [
    "packet_seq_err",
    "fec_uncorrectable_blocks",
    "rx_pause_frames",
    "outbound_pci_stalled_wr_events",
];

/// Three nodes with 25G cards that tell everything, and cables with the serial numbers `SN0` onwards.
fn telling(head: &str) -> Evidence {
    let mut evidence = as_cabled(topology(3, head));
    for at in Vec::from_iter(evidence.topology.fabric.ports()) {
        let serial = Some(format!("SN{}", evidence.topology.fabric.cable_at(at).0));
        let port = evidence.port_mut(at).unwrap();
        let module = Module {
            vendor: Some("Acme".into()),
            part: None,
            serial,
            rating_mbps: Some(25_000),
            attached: true,
        };
        port.facts.phy = Some(Phy {
            down_reason: None,
            active_fec: Some(Fec::Rs),
            module: Some(module),
        });
        port.facts.counters = MLX5.map(|name| (name.into(), 0)).into();
        port.facts.qos = vec![CardSetting::Trust(vec![(26, 3)])];
        crate::testing::activity(port).arrived_by_priority = Some([700, 0, 0, 500, 0, 0, 0, 0]);
    }
    evidence
}

fn ring() -> Evidence {
    telling("transit: routed")
}

fn phy<'a>(evidence: &'a mut Evidence, label: &str) -> &'a mut Phy {
    port(evidence, label).facts.phy.as_mut().unwrap()
}

fn module<'a>(evidence: &'a mut Evidence, label: &str) -> &'a mut Module {
    phy(evidence, label).module.as_mut().unwrap()
}

/// The findings with this code, each after its severity.
fn said(evidence: &Evidence, code: Code) -> Vec<String> {
    let findings = conclude(evidence.clone())
        .findings
        .into_iter()
        .filter(|finding| finding.code == code);
    findings
        .map(|finding| format!("{:?} {finding}", finding.severity))
        .collect()
}

#[test]
fn sound_cards_that_tell_everything_add_no_finding_even_while_they_pause() {
    let mut evidence = ring();
    crate::testing::activity(port(&mut evidence, "n2 west"))
        .risen
        .insert("tx_pause_frames".into(), 9000);
    assert_eq!(
        conclude(evidence).findings,
        conclude(as_cabled(topology(3, "transit: routed"))).findings
    );
}

#[test]
fn a_dead_cable_has_each_ends_reason_and_the_remedy_of_the_end_that_knows_most() {
    let mut evidence = ring();
    for (label, reason) in [
        ("n1 east", DownReason::NoPartner),
        ("n2 west", DownReason::NoCable),
    ] {
        port(&mut evidence, label).facts.link.carrier = false;
        phy(&mut evidence, label).down_reason = Some(reason);
    }
    assert_eq!(
        said(&evidence, Code::CableDown),
        [
            "Error n1 east: The cable to n2 west has no carrier. n2 west reports that no cable is plugged in. \
          n1 east reports that nothing answers. Push the plug in until it latches."
        ]
    );
    phy(&mut evidence, "n1 east").down_reason = None;
    assert!(
        said(&evidence, Code::PortNotChecked)[0]
            .contains("at n1 east, for lack of a reading: why the link is down.")
    );
}

#[test]
fn blocks_that_fec_could_not_correct_fail_the_cable_and_name_it() {
    let mut evidence = ring();
    crate::testing::activity(port(&mut evidence, "n2 west"))
        .risen
        .insert("fec_uncorrectable_blocks".into(), 4);
    assert_eq!(conclude(evidence.clone()).verdict, Verdict::Fail);
    assert_eq!(
        said(&evidence, Code::CableLossy),
        [
            "Error n1 east: The cable to n2 west lost 0 of 400 frames; fec_uncorrectable_blocks rose by 4 at n2 west. \
          Active FEC is rs. The cable is Acme, serial SN0, rated for 25 Gb/s. \
          Reseat the cable at both ends, then try another."
        ]
    );
}

#[test]
fn a_cable_is_underrated_against_its_link_or_the_file_and_never_on_a_guess() {
    let mut evidence = ring();
    module(&mut evidence, "n2 west").rating_mbps = Some(10_000);
    module(&mut evidence, "n3 west").rating_mbps = None;
    assert_eq!(
        said(&evidence, Code::CableUnderrated),
        [
            "Warning n2 west: The link runs at 25 Gb/s, but the cable is Acme, serial SN0, rated for 10 Gb/s. \
          Use a cable that is rated for 25 Gb/s."
        ]
    );
    let slow = said(
        &telling("transit: routed\nexpect: {speed: 100G}"),
        Code::CableUnderrated,
    );
    assert!(
        slow.len() == 3 && slow[0].contains("The file expects 100 Gb/s"),
        "{slow:?}"
    );
}

#[test]
fn serial_numbers_find_the_other_end_of_a_cable_that_no_frame_proves() {
    let mut evidence = ring();
    module(&mut evidence, "n2 west").serial = Some("SN1".into());
    module(&mut evidence, "n3 west").serial = Some("SN0".into());
    assert!(
        said(&evidence, Code::CableSerialDiffers)
            .iter()
            .map(|text| &text[..4])
            .eq(["Info"; 2])
    );
    evidence
        .environment
        .iter_mut()
        .flat_map(|node| &mut node.ports)
        .for_each(|port| port.heard = crate::facts::fact::Fact::Seen(Vec::new()));
    assert_eq!(
        said(&evidence, Code::CableSerialDiffers)[0],
        "Warning n1 east: The cable has serial SN0 here, but SN1 at n2 west. \
         Its other end is in n3 west. Move that to n2 west."
    );
}

#[test]
fn two_transceivers_and_the_marked_ends_of_one_cable_may_differ_in_serial_number() {
    let mut evidence = ring();
    module(&mut evidence, "n1 east").serial = Some("SN0-1".into());
    module(&mut evidence, "n2 west").serial = Some("SN0-2".into());
    *module(&mut evidence, "n3 west") = Module {
        serial: Some("OPTIC".into()),
        ..Module::default()
    };
    assert_eq!(said(&evidence, Code::CableSerialDiffers), [""; 0]);
}

#[test]
fn roce_at_another_priority_is_an_error_where_pfc_was_to_protect_it() {
    for (mode, verdict, severity) in [
        ("lossless", Verdict::Fail, "Error"),
        ("lossy", Verdict::Pass, "Warning"),
    ] {
        let mut evidence = telling(&format!("layout: switch\nroce: {mode}"));
        assert_eq!(said(&evidence, Code::PriorityWrong), [""; 0]);
        crate::testing::activity(port(&mut evidence, "n2 uplink")).arrived_by_priority =
            Some([1200, 0, 0, 0, 0, 0, 0, 0]);
        let found = said(&evidence, Code::PriorityWrong);
        assert!(
            found.len() == 1 && found[0].starts_with(&format!("{severity} n2 uplink")),
            "{found:?}"
        );
        assert_eq!(conclude(evidence).verdict, verdict);
    }
}

#[test]
fn what_a_driver_does_not_give_is_said_to_be_not_checked() {
    let mut evidence = ring();
    for (label, arrived) in [("n2 west", None), ("n2 east", Some([0; 8]))] {
        let port = port(&mut evidence, label);
        port.facts.counters = [("cnpSent".into(), 0), ("link_xoff_rx.nic".into(), 0)].into();
        port.facts.phy = Some(Phy::default());
        port.facts.link.pci = Some("0000:3b:00.0".into());
        crate::testing::activity(port).arrived_by_priority = arrived;
    }
    assert_eq!(said(&evidence, Code::PriorityWrong), [""; 0]);
    assert_eq!(
        said(&evidence, Code::PortNotChecked),
        [
            "Info Not checked at n2 west, n2 east, for lack of a reading: RDMA retransmissions; the cable's rating; \
          its serial number; active FEC; symbol errors; PCIe stalls; RoCE's priority. \
          Nothing to do. The probes do not depend on them."
        ]
    );
}

#[test]
fn timeouts_are_retransmissions_unless_a_probe_from_that_port_went_unanswered() {
    for counter in [
        "local_ack_timeout_err",
        "roce_adp_retrans",
        "to_retransmits",
    ] {
        let mut evidence = telling("transit: tc");
        let own = port(&mut evidence, "n2 east");
        crate::testing::activity(own)
            .risen
            .insert(counter.into(), 6);
        let at = own.at;
        assert!(
            said(&evidence, Code::PacketsResent)[0]
                .contains(&format!("{counter} rose by 6 at n2 east"))
        );
        let optional = evidence
            .paths
            .iter_mut()
            .find(|path| path.from == at && !path.required)
            .unwrap();
        optional.outcome = Outcome::fail("no answer");
        assert_eq!(said(&evidence, Code::PacketsResent), [""; 0]);
    }
}

#[test]
fn a_slow_stream_is_put_down_to_the_surest_sign_at_its_ends() {
    let mut evidence = ring();
    evidence.topology.expect.bandwidth_mbps = Some(20_000);
    let (path, _) = coverage::streams(&evidence.topology)[0];
    let slow = StreamRecord {
        gbit_s: Some(2.0),
        expected_gbit_s: Some(20.0),
        ..StreamRecord::new(&path, Transport::Rdma)
    };
    evidence.streams = vec![slow];
    for (counter, meaning) in [
        ("np_cnp_sent", "congestion control"),
        ("tx_pause_frames", "holding the sender back"),
        ("rx_discards_phy", "being lost"),
        ("outbound_pci_stalled_wr_events", "PCIe link"),
    ] {
        crate::testing::activity(evidence.port_mut(path.to).unwrap())
            .risen
            .insert(counter.into(), 3);
        let found = said(&evidence, Code::BandwidthLow).concat();
        assert!(
            found.contains(&format!("{counter} rose by 3 at n2 west")) && found.contains(meaning),
            "{found}"
        );
    }
    crate::testing::activity(evidence.port_mut(path.to).unwrap())
        .risen
        .clear();
    module(&mut evidence, "n2 west").rating_mbps = Some(10_000);
    assert!(
        said(&evidence, Code::BandwidthLow)
            .concat()
            .contains("rated for 10 Gb/s")
    );
}

#[test]
fn cards_without_flow_control_on_a_cable_are_told_what_their_ring_allows() {
    let said_of = |head, pfc| {
        let mut evidence = telling(head);
        let qos = &mut evidence.environment[0].ports[0].facts.qos;
        qos.extend([
            CardSetting::Pause {
                rx: false,
                tx: false,
            },
            CardSetting::Pfc(pfc),
        ]);
        said(&evidence, Code::FlowControlOff).concat()
    };
    assert!(said_of("transit: firmware", 0).contains("could deadlock"));
    assert!(said_of("transit: routed\nroce: lossy", 0).contains("to pause"));
    assert_eq!(
        [said_of("transit: routed", 8), said_of("layout: switch", 0)],
        [""; 2]
    );
}
