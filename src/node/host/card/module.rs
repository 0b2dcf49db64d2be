//! Decodes the EEPROM of an SFP (SFF-8472), a QSFP (SFF-8636) or a CMIS module. The codes are SFF-8024's.
//!
//! The bus is slow, so only about a hundred bytes are read, all of page 0.

use std::ops::Range;

use crate::facts::phy::Module;

const SFP: u8 = 0x03;
const QSFP: [u8; 3] = [0x0c, 0x0d, 0x11];
/// QSFP-DD, OSFP, and a QSFP that speaks CMIS.
const CMIS: [u8; 3] = [0x18, 0x19, 0x1e];
/// The connectors "copper pigtail" and "no separable connector".
const ATTACHED: [u8; 2] = [0x21, 0x23];
const PAM4: u8 = 0x08;
const TEXT_BYTES: usize = 16;
/// Eight of four bytes each, of which the first names the interface to the host.
const CMIS_APPLICATIONS: Range<usize> = 86..118;
const END_OF_APPLICATIONS: u8 = 0xff;

/// Where a standard keeps each field.
struct Layout {
    /// None crosses byte 128, which the kernel refuses.
    reads: &'static [Range<usize>],
    vendor: usize,
    part: usize,
    serial: usize,
    connector: usize,
    rating_mbps: fn(&[u8; 256]) -> Option<u32>,
}

const SFF_8472: Layout = Layout {
    reads: &[2..56, 66..84],
    vendor: 20,
    part: 40,
    serial: 68,
    connector: 2,
    rating_mbps: |page| lane_mbps(page[11], page[12], page[66], page[36]),
};
const SFF_8636: Layout = Layout {
    reads: &[130..184, 192..223],
    vendor: 148,
    part: 168,
    serial: 196,
    connector: 130,
    rating_mbps: |page| Some(4 * lane_mbps(page[139], page[140], page[222], page[192])?),
};
const CMIS_LAYOUT: Layout = Layout {
    reads: &[CMIS_APPLICATIONS, 129..182, 203..204],
    vendor: 129,
    part: 148,
    serial: 166,
    connector: 203,
    rating_mbps: fastest_application,
};

/// `None` if there is no module, it is of another kind, or `read` fails.
pub fn decode(mut read: impl FnMut(Range<usize>) -> Option<Vec<u8>>) -> Option<Module> {
    let layout = match *read(0..1)?.first()? {
        SFP => SFF_8472,
        kind if QSFP.contains(&kind) => SFF_8636,
        kind if CMIS.contains(&kind) => CMIS_LAYOUT,
        _ => return None,
    };
    let mut page = [0; 256];
    for range in layout.reads {
        page[range.clone()]
            .copy_from_slice(&read(range.clone()).filter(|bytes| bytes.len() == range.len())?);
    }
    Some(Module {
        vendor: text(&page, layout.vendor),
        part: text(&page, layout.part),
        serial: text(&page, layout.serial),
        rating_mbps: (layout.rating_mbps)(&page),
        attached: ATTACHED.contains(&page[layout.connector]),
    })
}

/// `None` if the field is blank, or is not the ASCII that it should be.
fn text(page: &[u8], start: usize) -> Option<String> {
    let text = str::from_utf8(&page[start..start + TEXT_BYTES])
        .ok()?
        .trim_matches([' ', '\0']);
    if text.is_empty() || !text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return None;
    }
    Some(text.into())
}

/// A lane's speed, by the signalling rate or the extended compliance code, whichever says more. Makers
/// often fill in only one.
fn lane_mbps(
    encoding: u8,
    hundreds_of_mbd: u8,
    quarters_of_gbd: u8,
    compliance: u8,
) -> Option<u32> {
    let by_code = match compliance {
        0x01..=0x04 | 0x06..=0x08 | 0x0b..=0x0d | 0x17..=0x1a => Some(25_000),
        0x30..=0x33 | 0x40..=0x46 => Some(50_000),
        0x00 | 0x10..=0x13 | 0x16 | 0x1c => None,
        // It may stand for more than the signalling rate shows.
        _ => return None,
    };
    let mbd = if hundreds_of_mbd == 0xff {
        250 * u32::from(quarters_of_gbd)
    } else {
        100 * u32::from(hundreds_of_mbd)
    };
    let by_rate = match mbd {
        50_000.. => Some(50_000),
        25_000.. if encoding == PAM4 => Some(50_000),
        25_000.. => Some(25_000),
        // FDR InfiniBand's, over which a ConnectX-3 runs 56 Gb/s Ethernet.
        14_000.. => Some(14_000),
        10_000.. => Some(10_000),
        1_000..=1_300 => Some(1_000),
        _ => None,
    };
    by_code.max(by_rate)
}

/// The Mb/s of the fastest application. `None` if any is unknown, since that one may be the fastest.
fn fastest_application(page: &[u8; 256]) -> Option<u32> {
    let mut fastest = None;
    for interface in page[CMIS_APPLICATIONS].iter().step_by(4) {
        if [0, END_OF_APPLICATIONS].contains(interface) {
            break;
        }
        fastest = fastest.max(Some(1000 * interface_gbps(*interface)?));
    }
    fastest
}

fn interface_gbps(interface: u8) -> Option<u32> {
    match interface {
        0x01 => Some(1),
        0x02..=0x04 | 0x13 | 0x2c => Some(10),
        0x2d => Some(20),
        0x05 | 0x14..=0x16 => Some(25),
        0x06 | 0x07 | 0x17 | 0x2e => Some(40),
        0x08..=0x0a | 0x18 | 0x43..=0x45 => Some(50),
        0x2f => Some(56),
        0x0b..=0x0d | 0x19..=0x1b | 0x30 | 0x41 | 0x42 | 0x46 | 0x4b | 0x4c => Some(100),
        0x0e | 0x0f | 0x1c | 0x31 | 0x47 | 0x4d | 0x4e => Some(200),
        0x10 | 0x11 | 0x1d | 0x32 | 0x48 | 0x4f | 0x50 => Some(400),
        0x49 | 0x51 | 0x52 => Some(800),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Decodes a page with these bytes in it, and holds each read to what the kernel allows.
    fn decoded(fields: &[(usize, &[u8])]) -> Option<Module> {
        let mut page = [0; 256];
        fields
            .iter()
            .for_each(|(at, bytes)| page[*at..][..bytes.len()].copy_from_slice(bytes));
        let mut bytes_read = 0;
        let module = decode(|range| {
            assert!(range.start >= 128 || range.end <= 128);
            bytes_read += range.len();
            Some(page[range].to_vec())
        });
        assert!(bytes_read < 100);
        module
    }

    fn module(rating_gbps: u32, attached: bool) -> Option<Module> {
        let [vendor, part, serial] =
            ["Acme Cable", "P-1", "0123456789ABCDEF"].map(|text| Some(text.into()));
        Some(Module {
            vendor,
            part,
            serial,
            rating_mbps: Some(1000 * rating_gbps),
            attached,
        })
    }

    fn named(
        kind: u8,
        [vendor, part, serial]: [usize; 3],
        rest: &[(usize, &[u8])],
    ) -> Option<Module> {
        let names: [(usize, &[u8]); 4] = [
            (0, &[kind]),
            (vendor, b"Acme Cable      "),
            (part, b"P-1"),
            (serial, b"0123456789ABCDEF"),
        ];
        decoded(&[&names, rest].concat())
    }

    #[test]
    fn each_standard_gives_its_names_its_rating_and_whether_the_cable_is_attached() {
        assert_eq!(
            named(0x03, [20, 40, 68], &[(2, &[0x07]), (12, &[103])]),
            module(10, false)
        );
        assert_eq!(
            named(
                0x03,
                [20, 40, 68],
                &[(2, &[0x21]), (12, &[0xff]), (66, &[103])]
            ),
            module(25, true)
        );
        assert_eq!(
            named(0x0d, [148, 168, 196], &[(130, &[0x23]), (140, &[103])]),
            module(40, true)
        );
        assert_eq!(
            named(
                0x11,
                [148, 168, 196],
                &[(130, &[0x0c]), (140, &[0xff]), (222, &[103])]
            ),
            module(100, false)
        );
        let applications: &[u8] = &[
            0x1a, 1, 0x44, 1, 0x48, 1, 0x44, 1, 0x31, 1, 0x44, 1, 0xff, 0, 0, 0, 0x49,
        ];
        assert_eq!(
            named(0x1e, [129, 148, 166], &[(86, applications), (203, &[0x23])]),
            module(400, true)
        );
    }

    #[test]
    fn a_200g_cable_signals_no_faster_than_a_100g_one_and_is_told_by_its_code_or_its_encoding() {
        let rating = |field| {
            decoded(&[(0, &[0x11]), (140, &[0xff]), (222, &[106]), field])
                .unwrap()
                .rating_mbps
        };
        let fields: [(usize, &[u8]); 4] = [
            (192, &[0x40]),
            (139, &[PAM4]),
            (192, &[0x0b]),
            (192, &[0x7e]),
        ];
        assert_eq!(
            fields.map(rating),
            [Some(200_000), Some(200_000), Some(100_000), None]
        );
    }

    #[test]
    fn what_is_blank_unknown_or_unread_is_not_guessed() {
        assert_eq!(
            decoded(&[(0, &[0x11]), (148, b"\x1b[2J"), (196, &[0xff; 16])]),
            Some(Module::default())
        );
        assert_eq!(
            decoded(&[(0, &[0x18]), (86, &[0x1a, 0, 0, 0, 0xc1])]),
            Some(Module::default())
        );
        assert_eq!(decoded(&[(0, &[0x06])]), None);
        assert_eq!(decode(|_| Some(vec![0x11])), None);
    }
}
