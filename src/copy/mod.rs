//! Moves files, folders and images between the controller and the nodes.
//!
//! [`spread`] copies from an [`origin`] to many [`targets`]. It chooses [`trees`] over the fabric, and runs a [`round`] down them
//! until no node lacks anything. [`image`] does that with what Docker saves, and [`fetch`] copies the other way.
//! Each end is a [`machine`], whose own part is in `node/copy`.

pub mod fetch;
pub mod image;
mod known;
mod machine;
pub mod origin;
pub mod outcome;
mod round;
pub mod spread;
mod steps;
mod targets;
mod trees;
