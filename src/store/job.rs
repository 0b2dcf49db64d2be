//! The record that each of a job's nodes keeps of it. It holds none of the job's arguments or variables.

use serde::{Deserialize, Serialize};

/// Fields may be added, with defaults.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobRecord {
    pub name: String,
    /// Tells jobs of one name apart.
    pub id: String,
    /// In the order of their ranks.
    pub nodes: Vec<String>,
    pub program: String,
    pub image: Option<String>,
    /// It is started again after a failure.
    pub restart: bool,
    /// By the controller's clock, in seconds since 1970.
    pub started: f64,
    pub end: Option<End>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct End {
    pub state: State,
    /// The exit status of `run`.
    pub status: u8,
    /// How long the job ran.
    pub seconds: f64,
    /// The body of the `job` document. Only the conductor can make one; a keeper that has lost it cannot.
    pub report: Option<serde_json::Value>,
    pub lines: Vec<String>,
    /// The nodes that the conductor could not ask to end the job.
    pub unconfirmed: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Exited,
    Stopped,
    Lost,
}

/// The time now, as a record has it.
pub fn now() -> f64 {
    let since = std::time::UNIX_EPOCH.elapsed();
    since.unwrap_or_default().as_secs_f64()
}
