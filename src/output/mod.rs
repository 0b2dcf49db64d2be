//! Renders run records for people and for CI. Nothing here does I/O.
//!
//! [`sections`] decides what a report says, as a [`page`]; each format decides only how that looks.

pub mod chart;
pub mod csv;
pub mod diagram;
pub mod html;
pub mod markdown;
pub mod page;
pub mod plan;
pub mod style;
pub mod table;
pub mod terminal;
