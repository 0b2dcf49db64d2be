//! The calls that concern one probe.

use serde::{Deserialize, Serialize};

use super::call::{QUICK, SLOW, calls};
use crate::plan::probe::spec::{Endpoint, Measured, Spec, Task};

calls! {
    /// Each probe has a number, and a thread of its own in the agent.
    #[derive(Debug)]
    ProbeRequest {
        Open => Vec<Endpoint>, QUICK;
        Connect => (), QUICK;
        Perform => Measured, SLOW;
        Close => (), QUICK;
    }
}

/// Opens one end for each spec.
#[derive(Debug, Serialize, Deserialize)]
pub struct Open(pub Vec<Spec>);

/// Connects each open end to its far end.
#[derive(Debug, Serialize, Deserialize)]
pub struct Connect(pub Vec<Endpoint>);

#[derive(Debug, Serialize, Deserialize)]
pub struct Perform(pub Task);

/// Stops whatever the probe is doing, and frees its ends.
#[derive(Debug, Serialize, Deserialize)]
pub struct Close;
