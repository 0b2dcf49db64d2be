//! A fabric that the first release applied, and that nothing has applied since.

use crate::facts::Held;
use crate::record::finding::{Code, Finding};
use crate::record::run::{Evidence, NodeRecord};

/// Such a fabric differs from the file in ways that are no faults, so this finding stands in for all others about it.
pub fn diagnose(evidence: &Evidence) -> Option<Finding> {
    let mut held = evidence.environment.iter().filter_map(NodeRecord::held);
    if !held.any(Held::needs_upgrade) {
        return None;
    }
    Some(Finding::error(
        Code::AddressOnLoopback,
        "An earlier hopring applied this fabric, and put the node addresses on lo. Jobs cannot use them there, and \
         nothing else is judged until they have moved.",
        "Run hopring apply, which moves them without dropping a connection.",
    ))
}
