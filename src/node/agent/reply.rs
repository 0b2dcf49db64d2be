//! Sends the agent's replies, from whichever thread has one.

use std::io::{self, Write};

use serde::Serialize;

use crate::node::protocol::{AgentError, Reply};

pub type Answer = Result<serde_json::Value, AgentError>;

pub fn answer(value: impl Serialize) -> Answer {
    Ok(serde_json::to_value(value).map_err(io::Error::from)?)
}

/// A controller that has gone cannot be told; the end of stdin deals with that.
pub fn reply(id: u64, result: Answer) {
    let line = serde_json::to_string(&Reply { id, result }).expect("a reply is JSON") + "\n";
    let _ = io::stdout().lock().write_all(line.as_bytes());
}
