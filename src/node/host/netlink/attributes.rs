//! Builds and reads netlink attributes.

use std::net::{IpAddr, Ipv4Addr};

use netlink_packet_core::{DefaultNla, Emitable, NLA_F_NESTED, NlasIterator};

/// A message body: a fixed header, then attributes.
#[derive(Clone, Default)]
pub struct Builder(Vec<u8>);

impl Builder {
    pub fn after(header: &[u8]) -> Self {
        Self(header.to_vec())
    }

    pub fn bytes(mut self, kind: u16, value: &[u8]) -> Self {
        let attribute = DefaultNla::new(kind, value.to_vec());
        let start = self.0.len();
        self.0.resize(start + attribute.buffer_len(), 0);
        attribute.emit(&mut self.0[start..]);
        self
    }

    pub fn u32(self, kind: u16, value: u32) -> Self {
        self.bytes(kind, &value.to_ne_bytes())
    }

    pub fn text(self, kind: u16, value: &str) -> Self {
        self.bytes(kind, &[value.as_bytes(), &[0]].concat())
    }

    pub fn nested(self, kind: u16, inner: Self) -> Self {
        self.bytes(kind | NLA_F_NESTED, &inner.0)
    }

    pub fn append(mut self, attributes: &Self) -> Self {
        self.0.extend(&attributes.0);
        self
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// A run of attributes. Reading stops at the first one that is malformed.
#[derive(Clone, Copy, Default)]
pub struct Attributes<'a>(&'a [u8]);

impl<'a> Attributes<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// The attributes of a message whose fixed header has this length.
    pub fn after(header: usize, message: &'a [u8]) -> Self {
        Self(message.get(header..).unwrap_or_default())
    }

    pub fn iter(self) -> impl Iterator<Item = (u16, &'a [u8])> {
        NlasIterator::new(self.0)
            .map_while(Result::ok)
            .map(|attribute| {
                let kind = attribute.kind();
                let length = usize::from(attribute.length());
                (kind, &attribute.into_inner()[4..length])
            })
    }

    /// Whether reading gets to the end of the run.
    pub fn is_well_formed(self) -> bool {
        NlasIterator::new(self.0).all(|attribute| attribute.is_ok())
    }

    pub fn bytes(self, kind: u16) -> Option<&'a [u8]> {
        self.iter()
            .find(|(found, _)| *found == kind)
            .map(|(_, value)| value)
    }

    /// The attributes inside `kind`; none if it is absent.
    pub fn nested(self, kind: u16) -> Self {
        Self(self.bytes(kind).unwrap_or_default())
    }

    /// The members of a list, whatever their kinds.
    pub fn members(self) -> impl Iterator<Item = Self> {
        self.iter().map(|(_, value)| Self(value))
    }

    /// An unsigned number of any width.
    pub fn number(self, kind: u16) -> Option<u64> {
        match *self.bytes(kind)? {
            [a] => Some(a.into()),
            [a, b] => Some(u16::from_ne_bytes([a, b]).into()),
            [a, b, c, d] => Some(u32::from_ne_bytes([a, b, c, d]).into()),
            ref wide => wide.try_into().ok().map(u64::from_ne_bytes),
        }
    }

    pub fn u32(self, kind: u16) -> Option<u32> {
        word(self.bytes(kind)?, 0)
    }

    pub fn ip(self, kind: u16) -> Option<IpAddr> {
        ip(self.bytes(kind)?)
    }

    pub fn ipv4(self, kind: u16) -> Option<Ipv4Addr> {
        match self.ip(kind)? {
            IpAddr::V4(address) => Some(address),
            IpAddr::V6(_) => None,
        }
    }

    pub fn text(self, kind: u16) -> Option<String> {
        self.bytes(kind).map(text)
    }
}

/// A string that ends in NUL. Bytes that are not UTF-8 are replaced.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes)
        .trim_end_matches('\0')
        .to_owned()
}

/// An address of either family, told by its length.
pub fn ip(bytes: &[u8]) -> Option<IpAddr> {
    if let Ok(octets) = <[u8; 4]>::try_from(bytes) {
        return Some(octets.into());
    }
    <[u8; 16]>::try_from(bytes).ok().map(IpAddr::from)
}

/// The bytes of a fixed header that is made of 32-bit words.
pub fn words(values: &[u32]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_ne_bytes())
        .collect()
}

/// The 32-bit word at this position in a fixed header.
pub fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(4 * at..)?.first_chunk()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_built_reads_back_across_padding_and_nesting() {
        let message = Builder::after(&[9; 4])
            .text(1, "odd!!")
            .nested(2, Builder::default().bytes(3, &[7]).u32(4, 70_000));
        let read = Attributes::after(4, message.as_bytes());
        assert_eq!(read.text(1).as_deref(), Some("odd!!"));
        assert_eq!(
            [3, 4, 5].map(|kind| read.nested(2).number(kind)),
            [Some(7), Some(70_000), None]
        );
    }

    #[test]
    fn damaged_attributes_yield_no_more_than_the_bytes_given() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..20_000 {
            let bytes: Vec<u8> = (0..random.usize(..40))
                .map(|at| random.u8(..if at % 2 == 0 { 24 } else { 2 }))
                .collect();
            let read: usize = Attributes::new(&bytes)
                .iter()
                .map(|(_, value)| value.len() + 4)
                .sum();
            assert!(read <= bytes.len());
        }
    }
}
