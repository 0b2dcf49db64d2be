//! An Ethernet address.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Mac(pub [u8; 6]);

#[derive(Debug, thiserror::Error)]
#[error("not a MAC address such as b8:ce:f6:00:00:02")]
pub struct NotAMac;

impl Mac {
    pub const NONE: Self = Self([0; 6]);

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }
}

impl FromStr for Mac {
    type Err = NotAMac;

    /// Takes the spellings of Linux, Windows and switches, and the bare digits of a card's label.
    fn from_str(text: &str) -> Result<Self, NotAMac> {
        let groups: Vec<&str> = text.split([':', '-', '.']).collect();
        let digits: String = match groups.len() {
            6 if groups.iter().all(|g| !g.is_empty()) => {
                groups.iter().map(|g| format!("{g:0>2}")).collect()
            }
            n @ 1..=3 if groups.iter().all(|g| g.len() == 12 / n) => groups.concat(),
            _ => return Err(NotAMac),
        };
        if digits.len() != 12 || !digits.bytes().all(|b| b.is_ascii_hexdigit()) {
            return Err(NotAMac);
        }
        let value = u64::from_str_radix(&digits, 16).map_err(|_| NotAMac)?;
        Self::from_bytes(&value.to_be_bytes()[2..]).ok_or(NotAMac)
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

impl From<Mac> for String {
    fn from(mac: Mac) -> Self {
        mac.to_string()
    }
}

impl TryFrom<String> for Mac {
    type Error = NotAMac;

    fn try_from(text: String) -> Result<Self, NotAMac> {
        text.parse()
    }
}
