//! A run as JUnit XML, for CI.
//!
//! Only what passed is a pass. There are failures exactly when the verdict is not a pass: a check that
//! was not made, or whose failure the verdict tolerates, is skipped with its reason.

use maud::{Markup, html};

use super::{cables, drift, findings, verdict};
use crate::fabric::Cable;
use crate::record::finding::Severity;
use crate::record::run::{CableState, Outcome, Run, Status, Verdict};
use crate::report;
use crate::text::printable;
use crate::units::{list, micros};

const MOST_DIFFERENCES: usize = 20;

struct Case {
    name: String,
    /// `NotChecked` stands for skipped.
    status: Status,
    message: String,
}

pub fn render(run: &Run) -> String {
    let suites = [
        ("verdict", vec![verdict_case(run)]),
        ("nodes", node_cases(run)),
        ("cables", cable_cases(run)),
        ("paths", path_cases(run)),
        ("findings", finding_cases(run)),
    ];
    let mut tests = 0;
    let mut failures = 0;
    let mut skipped = 0;
    for (_, cases) in &suites {
        tests += cases.len();
        failures += count_with(cases, Status::Fail);
        skipped += count_with(cases, Status::NotChecked);
    }
    let xml = html! {
        testsuites name=(legal(&report::title(&run.evidence.topology))) tests=(tests) errors="0"
            failures=(failures) skipped=(skipped) {
            @for (name, cases) in suites.iter().filter(|(_, cases)| !cases.is_empty()) {
                "\n"
                testsuite name=(name) tests=(cases.len()) errors="0" failures=(count_with(cases, Status::Fail))
                    skipped=(count_with(cases, Status::NotChecked)) timestamp=(legal(&run.evidence.time)) {
                    @for case in cases { "\n" (case.xml(name)) }
                    "\n"
                }
            }
            "\n"
        }
    };
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}\n",
        xml.into_string()
    )
}

fn count_with(cases: &[Case], status: Status) -> usize {
    cases.iter().filter(|case| case.status == status).count()
}

impl Case {
    fn new(run: &Run, name: String, outcome: &Outcome, required: bool) -> Self {
        let message = outcome.reason.clone().unwrap_or_default();
        let (status, message) = match outcome.status {
            Status::Fail if !required || run.verdict == Verdict::Pass => (
                Status::NotChecked,
                format!("failed, not required: {message}"),
            ),
            Status::NotChecked => (Status::NotChecked, format!("not checked: {message}")),
            status => (status, message),
        };
        Self {
            name,
            status,
            message,
        }
    }

    fn xml(&self, suite: &str) -> Markup {
        let message = legal(&self.message);
        html! {
            testcase classname={ "hopring." (suite) } name=(legal(&self.name)) {
                @match self.status {
                    Status::Fail => failure message=(message) { (message) },
                    Status::NotChecked => skipped message=(message) {},
                    Status::Pass => @if !message.is_empty() { system-out { (message) } },
                }
            }
        }
    }
}

/// XML 1.0 cannot hold control characters, U+FFFE or U+FFFF, even escaped.
fn legal(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn verdict_case(run: &Run) -> Case {
    let (label, sentence) = verdict::conclusion(run);
    let status = if run.verdict == Verdict::Pass {
        Status::Pass
    } else {
        Status::Fail
    };
    Case {
        name: "verdict".into(),
        status,
        message: format!("{} {sentence}", label.text),
    }
}

fn node_cases(run: &Run) -> Vec<Case> {
    let mut cases = Vec::new();
    for (node, planned) in run
        .evidence
        .environment
        .iter()
        .zip(&run.evidence.topology.nodes)
    {
        let differences = drift::differences(node);
        let (reached, settings) = match &node.unreachable {
            Some(reason) => (
                Outcome::fail(reason),
                Outcome::not_checked("the node is out of reach"),
            ),
            None if !differences.is_empty() => (
                Outcome::PASS,
                Outcome::fail(list(&differences, MOST_DIFFERENCES)),
            ),
            None if node.ports.len() < planned.ports.len() => {
                (Outcome::PASS, Outcome::not_checked("a port is missing"))
            }
            None => (Outcome::PASS, Outcome::PASS),
        };
        cases.push(Case::new(
            run,
            format!("{} is in reach", node.name),
            &reached,
            true,
        ));
        cases.push(Case::new(
            run,
            format!("{} matches the file", node.name),
            &settings,
            true,
        ));
    }
    cases
}

fn cable_cases(run: &Run) -> Vec<Case> {
    let topology = &run.evidence.topology;
    let mut cases = Vec::new();
    for (Cable { from, to }, cable) in topology.fabric.cables().iter().zip(&run.cables) {
        let outcome = match cable.state {
            CableState::Up => Outcome::PASS,
            state if state.is_fault() => Outcome::fail(cables::state(state).text.to_lowercase()),
            _ => Outcome::not_checked("its far end is not proven"),
        };
        let to = to.map_or("the switch", |to| topology.node_name(to));
        let name = format!(
            "{} to {to}, rail {}",
            topology.short_label(*from),
            topology.fabric.rail(*from)
        );
        cases.push(Case::new(run, name, &outcome, true));
    }
    cases
}

fn path_cases(run: &Run) -> Vec<Case> {
    let mut cases = Vec::new();
    let topology = &run.evidence.topology;
    for path in &run.evidence.paths {
        let ends = format!(
            "{} to {}, rail {}",
            topology.short_label(path.from),
            topology.short_label(path.to),
            path.rail
        );
        let mut case = Case::new(
            run,
            format!("{} {ends}", path.transport),
            &path.outcome,
            path.required,
        );
        if path.outcome.passed()
            && let Some(latency) = &path.latency_us
        {
            case.message = format!("p50 {}, p99 {}", micros(latency.p50), micros(latency.p99));
        }
        cases.push(case);
        if let Some(outcome) = &path.rdma_cm {
            cases.push(Case::new(
                run,
                format!("rdma_cm {ends}"),
                outcome,
                path.required,
            ));
        }
    }
    for path in &run.evidence.node_paths {
        let from = &topology.nodes[path.from].name;
        let to = &topology.nodes[path.to].name;
        cases.push(Case::new(
            run,
            format!("TCP {from} to {to}, node addresses"),
            &path.outcome,
            true,
        ));
    }
    cases
}

fn finding_cases(run: &Run) -> Vec<Case> {
    let mut cases = Vec::new();
    for finding in &run.findings {
        if finding.severity == Severity::Info {
            continue;
        }
        let name = findings::heading(finding, true);
        let outcome = Outcome::fail(format!("{} {}", finding.cause, finding.fix));
        let required = finding.severity == Severity::Error;
        cases.push(Case::new(run, name, &outcome, required));
    }
    cases
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{HOSTILE, degraded, hostile, routed, run};

    /// The failures and skips in the document, after checking its own totals against them.
    fn counts(run: &Run) -> (usize, usize) {
        let xml = render(run);
        let document = roxmltree::Document::parse(&xml).unwrap();
        let count = |tag| {
            document
                .descendants()
                .filter(|node| node.has_tag_name(tag))
                .count()
        };
        for (total, tag) in [
            ("tests", "testcase"),
            ("failures", "failure"),
            ("skipped", "skipped"),
        ] {
            assert_eq!(
                document.root_element().attribute(total).unwrap(),
                count(tag).to_string()
            );
        }
        (count("failure"), count("skipped"))
    }

    #[test]
    fn a_pass_has_no_failures_and_skips_what_was_not_required() {
        assert_eq!(counts(&run(4, "transit: tc")), (0, 0));
        assert_eq!(counts(&routed()), (0, 16));
    }

    #[test]
    fn an_unchecked_path_is_skipped_and_the_verdict_fails() {
        let mut run = run(3, "transit: tc");
        run.evidence.paths[1].outcome = Outcome::not_checked("no device");
        run.verdict = Verdict::Fail;
        assert_eq!(counts(&run), (1, 1));
    }

    #[test]
    fn a_dead_cable_fails_with_the_paths_over_it() {
        insta::assert_snapshot!(render(&degraded(2)));
    }

    #[test]
    fn any_text_stays_text() {
        let xml = render(&hostile());
        let document = roxmltree::Document::parse(&xml).unwrap();
        assert!(
            document
                .root_element()
                .attribute("name")
                .unwrap()
                .starts_with(&legal(HOSTILE))
        );
        assert!(
            !document
                .descendants()
                .any(|node| node.has_tag_name("script"))
        );
    }
}
