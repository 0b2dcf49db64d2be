//! The fabric under load: all cables at once, and many nodes sending to one.

pub mod loss;
pub mod record;
#[cfg(test)]
mod tests;
