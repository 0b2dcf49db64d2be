//! What the card model tells of its wire, as hopring reads it and as ethtool does.

use serde_json::{Value, json};

use crate::rig::{Lab, Rig};
use crate::support::{findings, items};

/// Runs `script` in the debugfs folder where the faults of a node's east port are set.
fn set(lab: &Rig, node: &str, script: &str) {
    let folder = "/sys/kernel/debug/labnic/$(basename $(readlink /sys/class/net/east0/device))";
    lab.sh(node, &format!("cd {folder}; {script}"));
}

fn compliance(octal: &str) -> String {
    format!(r"printf '\{octal}' | dd of=eeprom bs=1 seek=192 conv=notrunc status=none")
}

fn cause<'a>(run: &'a Value, code: &str) -> &'a str {
    items(&run["findings"])
        .iter()
        .find(|finding| finding["code"] == code)
        .unwrap()["cause"]
        .as_str()
        .unwrap()
}

#[track_caller]
fn witness(lab: &Rig, command: &str, shows: &[&str]) {
    let seen =
        Vec::from_iter(lab.sh("n1", command).split_whitespace().map(str::to_owned)).join(" ");
    assert!(
        shows.iter().all(|text| seen.contains(text)),
        "{command}: {seen}"
    );
}

fn at_priority_3(lab: &Rig) -> u64 {
    let count = lab.sh(
        "n1",
        "ethtool -S east0 | sed -n 's/.*rx_prio3_packets: //p'",
    );
    count.trim().parse().unwrap()
}

#[test]
#[ignore = "needs the lab"]
fn a_ports_counters_cable_and_reason_for_being_down_are_read_as_ethtool_reads_them() {
    let lab = Lab::unconfigured("switch", 2);
    lab.describe("roce: {soft: true, mode: lossless}");
    lab.mend();
    let counts = "symbol_errors uncorrectable_blocks rx_pause_frames tx_pause_frames rx_pfc_frames tx_pfc_frames \
                  rx_discards_phy outbound_pci_stalled_wr_events";
    set(
        &lab,
        "n1",
        &format!("n=11; for name in {counts}; do echo $n >count/$name; n=$((n + 1)); done"),
    );
    let before = at_priority_3(&lab);
    let run = lab.validate(0);
    assert_eq!(findings(&run, "warning"), [""; 0]);
    assert!(
        !findings(&run, "info").concat().contains("port-not-checked"),
        "{}",
        run["findings"]
    );
    let port = &run["environment"][0]["ports"][0];
    for (counter, count, command, label) in [
        (
            "SymbolErrorDuringCarrier",
            11,
            "ethtool -S east0 --groups eth-phy",
            "SymbolErrorDuringCarrier: ",
        ),
        (
            "fec_uncorrectable_blocks",
            12,
            "ethtool -I --show-fec east0",
            "uncorrectable_blocks: ",
        ),
        (
            "rx_pause_frames",
            13,
            "ethtool -I -a east0",
            "rx_pause_frames: ",
        ),
        (
            "tx_pause_frames",
            14,
            "ethtool -I -a east0",
            "tx_pause_frames: ",
        ),
        (
            "rx_pfc_frames",
            15,
            "dcb -s pfc show dev east0 indications",
            " 3:",
        ),
        (
            "tx_pfc_frames",
            16,
            "dcb -s pfc show dev east0 requests",
            " 3:",
        ),
        (
            "rx_discards_phy",
            17,
            "ethtool -S east0",
            "rx_discards_phy: ",
        ),
        (
            "outbound_pci_stalled_wr_events",
            18,
            "ethtool -S east0",
            "stalled_wr_events: ",
        ),
    ] {
        assert_eq!(port["counters"][counter], count, "{counter}");
        witness(&lab, command, &[&format!("{label}{count}")]);
    }
    let module = json!({
        "vendor": "HOPRING LAB", "part": "MODEL-200G", "serial": "LAB0000001", "rating_mbps": 200_000, "attached": true,
    });
    assert_eq!(
        port["phy"],
        json!({"down_reason": null, "active_fec": "rs", "module": module})
    );
    witness(
        &lab,
        "ethtool -m east0",
        &[
            "name : HOPRING LAB",
            "PN : MODEL-200G",
            "SN : LAB0000001",
            "200GBASE-CR4",
        ],
    );
    witness(
        &lab,
        "ethtool --show-fec east0",
        &["Active FEC encoding: RS"],
    );
    // The last messages that close the probes' connections may arrive after hopring's second reading.
    let arrived = port["arrived_by_priority"][3].as_u64().unwrap();
    let since = at_priority_3(&lab) - port["received_by_priority"][3].as_u64().unwrap();
    assert!(
        arrived > since / 2 && arrived <= since,
        "{arrived} of {since}"
    );
    assert_eq!(port["received_by_priority"][3], before);

    set(
        &lab,
        "n1",
        &format!(
            "echo 1 >per_frame/uncorrectable_blocks; {}; ethtool -s east0 speed 200000",
            compliance("013")
        ),
    );
    set(&lab, "n2", "echo Y >ignore_dscp");
    let run = lab.validate(1);
    assert_eq!(
        findings(&run, "error"),
        ["cable-lossy n1 uplink", "priority-wrong n2 uplink"]
    );
    assert_eq!(findings(&run, "warning"), ["cable-underrated n1 uplink"]);
    assert!(cause(&run, "cable-lossy").contains("fec_uncorrectable_blocks rose by"));
    witness(&lab, "ethtool -m east0", &["100G Base-CR4"]);
    set(
        &lab,
        "n1",
        &format!(
            "echo 0 >per_frame/uncorrectable_blocks; {}; ethtool -s east0 speed 25000",
            compliance("100")
        ),
    );
    set(&lab, "n2", "echo N >ignore_dscp");

    set(&lab, "n1", "echo 0 >down_state; echo 5 >down_substate");
    lab.plug("n1:east cut");
    assert!(
        cause(&lab.validate(1), "cable-down")
            .contains("n1 uplink reports that the ends differ in FEC")
    );
    witness(&lab, "ethtool east0", &["FEC mismatch during override"]);
    set(&lab, "n1", "echo 4 >down_state; echo 0 >down_substate");
    lab.plug("n1:east mend");
    lab.down(0);
}
