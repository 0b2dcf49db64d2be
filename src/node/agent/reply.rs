//! Sends the agent's replies, from whichever thread has one.

use std::io::{self, Write};

use crate::node::protocol::{AgentError, Call, Reply};

pub type Outcome<T> = Result<T, AgentError>;
/// A reply of any type, ready to be sent.
pub type Answer = Outcome<serde_json::Value>;

/// Has `handler` carry out the call. It must give the type of reply that the controller expects.
pub fn respond<C: Call>(call: C, handler: impl FnOnce(C) -> Outcome<C::Reply>) -> Answer {
    let value = handler(call)?;
    Ok(serde_json::to_value(value).map_err(io::Error::from)?)
}

/// A controller that has gone cannot be told; the end of stdin deals with that.
pub fn reply(id: u64, result: Answer) {
    let line = serde_json::to_string(&Reply { id, result }).expect("a reply is JSON") + "\n";
    let _ = io::stdout().lock().write_all(line.as_bytes());
}
