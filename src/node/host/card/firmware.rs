//! Firmware settings, through `mstconfig` or `mlxconfig`: the only way to them.

use std::collections::HashMap;
use std::io;

use crate::node::host::{program, sysfs};
use crate::plan::card::{CHAINING, CardSetting};
use crate::plan::facts::{Firmware, FirmwareRow};

const TOOLS: [&str; 2] = ["mstconfig", "mlxconfig"];
const ARRAYS: [&str; 2] = ["HOST_CHAINING_DESCRIPTORS[0..7]", "HOST_CHAINING_TOTAL_BUFFER_SIZE[0..7]"];
/// Of a card's hundreds of settings, those that hopring keeps.
const OF_INTEREST: [&str; 4] = ["HOST_CHAINING_", "LINK_TYPE_P", "SRIOV_EN", "LAG_RESOURCE_ALLOCATION"];

/// Each card's last query, by PCI address.
pub type Queries = HashMap<String, Firmware>;

fn run(pci: &str, arguments: &[&str]) -> io::Result<String> {
    if !sysfs::names("/sys/bus/pci/devices").iter().any(|name| name == pci) {
        return Err(io::Error::other(format!("there is no PCI function {pci}")));
    }
    let tool = TOOLS.into_iter().find_map(program::find);
    let tool =
        tool.ok_or_else(|| io::Error::other("neither mstconfig nor mlxconfig is installed (Debian: mstflint)"))?;
    program::run(&tool, &[&["-d", pci], arguments].concat())
}

/// One query takes about a second on a card, so its answer is kept until something is set.
fn query<'a>(queries: &'a mut Queries, pci: &str) -> &'a Firmware {
    queries.entry(pci.into()).or_insert_with(|| match run(pci, &["-e", "query"]) {
        Ok(text) => Firmware { pci: pci.into(), ..parse(&text) },
        Err(error) => Firmware { pci: pci.into(), unreadable: Some(error.to_string()), ..Firmware::default() },
    })
}

/// The query's rows, and the elements of the two arrays.
pub fn facts(pci: &str) -> Firmware {
    let mut firmware = query(&mut Queries::new(), pci).clone();
    if firmware.rows.contains_key(CHAINING) {
        let arrays = run(pci, &[&["-e", "query"][..], &ARRAYS].concat());
        firmware.rows.extend(arrays.iter().flat_map(|text| parse(text).rows));
    }
    firmware
}

/// A card that does not show its Current value counts as active: then only the probes can tell.
pub fn read(queries: &mut Queries, pci: &str, name: &str) -> Option<(CardSetting, bool)> {
    let row = query(queries, pci).rows.get(name)?;
    let value = row.next_boot?;
    Some((CardSetting::Firmware { name: name.into(), value }, row.current.is_some_and(|current| current != value)))
}

pub fn write(queries: &mut Queries, pci: &str, name: &str, value: u32) -> io::Result<()> {
    if !OF_INTEREST.iter().any(|prefix| name.starts_with(prefix)) {
        return Err(io::Error::other("hopring does not change this firmware setting"));
    }
    queries.remove(pci);
    // Never -yy, which would also agree to a reboot.
    run(pci, &["-y", "set", &format!("{name}={value}")]).map(drop)
}

/// Reads a query. Column widths vary by version, so rows are split on white space.
fn parse(text: &str) -> Firmware {
    let mut firmware = Firmware::default();
    let mut columns = None;
    for line in text.lines() {
        if let Some(model) = line.strip_prefix("Device type:") {
            firmware.model = Some(model.trim().to_owned());
        } else if line.starts_with("Configurations:") {
            columns = Some((line.contains("Default"), line.contains("Current")));
        } else if let Some((has_default, has_current)) = columns {
            let mut words = line.split_whitespace().skip_while(|word| ["*", "RO", "*RO"].contains(word));
            let Some(name) = words.next().filter(|name| OF_INTEREST.iter().any(|p| name.starts_with(p))) else {
                continue;
            };
            let mut column = |present: bool| present.then(|| words.next()).flatten().and_then(number);
            let row =
                FirmwareRow { default: column(has_default), current: column(has_current), next_boot: column(true) };
            firmware.rows.insert(name.to_owned(), row);
        }
    }
    firmware
}

/// `BASIC(1)`, `254` or `0x10`; not `N/A` or `Array[0..7]`.
fn number(word: &str) -> Option<u32> {
    let digits = word.strip_suffix(')').and_then(|word| word.rsplit_once('(')).map_or(word, |(_, digits)| digits);
    digits.strip_prefix("0x").map_or_else(|| digits.parse().ok(), |hex| u32::from_str_radix(hex, 16).ok())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const QUERY: &str = "\nDevice #1:\n----------\n\nDevice type:    ConnectX5  \nDevice:  0000:3b:00.0\n\n\
        Configurations:                  Default      Current      Next Boot\n\
        \x20        NUM_OF_VFS              8            8            8\n\
        *        HOST_CHAINING_MODE      DISABLED(0)  DISABLED(0)  BASIC(1)\n\
        \x20        HOST_CHAINING_DESCRIPTORS Array[0..7] Array[0..7] Array[0..7]\n\
        \x20        HOST_CHAINING_TOTAL_BUFFER_SIZE[3] 0x13 N/A 19\n\
        * RO     LINK_TYPE_P1            IB(1)        ETH(2)       ETH(2)\n\
        The '*' shows parameters with next value different from default/current value.\n";

    fn row(text: &str, name: &str) -> [Option<u32>; 3] {
        let row = parse(text).rows[name];
        [row.default, row.current, row.next_boot]
    }

    #[test]
    fn a_row_gives_default_current_and_next_boot_whatever_its_marks() {
        assert_eq!(parse(QUERY).model.as_deref(), Some("ConnectX5"));
        assert_eq!(row(QUERY, CHAINING), [Some(0), Some(0), Some(1)]);
        assert_eq!(row(QUERY, "LINK_TYPE_P1"), [Some(1), Some(2), Some(2)]);
        assert_eq!(row(QUERY, "HOST_CHAINING_DESCRIPTORS"), [None; 3]);
        assert_eq!(row(QUERY, "HOST_CHAINING_TOTAL_BUFFER_SIZE[3]"), [Some(19), None, Some(19)]);
    }

    #[test]
    fn a_lone_column_is_next_boot_and_never_current() {
        let plain = "Configurations:      Next Boot\n        HOST_CHAINING_MODE   BASIC(1)\n";
        assert_eq!(row(plain, CHAINING), [None, None, Some(1)]);
        let set = "Configurations:      Next Boot  New\n        LINK_TYPE_P1   IB(1)  ETH(2)\n";
        assert_eq!(row(set, "LINK_TYPE_P1"), [None, None, Some(1)]);
        assert!(parse("-E- Failed to open the device\n").rows.is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn damage_before_a_row_leaves_the_row_as_it_is(junk in "[ *()\\[\\]A-Z_0-9x\u{e9}\n]{0,80}") {
            let damaged = QUERY.replace("NUM_OF_VFS", &junk);
            prop_assert_eq!(row(&damaged, "LINK_TYPE_P1"), [Some(1), Some(2), Some(2)]);
        }
    }
}
