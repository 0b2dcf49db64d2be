//! What a stream over each cable should reach, and which streams fall short. It does no I/O.

pub mod expected;
pub mod judge;
pub mod loss;
pub mod paths;
pub mod relays;
#[cfg(test)]
mod tests;
