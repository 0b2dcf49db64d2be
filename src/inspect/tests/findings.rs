//! The findings that bear on the fabric.

use super::*;

/// The severity and code of each finding, with both ports at `speed`.
fn found(speed: u32, change: impl FnOnce(&mut Machine)) -> Vec<String> {
    let findings = fabric_findings(
        "n1",
        &changed(change),
        &[(NIC, speed), ("0000:03:00.1", speed)],
    );
    findings
        .iter()
        .map(|finding| format!("{:?} {}", finding.severity, finding.code))
        .collect()
}

#[test]
fn a_sound_or_unknown_machine_has_no_findings() {
    assert_eq!(found(50_000, |_| {}), [""; 0]);
    assert_eq!(found(400_000, |m| *m = Machine::default()), [""; 0]);
    let unread =
        |m: &mut Machine| (m.cards[0].pci.link, m.bridges) = (PcieLink::default(), Vec::new());
    assert_eq!(found(400_000, unread), [""; 0]);
}

#[test]
fn a_cards_two_ports_share_one_link_and_one_finding() {
    assert_eq!(found(100_000, |_| {}), ["Warning pcie-bottleneck"]);
    assert_eq!(
        found(25_000, |m| m.cards.iter_mut().for_each(|c| c
            .pci
            .link
            .width =
            Some(8))),
        ["Warning pcie-degraded"]
    );
    assert_eq!(
        found(25_000, |m| bridge(m, "01:00.0").link.width = Some(4)),
        ["Warning pcie-bottleneck"]
    );
    assert_eq!(
        found(200_000, |m| m.product = Some("DGX Spark".into())),
        ["Info pcie-bottleneck"]
    );
}

#[test]
fn an_emulated_link_is_no_fault_but_a_passed_through_cards_is() {
    let guest = |soft| {
        found(25_000, |m| {
            m.virtualised = true;
            m.cards
                .iter_mut()
                .for_each(|card| (card.soft, card.pci.link.width) = (soft, Some(1)));
        })
    };
    assert_eq!(guest(true), [""; 0]);
    assert_eq!(
        guest(false),
        ["Warning pcie-degraded", "Warning pcie-bottleneck"]
    );
}

#[test]
fn distribution_defaults_are_information_and_a_pinned_clock_is_a_warning() {
    let powersave = |driver: &str| {
        found(0, |m| {
            (m.cpu.governors, m.cpu.frequency_driver) =
                (vec!["powersave".into()], Some(driver.into()))
        })
    };
    assert_eq!(powersave("intel_pstate"), ["Info cpu-governor"]);
    assert_eq!(powersave("acpi-cpufreq"), ["Warning cpu-governor"]);
    let idle = |exit_us| {
        found(0, |m| {
            m.cpu.deepest_idle = Some(IdleState {
                name: "C".into(),
                exit_us,
            })
        })
    };
    assert_eq!(
        (idle(2).len(), idle(133)),
        (0, vec!["Info cpu-idle-states".to_owned()])
    );
}

#[test]
fn acs_and_the_iommu_matter_only_with_a_gpu_that_could_use_the_path() {
    let isolated = |geforce| {
        found(0, |m| {
            (bridge(m, "02:00.0").acs_redirect, m.cards[0].pci.iommu) =
                (Some(true), Some(Iommu::Translating));
            m.gpus
                .iter_mut()
                .for_each(|gpu| gpu.geforce = Some(geforce));
        })
    };
    assert_eq!(
        isolated(false),
        ["Warning acs-redirect", "Warning iommu-translating"]
    );
    assert_eq!(isolated(true), [""; 0]);
}
