//! The versioned files: run records, their history, and the envelope round every JSON document.

pub mod document;
pub mod job;
pub mod record;
pub mod state;
pub mod v1;
