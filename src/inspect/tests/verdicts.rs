//! Paths, verdicts and the choice of NIC.

use super::*;

/// The path and verdict from each GPU to the first NIC.
fn judged(machine: &Machine) -> Vec<String> {
    let paths = gpu_paths("n1", machine)
        .into_iter()
        .filter(|path| path.nic == NIC);
    paths
        .map(|path| format!("{} {}", path.path, path.verdict))
        .collect()
}

#[test]
fn the_verdict_follows_the_distance() {
    assert_eq!(
        judged(&server()),
        [
            "PIX best",
            "PXB best",
            "PHB works",
            "NODE works",
            "SYS poor"
        ]
    );
    assert_eq!(
        judged(&changed(|m| m.cpu.sockets = Some(1)))[4],
        "SYS works"
    );
}

#[test]
fn a_socket_that_is_not_known_is_never_taken_to_be_the_near_one() {
    assert_eq!(
        judged(&changed(|m| m.gpus[3].pci.numa_node = None))[3],
        "SYS unknown"
    );
    let interleaved = changed(|m| m.cpu.numa_nodes = Some(1));
    assert_eq!(
        (
            judged(&interleaved)[3].as_str(),
            root_complexes(&interleaved)
        ),
        ("SYS unknown", None)
    );
}

#[test]
fn acs_hinders_only_the_paths_that_enter_its_bridge() {
    let redirecting = |at| judged(&changed(|m| bridge(m, at).acs_redirect = Some(true)));
    assert_eq!(redirecting("02:02.0")[..2], ["PIX best", "PXB hindered"]);
    assert_eq!(redirecting("00:01.0"), judged(&server()));
}

#[test]
fn what_was_not_read_is_named_in_the_reason() {
    let unread = changed(|m| {
        (
            bridge(m, "02:00.0").acs_redirect,
            m.gpus[0].pci.iommu,
            m.peermem,
        ) = (None, None, None);
    });
    let reason = &gpu_paths("n1", &unread)[0].reason;
    assert!(
        reason.ends_with("not checked: ACS (needs root), IOMMU mode, peermem or dma-buf"),
        "{reason}"
    );
}

#[test]
fn a_good_path_does_not_outweigh_the_hardware_or_its_settings() {
    let first = |change: fn(&mut Machine)| gpu_paths("n1", &changed(change))[0].verdict;
    assert_eq!(
        first(|m| m.gpus[0].geforce = Some(true)),
        Verdict::Unsupported
    );
    assert_eq!(
        first(|m| m.product = Some("NVIDIA_DGX_Spark".into())),
        Verdict::Unsupported
    );
    assert_eq!(first(|m| m.cards[0].soft = true), Verdict::Unsupported);
    assert_eq!(first(|m| m.gpus[0].geforce = None), Verdict::Unknown);
    assert_eq!(first(|m| m.virtualised = true), Verdict::Unknown);
    assert_eq!(
        first(|m| m.cards[0].pci.iommu = Some(Iommu::Translating)),
        Verdict::Hindered
    );
    assert_eq!(
        first(|m| (m.peermem, m.nvidia_open) = (Some(false), Some(false))),
        Verdict::Hindered
    );
    assert_eq!(
        first(|m| (m.peermem, m.nvidia_open) = (Some(false), Some(true))),
        Verdict::Best
    );
}

#[test]
fn each_gpu_gets_the_nearest_nic_and_ties_are_spread() {
    let machine = changed(|m| {
        m.cards.push(Card {
            pci: function("80 80:02.0 82:00.0", 1, "15b3:1017"),
            ..m.cards[0].clone()
        })
    });
    let best: Vec<String> = gpu_paths("n1", &machine)
        .into_iter()
        .filter(|p| p.best)
        .map(|p| p.nic)
        .collect();
    assert_eq!(
        best,
        [NIC, "0000:03:00.1", NIC, "0000:03:00.1", "0000:82:00.0"]
    );
}
