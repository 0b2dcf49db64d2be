//! Has nodes give their ports back, each whatever becomes of the others.

use futures_util::future::join_all;

use super::transaction::{self, Participant, Stopped};
use crate::error::{Error, Exit, Result};
use crate::node::protocol::calls;
use crate::plan::change::Diff;
use crate::text::printable;
use crate::units::list;

/// What the user must see to on one node, or why that node is as it was.
pub type Outcome = Result<Vec<String>>;

/// Returns an outcome for each participant.
pub async fn release(participants: &[Participant<'_>]) -> Result<Vec<Outcome>, Stopped> {
    let outcomes = transaction::each_alone(participants, "down").await?;
    let leaving = participants
        .iter()
        .zip(outcomes)
        .map(|(participant, outcome)| leave(participant, outcome));
    Ok(join_all(leaving).await)
}

/// Has a node that was cleaned remove its copies of the agent.
async fn leave(participant: &Participant<'_>, outcome: Outcome) -> Outcome {
    let mut notes = outcome?;
    if let Some(note) = participant.shown.and_then(left_unknown) {
        notes.push(format!("{}: {}", participant.name, printable(&note)));
    }
    if let Err(cause) = participant.remote.ask(calls::Leave).await {
        notes.push(printable(&cause.on(participant.name).to_string()));
    }
    Ok(notes)
}

fn left_unknown(diff: &Diff) -> Option<String> {
    if diff.unknown.is_empty() {
        return None;
    }
    let left: Vec<String> = diff.unknown.iter().map(ToString::to_string).collect();
    Some(format!(
        "its record was lost, so hopring could not know what its ports and cards were like before. \
         It has left these as they are: {}.",
        list(&left, 24)
    ))
}

/// All the notes or, if any node failed, one error with the gravest exit status.
pub fn conclude(outcomes: Vec<Outcome>) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    let mut failures = Vec::new();
    let mut exit = Exit::Done;
    for outcome in outcomes {
        match outcome {
            Ok(more) => notes.extend(more),
            Err(error) => {
                exit = std::cmp::max_by_key(exit, error.exit, |exit| *exit as u8);
                failures.push(error.message);
            }
        }
    }
    if failures.is_empty() {
        return Ok(notes);
    }
    failures.push("Any other node is done. Run hopring down again for these.".into());
    failures.extend(notes);
    let message = failures.join("\n");
    Err(Error { exit, message })
}
