//! One machine's part in a copy: it may be the source, a target, and a relay for the others.
//!
//! [`scan`] makes the [`manifest`] of the [`source`]. Each [`target`] holds that against what its [`survey`] finds, and
//! says which [`block`]s it lacks. Those then flow down [`lane`]s.

pub mod block;
pub mod lane;
pub mod manifest;
pub mod scan;
pub mod source;
mod staging;
mod survey;
pub mod target;
