//! The commits whose files and fabrics every later build must take over.

#[derive(Clone, Copy, PartialEq)]
pub enum Release {
    /// `fb39d61`. A fabric that it applied has to be applied again.
    First,
    /// `33032fc`. A fabric that it applied goes on as it is.
    Second,
}

impl Release {
    /// The path of its binary.
    pub fn binary(self) -> String {
        match self {
            Self::First => crate::support::released(),
            Self::Second => std::env::var("HOPRING_RELEASED_SECOND").expect(
                "HOPRING_RELEASED_SECOND names a binary, as `scripts/released 33032fc` prints it",
            ),
        }
    }
}
