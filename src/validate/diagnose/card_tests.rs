use super::tests::as_cabled;
use super::{conclude, preflight};
use crate::fabric::testing::topology;
use crate::facts::{Devlink, Firmware, PortFacts};
use crate::record::finding::{Code, Severity};
use crate::record::run::{Evidence, Verdict};

/// A chained ring whose second node's card gave no rows.
fn ring(count: usize, unreadable: Option<&str>) -> Evidence {
    let mut evidence = as_cabled(topology(count, "transit: firmware"));
    let card = Firmware {
        pci: "0000:01:00.0".into(),
        unreadable: unreadable.map(Into::into),
        ..Firmware::default()
    };
    crate::testing::config(&mut evidence.environment[1]).firmware = vec![card];
    evidence
}

fn judged(evidence: Evidence, code: Code) -> (Verdict, Vec<Severity>) {
    let run = conclude(evidence);
    (
        run.verdict,
        run.findings
            .iter()
            .filter(|finding| finding.code == code)
            .map(|one| one.severity)
            .collect(),
    )
}

#[test]
fn a_card_that_cannot_be_read_counts_as_chained_only_by_paths_through_its_node() {
    let unread = |evidence| judged(evidence, Code::ChainingUnread);
    assert_eq!(
        unread(ring(3, Some("no"))),
        (Verdict::Pass, vec![Severity::Info])
    );
    assert_eq!(
        unread(ring(2, Some("no"))),
        (Verdict::Pass, vec![Severity::Warning])
    );

    let mut sampled = ring(40, Some("no"));
    assert_eq!(
        unread(sampled.clone()),
        (Verdict::Pass, vec![Severity::Info])
    );
    sampled.paths.retain(|path| path.hops == 1);
    assert_eq!(unread(sampled), (Verdict::Fail, vec![Severity::Error]));
}

#[test]
fn a_card_that_was_read_and_does_not_list_chaining_fails() {
    assert_eq!(
        judged(ring(3, None), Code::ChainingUnsupported),
        (Verdict::Fail, vec![Severity::Error])
    );
}

#[test]
fn a_connectx_3_without_its_rdma_driver_is_told_the_right_module() {
    let port = PortFacts {
        driver: Some("mlx4_core".into()),
        devlink: Some(Devlink::default()),
        ..Default::default()
    };
    assert!(
        preflight::no_rdma(&topology(2, "transit: tc"), &port)
            .to_string()
            .contains("`modprobe mlx4_ib`")
    );
}
