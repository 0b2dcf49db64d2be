//! How a controller and an agent each tell that the other is still there.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How often a controller shows that it is alive.
pub const HEARTBEAT: Duration = Duration::from_secs(2);
/// A node that hears nothing for this long undoes its transaction, and ends any job that has no keeper.
pub const ABANDONED: Duration = Duration::from_secs(20);
/// The number of every heartbeat's call.
pub const HEARTBEAT_ID: u64 = 0;

/// The answer to a heartbeat. It is given at once, whatever the agent is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activity {
    /// Goes up as the work goes on.
    pub steps: u64,
    /// The present step is one that may rightly take minutes.
    pub is_waiting: bool,
}
