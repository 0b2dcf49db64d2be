//! Reaches the agent on each node through the system's ssh, and carries calls to it.

pub mod agents;
pub mod askpass;
pub mod carrier;
pub mod client;
pub mod dialogue;
pub mod liveness;
pub mod login;
pub mod remote;
pub mod session;
pub mod sudo;
pub mod terminal;
