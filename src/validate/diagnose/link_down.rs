//! Why a cable has no carrier, as its ports tell it.

use crate::fabric::PortRef;
use crate::facts::phy::DownReason;
use crate::record::finding::{Code, Finding};
use crate::record::run::Evidence;

const RESEAT: &str = "Reseat the cable at both ends, then try another.";

/// `far` names the other end.
pub fn finding(evidence: &Evidence, ends: &[PortRef], far: &str) -> Finding {
    let mut reasons: Vec<(DownReason, PortRef)> = ends
        .iter()
        .filter_map(|end| Some((reason_at(evidence, *end)?, *end)))
        .collect();
    reasons.sort_by_key(|(reason, _)| *reason);
    let mut cause = format!("The cable to {far} has no carrier.");
    for (reason, end) in &reasons {
        let (reported, _) = explain(*reason);
        cause += &format!(" {} reports {reported}.", evidence.topology.label(*end));
    }
    let fix = match reasons.first() {
        Some((reason, _)) => explain(*reason).1,
        None => RESEAT,
    };
    Finding::error(Code::CableDown, cause, fix)
}

fn reason_at(evidence: &Evidence, port: PortRef) -> Option<DownReason> {
    evidence.port(port)?.facts.phy.as_ref()?.down_reason
}

/// What the port reports, and what to do.
fn explain(reason: DownReason) -> (&'static str, &'static str) {
    let match_ends = "Set the same `fec` at both ends, and compare their speeds in `ethtool`.";
    let replace = "Try a cable that the card's maker lists for it.";
    match reason {
        DownReason::NoCable => (
            "that no cable is plugged in",
            "Push the plug in until it latches.",
        ),
        DownReason::CableRefused => (
            "a cable that is faulty or that it does not support",
            replace,
        ),
        DownReason::EepromUnreadable => ("that it cannot read the cable's EEPROM", RESEAT),
        DownReason::PowerBudget => ("that the module needs more power than it may draw", replace),
        DownReason::Overheated => (
            "that the module is too hot",
            "Improve the airflow over the card.",
        ),
        DownReason::ModuleNotReady => ("that the module is not ready", RESEAT),
        DownReason::FecMismatch => ("that the ends differ in FEC", match_ends),
        DownReason::BadSignal => (
            "a bad signal",
            "Try a shorter cable or a better one, and `fec: rs`.",
        ),
        DownReason::CalibrationFailed => ("that calibration failed", RESEAT),
        DownReason::TrainingFailed => ("that link training failed", RESEAT),
        DownReason::NoLock => ("a signal that it cannot lock on to", match_ends),
        DownReason::NegotiationFailed => ("that autonegotiation failed", match_ends),
        DownReason::NoPartner => (
            "that nothing answers",
            "Check that the far end is powered, plugged in and up.",
        ),
        DownReason::Other => ("a reason that `ethtool` may name", RESEAT),
    }
}
