//! A setting that is appended to a file which has it already, as by `echo 'firewall: open' >>FILE`.

use std::collections::HashSet;

use super::tree::{Kind, Value};

/// Drops each top-level key that only repeats an earlier one's single value. Further down, a repeat is more likely
/// a slip for another key, such as `west` for `east`, so it stays to be refused.
pub fn drop_harmless(root: &mut Value) {
    let Kind::Map(entries) = &mut root.kind else {
        return;
    };
    let mut seen = HashSet::new();
    entries.retain(|(key, value)| match (&key.kind, &value.kind) {
        (Kind::Text(key), Kind::Text(value)) => {
            seen.insert((key.clone(), value.to_ascii_lowercase()))
        }
        _ => true,
    });
}
