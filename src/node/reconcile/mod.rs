//! Brings a node to its wanted state and keeps it there: the engine, the journal, and the service.

pub mod engine;
pub mod files;
pub mod persist;
pub mod repairs;
pub mod service;
pub mod store;
pub mod survey;
mod take_over;
pub mod transaction;
mod undo;
