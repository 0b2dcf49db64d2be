//! Firmware settings, through `mstconfig` or `mlxconfig`: the only way to them.

use std::collections::HashMap;
use std::io;

use super::firmware_tool::{self, Table, Tool};
use crate::facts::{Firmware, FirmwareRow};
use crate::plan::card::{CHAINING, CardSetting};

const ARRAYS: [&str; 2] = [
    "HOST_CHAINING_DESCRIPTORS[0..7]",
    "HOST_CHAINING_TOTAL_BUFFER_SIZE[0..7]",
];
/// Of a card's hundreds of settings, those that hopring keeps.
const OF_INTEREST: [&str; 4] = [
    "HOST_CHAINING_",
    "LINK_TYPE_P",
    "SRIOV_EN",
    "LAG_RESOURCE_ALLOCATION",
];

/// Each card's last query, by PCI address.
pub type Queries = HashMap<String, Query>;

pub struct Query {
    firmware: Firmware,
    /// The tool that answered.
    tool: Option<Tool>,
}

/// One query takes about a second on a card, so its answer is kept until something is set.
fn query<'a>(queries: &'a mut Queries, pci: &str) -> &'a Query {
    queries.entry(pci.into()).or_insert_with(|| ask(pci))
}

fn ask(pci: &str) -> Query {
    let mut query = Query {
        firmware: Firmware::default(),
        tool: None,
    };
    match firmware_tool::reach(pci) {
        Ok((tool, table)) => {
            query.firmware = of_table(table);
            query.tool = Some(tool);
        }
        Err(cause) => query.firmware.unreadable = Some(cause),
    }
    query.firmware.pci = pci.into();
    query
}

/// A table that broke off does not show that the card lacks chaining.
fn of_table(Table { text, complaint }: Table) -> Firmware {
    let mut firmware = parse(&text);
    if !firmware.rows.contains_key(CHAINING) {
        firmware.unreadable = complaint;
    }
    firmware
}

/// The query's rows, and the elements of the two arrays.
pub fn facts(pci: &str) -> Firmware {
    let Query { mut firmware, tool } = ask(pci);
    if let Some(tool) = tool
        && firmware.rows.contains_key(CHAINING)
        && let Ok(arrays) = tool.query(&ARRAYS)
    {
        firmware.rows.extend(parse(&arrays.text).rows);
    }
    firmware
}

/// A card that does not show its Current value counts as active: then only the probes can tell.
pub fn read(queries: &mut Queries, pci: &str, name: &str) -> Option<(CardSetting, bool)> {
    let row = query(queries, pci).firmware.rows.get(name)?;
    let value = row.next_boot?;
    let pending = row.current.is_some_and(|current| current != value);
    let name = name.into();
    Some((CardSetting::Firmware { name, value }, pending))
}

fn is_of_interest(name: &str) -> bool {
    OF_INTEREST.iter().any(|prefix| name.starts_with(prefix))
}

pub fn write(queries: &mut Queries, pci: &str, name: &str, value: u32) -> io::Result<()> {
    if !is_of_interest(name) {
        return Err(io::Error::other(
            "hopring does not change this firmware setting",
        ));
    }
    let Query { firmware, tool } = queries.remove(pci).unwrap_or_else(|| ask(pci));
    match tool {
        Some(tool) => tool.set(name, value),
        None => Err(io::Error::other(firmware.unreadable.unwrap_or_default())),
    }
}

/// Reads a query. Column widths vary by version, so rows are split on white space.
fn parse(text: &str) -> Firmware {
    let mut firmware = Firmware::default();
    let mut heading = None;
    for line in text.lines() {
        if let Some(model) = line.strip_prefix("Device type:") {
            firmware.model = Some(model.trim().to_owned());
        } else if line.starts_with("Configurations:") {
            heading = Some(line);
        } else if let Some(heading) = heading
            && let Some((name, row)) = parse_row(heading, line)
        {
            firmware.rows.insert(name.to_owned(), row);
        }
    }
    firmware
}

/// A row's name and values, if it is one that hopring keeps. The table's heading says which columns there are.
fn parse_row<'a>(heading: &str, line: &'a str) -> Option<(&'a str, FirmwareRow)> {
    let mut words = line
        .split_whitespace()
        .skip_while(|word| ["*", "RO", "*RO"].contains(word));
    let name = words.next().filter(|name| is_of_interest(name))?;
    let mut row = FirmwareRow::default();
    if heading.contains("Default") {
        row.default = words.next().and_then(number);
    }
    if heading.contains("Current") {
        row.current = words.next().and_then(number);
    }
    row.next_boot = words.next().and_then(number);
    Some((name, row))
}

/// The number in `BASIC(1)`, `254` or `0x10`; none in `N/A` or `Array[0..7]`.
fn number(word: &str) -> Option<u32> {
    let mut digits = word;
    if let Some(opened) = word.strip_suffix(')')
        && let Some((_, inside)) = opened.rsplit_once('(')
    {
        digits = inside;
    }
    match digits.strip_prefix("0x") {
        Some(hex) => u32::from_str_radix(hex, 16).ok(),
        None => digits.parse().ok(),
    }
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
        assert_eq!(
            row(QUERY, "HOST_CHAINING_TOTAL_BUFFER_SIZE[3]"),
            [Some(19), None, Some(19)]
        );
    }

    #[test]
    fn a_lone_column_is_next_boot_and_never_current() {
        let plain = "Configurations:      Next Boot\n        HOST_CHAINING_MODE   BASIC(1)\n";
        assert_eq!(row(plain, CHAINING), [None, None, Some(1)]);
        let set = "Configurations:      Next Boot  New\n        LINK_TYPE_P1   IB(1)  ETH(2)\n";
        assert_eq!(row(set, "LINK_TYPE_P1"), [None, None, Some(1)]);
        assert!(parse("-E- Failed to open the device\n").rows.is_empty());
    }

    #[test]
    fn a_table_that_broke_off_before_chaining_is_unreadable_and_one_that_has_it_is_not() {
        let read = |text: &str| {
            of_table(Table {
                text: text.into(),
                complaint: Some("it broke".into()),
            })
            .unreadable
        };
        assert_eq!(read(QUERY), None);
        assert_eq!(
            read(QUERY.split_once('*').unwrap().0).as_deref(),
            Some("it broke")
        );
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
