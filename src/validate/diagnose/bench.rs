//! Faults that show only under a bench's load.

use std::cmp::Reverse;

use crate::fabric::{PortRef, Topology};
use crate::facts::counters::{self, Symptom};
use crate::record::bench::{Bench, Counters};
use crate::record::finding::{Code, Finding};
use crate::record::run::Run;
use crate::units::list;

const MOST_NAMED: usize = 4;

/// A counter of trouble that rose at one port.
struct Rise<'a> {
    port: &'a Counters,
    symptom: Symptom,
    counter: &'a str,
    by: u64,
}

/// `run` is the validation that came before the rounds.
pub fn diagnose(run: &Run, bench: &Bench) -> Vec<Finding> {
    // A probe raises timeouts on any path that does not pass.
    let timeouts_count = bench.failures.is_empty() && all_probes_passed(run);
    let mut findings = Vec::new();
    let mut losses = Vec::new();
    for port in &bench.counters {
        let rises = rises(port, timeouts_count);
        findings.extend(rises.iter().find_map(Rise::fault));
        losses.extend(rises.into_iter().filter(Rise::is_loss));
    }
    findings.extend(failed(&bench.failures));
    // A fault loses packets at every port that sends across it.
    if findings.is_empty()
        && run
            .findings
            .iter()
            .all(|finding| finding.code != Code::PacketsResent)
    {
        let worst = losses.iter().min_by_key(|rise| rise.rank());
        findings.extend(worst.map(Rise::loss));
    }
    findings.extend(unread(&run.evidence.topology, bench));
    if let Some(why) = &bench.job_failure {
        let fix = "The bench ended there. Mend the job, whose last lines were printed, and bench it again.";
        findings.push(Finding::error(Code::JobFailed, why.clone(), fix));
    }
    findings
}

fn all_probes_passed(run: &Run) -> bool {
    run.evidence.paths.iter().all(|path| {
        path.outcome.passed() && path.rdma_cm.as_ref().is_none_or(|outcome| outcome.passed())
    })
}

/// The counters that rose at a port, in the order of [`Rise::rank`].
fn rises(port: &Counters, timeouts_count: bool) -> Vec<Rise<'_>> {
    let mut rises = Vec::new();
    for (counter, &after) in &port.after {
        let Some(symptom) = counters::symptom(counter) else {
            continue;
        };
        let Some(&before) = port.before.get(counter) else {
            continue;
        };
        if after > before && (timeouts_count || !counters::counts_timeouts(counter)) {
            rises.push(Rise {
                port,
                symptom,
                counter,
                by: after - before,
            });
        }
    }
    rises.sort_by_key(Rise::rank);
    rises
}

impl Rise<'_> {
    /// The surest sign of a fault comes first, and of one symptom the largest.
    fn rank(&self) -> (Symptom, Reverse<u64>) {
        (self.symptom, Reverse(self.by))
    }

    fn cause(&self) -> String {
        format!("Under load, {} rose by {}.", self.counter, self.by)
    }

    fn at_port(&self, finding: Finding) -> Finding {
        Finding {
            side: Some(self.port.side.clone()),
            rail: Some(self.port.rail),
            ..finding.on(&self.port.node)
        }
    }

    /// The error, for a symptom that a sound fabric never has.
    fn fault(&self) -> Option<Finding> {
        let (code, fix) = match self.symptom {
            Symptom::Corruption if self.by <= counters::TOLERATED_DAMAGE => return None,
            Symptom::Corruption => (
                Code::CableLossy,
                "Frames arrive damaged. Reseat the cable, then try another.",
            ),
            Symptom::PauseStorm => (
                Code::LossUnderLoad,
                "The port stopped taking frames for long spells. See its node's kernel log.",
            ),
            _ => return None,
        };
        Some(self.at_port(Finding::error(code, self.cause(), fix)))
    }

    fn is_loss(&self) -> bool {
        matches!(self.symptom, Symptom::Loss | Symptom::Retransmission)
            || (self.symptom == Symptom::Corruption && self.by <= counters::TOLERATED_DAMAGE)
    }

    /// A loss is only a warning, since a bench sends several streams over one cable on purpose.
    fn loss(&self) -> Finding {
        let fix = "Packets were lost, which may have lowered the figures. hopring validate --load shows whether a cable is to blame.";
        self.at_port(Finding::warning(Code::LossUnderLoad, self.cause(), fix))
    }
}

fn failed(failures: &[String]) -> Option<Finding> {
    let first = failures.first()?;
    Some(Finding::error(
        Code::BenchFailed,
        format!(
            "Measurements that failed: {}, such as {first}.",
            failures.len()
        ),
        "A path that passes its proof and fails under load points to a cable, or to flow control.",
    ))
}

fn unread(topology: &Topology, bench: &Bench) -> Option<Finding> {
    let ports = topology.fabric.ports();
    let unread = ports.filter(|at| !was_read(topology, bench, *at));
    let labels: Vec<String> = unread.map(|at| topology.label(at)).collect();
    if labels.is_empty() {
        return None;
    }
    let cause = format!(
        "The counters of {} could not be read before and after the rounds.",
        list(&labels, MOST_NAMED)
    );
    let fix = "Run hopring validate --load to check those ports.";
    Some(Finding::warning(Code::LossNotChecked, cause, fix))
}

fn was_read(topology: &Topology, bench: &Bench, at: PortRef) -> bool {
    let port = topology.port(at);
    bench.counters.iter().any(|read| {
        read.node == topology.node_name(at)
            && read.side == port.name
            && read.rail == port.rail
            && is_continuous(read)
    })
}

/// Whether each counter of trouble was read again, and has not been reset.
fn is_continuous(port: &Counters) -> bool {
    let unknown = counters::missing_or_reset(&port.before, &port.after);
    unknown.iter().all(|name| counters::symptom(name).is_none())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    /// A bench in which these counters rose at the first port, and none at any other.
    fn bench(run: &Run, risen: &[&str]) -> Bench {
        let topology = &run.evidence.topology;
        let mut bench = Bench::default();
        for (at, port) in topology.ports() {
            let rise = if bench.counters.is_empty() { 5 } else { 0 };
            bench.counters.push(Counters {
                node: topology.node_name(at).into(),
                side: port.name.clone(),
                rail: port.rail,
                before: risen.iter().map(|name| (name.to_string(), 100)).collect(),
                after: risen
                    .iter()
                    .map(|name| (name.to_string(), 100 + rise))
                    .collect(),
            });
        }
        bench
    }

    fn found(run: &Run, bench: &Bench) -> String {
        let findings = diagnose(run, bench).into_iter();
        let named: Vec<_> = findings
            .map(|finding| format!("{:?} {:?}", finding.severity, finding.code))
            .collect();
        named.join(", ")
    }

    #[test]
    fn every_makers_counters_are_judged_by_their_symptom() {
        let run = testing::run(3, "transit: tc");
        let cases: [(&[&str], &str); 9] = [
            (&["rx_crc_errors"], "Error CableLossy"),
            (&["fec_uncorrectable_blocks"], "Error CableLossy"),
            (
                &["rx_pcs_symbol_err", "rx_crc_errors", "rx_errors"],
                "Error CableLossy",
            ),
            (&["tx_pause_storm_error_events"], "Error LossUnderLoad"),
            (&["rx_prio3_buf_discard"], "Warning LossUnderLoad"),
            (
                &["packet_seq_err", "out_of_sequence"],
                "Warning LossUnderLoad",
            ),
            (&["local_ack_timeout_err"], "Warning LossUnderLoad"),
            (&["rx_pause_frames", "np_cnp_sent"], ""),
            (&["rx_dropped"], ""),
        ];
        for (risen, expected) in cases {
            assert_eq!(found(&run, &bench(&run, risen)), expected, "{risen:?}");
        }
    }

    #[test]
    fn a_finding_names_its_counter_and_its_port() {
        let run = testing::run(3, "transit: tc");
        let bench = bench(&run, &["rx_icrc_encapsulated"]);
        let finding = &diagnose(&run, &bench)[0];
        assert_eq!(finding.cause, "Under load, rx_icrc_encapsulated rose by 5.");
        assert_eq!(finding.node.as_ref(), Some(&bench.counters[0].node));
        assert_eq!(finding.side.as_ref(), Some(&bench.counters[0].side));
    }

    #[test]
    fn timeouts_are_no_loss_where_a_path_is_not_expected_to_pass() {
        let run = testing::routed();
        assert_eq!(found(&run, &bench(&run, &["local_ack_timeout_err"])), "");
    }

    #[test]
    fn a_port_whose_counters_were_not_read_is_not_taken_for_clean() {
        let run = testing::run(3, "transit: tc");
        let mut bench = bench(&run, &[]);
        bench.counters.pop();
        assert_eq!(found(&run, &bench), "Warning LossNotChecked");

        let mut bench = self::bench(&run, &["rx_crc_errors"]);
        bench.counters[0].after.insert("rx_crc_errors".into(), 0);
        assert_eq!(found(&run, &bench), "Warning LossNotChecked");
        bench.counters[0].after.clear();
        assert_eq!(found(&run, &bench), "Warning LossNotChecked");
    }
}
