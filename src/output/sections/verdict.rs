//! The verdict, and the counts that it rests on.

use crate::analysis::finding::{Code, Severity};
use crate::analysis::outage;
use crate::analysis::run::{Run, Status, Verdict};
use crate::fabric::Transport;
use crate::output::style::Tone;
use crate::output::table::Cell;
use crate::units::count;

pub fn conclusion(run: &Run) -> (Cell, String) {
    let (label, mut parts) = match run.verdict {
        Verdict::Pass => (Cell::new(Tone::Good, "PASS:"), Vec::new()),
        Verdict::Degraded => (Cell::new(Tone::Warning, "DEGRADED:"), vec![dead_cables(run)]),
        Verdict::Fail => (Cell::new(Tone::Bad, "FAIL:"), Vec::new()),
    };
    for (severity, noun) in [(Severity::Error, "error"), (Severity::Warning, "warning")] {
        let number = run.findings.iter().filter(|finding| finding.severity == severity).count();
        parts.extend((number > 0).then(|| count(number, noun)));
    }
    let required = || run.evidence.paths.iter().filter(|path| path.required);
    let tally = |transport| {
        let paths = || required().filter(|path| path.transport == transport);
        let (passed, all) = (paths().filter(|path| path.outcome.passed()).count(), paths().count());
        (all > 0).then(|| format!("{passed} of {all} {transport}"))
    };
    let tallies: Vec<String> = [Transport::Rdma, Transport::Tcp].into_iter().filter_map(tally).collect();
    parts.push(match tallies.join(" and ") {
        none if none.is_empty() => "no required path was probed".into(),
        tallies => format!("{tallies} required paths passed"),
    });
    let unchecked = required().filter(|path| path.outcome.status == Status::NotChecked).count();
    parts.extend((unchecked > 0).then(|| format!("{unchecked} not checked")));
    parts.extend(run.evidence.sampled.then(|| "longer paths were sampled".into()));
    parts.extend((!run.evidence.is_streamed).then(|| "bandwidth was not checked".into()));
    let is_unjudged = run.findings.iter().any(|finding| finding.code == Code::BandwidthNotChecked);
    parts.extend(
        (run.evidence.is_streamed && is_unjudged).then(|| "there was nothing to hold some bandwidth against".into()),
    );
    let is_busy = run.findings.iter().any(|finding| finding.code == Code::FabricBusy);
    parts.extend(is_busy.then(|| "the fabric was too busy for all its bandwidth to be judged".into()));
    parts.extend((!run.hops_verified).then(|| "hop counts are not verified".into()));
    (label, parts.join("; ") + ".")
}

fn dead_cables(run: &Run) -> String {
    match outage::survived(run).map_or(1, |outage| outage.cables.len()) {
        1 => "one cable is dead".into(),
        several => format!("{several} cables are dead"),
    }
}
