//! The formats: a terminal, HTML, Markdown and CSV. Nothing here does I/O.
//!
//! A command decides what to say, as a [`page`]; each format decides only how that looks.

pub mod chart;
pub mod csv;
pub mod diagram;
pub mod html;
pub mod markdown;
pub mod page;
pub mod style;
pub mod table;
pub mod terminal;
