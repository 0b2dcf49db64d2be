//! Which earlier run a validation is compared with, and how much it matters to be worse than that.

use super::diagnose::{changes, slowdown};
use super::history::History;
use crate::fabric::Topology;
use crate::record::finding::{Finding, Severity};
use crate::record::run::{Evidence, Run};
use crate::store::v1;

/// What the user wants a validation compared with.
pub enum Choice {
    /// The file's last good run. Whatever is a little worse is a warning, since nobody asked for the comparison.
    LastGood,
    /// This run. Whatever is worse is an error.
    Named(Box<Run>),
    /// Nothing. The new run's figures become the accepted ones.
    StartAfresh,
}

pub struct Baseline {
    /// The run since which changes are reported.
    earlier: Option<Evidence>,
    /// The run that speed is held against.
    accepted: Evidence,
    /// The severity of whatever has become worse.
    worse: Severity,
}

impl Baseline {
    pub fn choose(choice: Choice, history: Option<&History>, topology: &Topology) -> Option<Self> {
        match choice {
            Choice::StartAfresh => None,
            Choice::Named(run) => Some(Self {
                earlier: Some(run.evidence.clone()),
                accepted: run.evidence,
                worse: Severity::Error,
            }),
            Choice::LastGood => {
                let history = history?;
                let earlier = history.last_good(topology)?.evidence;
                Some(Self {
                    accepted: match history.accepted(topology) {
                        Some(run) => run.evidence,
                        None => earlier.clone(),
                    },
                    earlier: Some(earlier),
                    worse: Severity::Warning,
                })
            }
        }
    }

    /// The accepted run, unless this `apply` has changed the nodes to suit an edited file, and so asks for other figures.
    /// An `apply` shows its own changes, so none are reported.
    pub fn for_apply(
        history: &History,
        topology: &Topology,
        has_changed_nodes: bool,
    ) -> Option<Self> {
        let accepted = history.accepted(topology)?.evidence;
        if has_changed_nodes && !v1::is_same(&accepted.topology, topology) {
            return None;
        }
        Some(Self {
            earlier: None,
            accepted,
            worse: Severity::Warning,
        })
    }

    /// The run that latency and bandwidth are held against, and the severity of being slower.
    pub fn speeds(&self) -> (&Evidence, Severity) {
        (&self.accepted, self.worse)
    }

    /// What has changed, and what has a higher latency. Bandwidth is judged with the streams.
    pub fn compare(&self, now: &Evidence) -> Vec<Finding> {
        let (speeds, worse) = self.speeds();
        let mut findings = Vec::new();
        if let Some(earlier) = &self.earlier {
            findings = changes::differences(now, earlier, worse);
        }
        findings.extend(slowdown::findings(now, speeds, worse));
        findings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run_of(day: u8) -> Run {
        let mut run = crate::testing::run(2, "transit: tc");
        run.evidence.time = format!("2026-01-0{day}T00:00:00Z");
        run
    }

    /// The day of the run for changes, that of the run for speed, and the severity of being worse.
    fn chosen(choice: Choice, history: &History) -> Option<(String, String, Severity)> {
        let baseline = Baseline::choose(choice, Some(history), &run_of(1).evidence.topology)?;
        let (speeds, worse) = baseline.speeds();
        Some((
            baseline.earlier.as_ref()?.time[9..10].into(),
            speeds.time[9..10].into(),
            worse,
        ))
    }

    #[test]
    fn the_history_only_warns_and_a_named_run_takes_its_place_for_everything() {
        let folder = tempfile::tempdir().unwrap();
        let history = History::in_folder(folder.path().into());
        assert_eq!(chosen(Choice::LastGood, &history), None);

        history.save(&run_of(1), false).unwrap();
        history.save(&run_of(2), false).unwrap();
        assert_eq!(
            chosen(Choice::LastGood, &history),
            Some(("2".into(), "1".into(), Severity::Warning))
        );
        assert_eq!(
            chosen(Choice::Named(Box::new(run_of(3))), &history),
            Some(("3".into(), "3".into(), Severity::Error))
        );
        assert_eq!(chosen(Choice::StartAfresh, &history), None);
    }
}
