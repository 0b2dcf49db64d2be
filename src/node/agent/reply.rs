//! Sends the agent's replies, from whichever thread has one.

use std::io::{self, Write};

use crate::node::protocol::{AgentError, Body, Call, Reply};

pub type Outcome<T> = Result<T, AgentError>;
/// A reply of any type, ready to be sent.
pub type Answer = Outcome<Body>;

/// Has `handler` carry out the call. It must give the type of reply that the controller expects.
pub fn respond<C: Call>(call: C, handler: impl FnOnce(C) -> Outcome<C::Reply>) -> Answer {
    let value = handler(call)?;
    Ok(Body::Json(
        serde_json::to_value(value).map_err(io::Error::from)?,
    ))
}

/// A controller that has gone cannot be told; the end of stdin deals with that.
pub fn reply(id: u64, result: Answer) {
    let reply = Reply { id, result };
    let line = serde_json::to_string(&reply).expect("a reply is JSON") + "\n";
    let mut stdout = io::stdout().lock();
    let _ = stdout.write_all(line.as_bytes());
    if let Ok(Body::Binary(payload)) = reply.result {
        let _ = stdout.write_all(&payload.0).and_then(|()| stdout.flush());
    }
}
