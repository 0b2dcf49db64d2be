//! The controller's side of a change over several nodes: lock, journal, change, prepare, commit.
//! The node's side is `node::reconcile::transaction`.

use futures_util::future::join_all;

use crate::cluster::all_or_error;
use crate::cluster::recovery::holder;
use crate::error::{Error, Exit, Result};
use crate::fabric::Mac;
use crate::node::protocol::calls::{self, NodeRequest};
use crate::node::protocol::{AgentError, Call};
use crate::plan::change::Diff;
use crate::plan::request::Wanted;
use crate::plan::setting::Stage;
use crate::plan::state::PreparedTransaction;
use crate::progress::Progress;
use crate::ssh::remote::{Answer, NodeError, Remote};
use crate::text::printable;

/// A node, and what is asked of it.
#[derive(Clone, Copy)]
pub struct Participant<'a> {
    pub name: &'a str,
    pub remote: &'a Remote,
    pub wanted: &'a Wanted,
    /// The changes that the user was shown.
    pub shown: Option<&'a Diff>,
    /// It has been away, and is brought into line before any other node's routes lead through it.
    pub is_returning: bool,
}

/// Why a change was not made.
pub enum Stopped {
    /// These nodes are no longer as they were shown.
    Outdated(Vec<String>),
    Failed(Error),
}

impl From<Error> for Stopped {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Stopped> for Error {
    fn from(stopped: Stopped) -> Self {
        match stopped {
            Stopped::Outdated(nodes) => {
                let nodes = nodes.join(", ");
                Self::could_not_run(format!("{nodes} kept changing, so nothing was changed."))
            }
            Stopped::Failed(error) => error,
        }
    }
}

impl Participant<'_> {
    fn has_work(&self) -> bool {
        self.shown.is_none_or(Diff::has_work)
    }

    /// The address by which another controller can find this node again.
    fn mac(&self) -> Option<Mac> {
        let mut macs = self.wanted.ports().iter().map(|port| port.mac);
        macs.find(|mac| *mac != Mac::NONE)
    }

    fn begin(&self, holder: &str) -> calls::Begin {
        calls::Begin {
            holder: holder.into(),
            wanted: self.wanted.clone(),
            shown: self.shown.cloned().map(Box::new),
        }
    }

    fn with_name(&self, notes: &[String]) -> Vec<String> {
        notes
            .iter()
            .map(|note| format!("{}: {}.", self.name, printable(note)))
            .collect()
    }
}

/// Makes the changes on all participants or on none, and returns what the user must see to.
/// With `addresses_first`, no route is moved to a gateway that is not there yet.
pub async fn all_or_none(
    all: &[Participant<'_>],
    command: &str,
    addresses_first: bool,
) -> Result<Vec<String>, Stopped> {
    // Those with nothing to change are locked as well, as the plan rests on how they are.
    let (busy, idle): (Vec<Participant<'_>>, Vec<Participant<'_>>) =
        all.iter().partition(|participant| participant.has_work());
    lock_all(all, command).await?;
    if let Err(cause) = change_and_prepare(&busy, addresses_first).await {
        return Err(abort(all, cause).await.into());
    }

    let committed = ask_all(&busy, "Committing", |_| calls::Commit).await;
    unlock(&idle).await;
    let committed = require_all(&busy, committed).map_err(|causes| {
        Error::could_not_run(format!(
            "{causes}\nEvery node has the new configuration, but the commit was cut short. The next command settles it."
        ))
    })?;
    let mut notes = Vec::new();
    for (participant, its_notes) in busy.iter().zip(committed) {
        notes.extend(participant.with_name(&its_notes));
    }
    Ok(notes)
}

/// Makes changes that the caller will roll back.
pub async fn for_a_moment(all: &[Participant<'_>], command: &str) -> Result<()> {
    lock_all(all, command).await?;
    if let Err(cause) = change(all, false).await {
        return Err(abort(all, cause).await);
    }
    Ok(())
}

/// Makes each participant's changes whatever becomes of the others'. For each, returns what the user must see to.
pub async fn each_alone(
    all: &[Participant<'_>],
    command: &str,
) -> Result<Vec<Result<Vec<String>>>, Stopped> {
    let mut so_far = lock(all, command).await?;
    so_far = step_alone(all, so_far, "Writing the journal", calls::Start).await;
    so_far = step_alone(all, so_far, "Configuring", calls::Apply(Stage::Redirect)).await;
    let finishing = all
        .iter()
        .zip(so_far)
        .map(|(participant, so_far)| finish_alone(participant, so_far));
    Ok(join_all(finishing).await)
}

/// Makes `call` on each participant that has work, and that has not failed so far.
async fn step_alone<C>(
    all: &[Participant<'_>],
    so_far: Vec<Answer<()>>,
    doing: &str,
    call: C,
) -> Vec<Answer<()>>
where
    C: Call<Request = NodeRequest, Reply = ()> + Clone,
{
    let progress = Progress::start(doing, all.len());
    let steps = all.iter().zip(so_far).map(async |(participant, so_far)| {
        if so_far.is_err() || !participant.has_work() {
            return so_far;
        }
        progress.step(participant.remote.ask(call.clone())).await
    });
    join_all(steps).await
}

async fn finish_alone(participant: &Participant<'_>, so_far: Answer<()>) -> Result<Vec<String>> {
    let remote = participant.remote;
    let committed = match so_far {
        Ok(()) if participant.has_work() => remote.ask(calls::Commit).await,
        Ok(()) => remote.ask(calls::Rollback).await.map(|()| Vec::new()),
        Err(cause) => Err(cause),
    };
    let cause = match committed {
        Ok(notes) => return Ok(participant.with_name(&notes)),
        Err(cause) => cause.on(participant.name),
    };
    match roll_back(&[*participant]).await {
        Ok(()) => Err(Error::could_not_run(cause.to_string())),
        Err(left) => Err(Error::could_not_run(format!("{cause}\n{left}"))),
    }
}

/// Locks every participant, or leaves none locked.
async fn lock_all(all: &[Participant<'_>], command: &str) -> Result<(), Stopped> {
    let answers = lock(all, command).await?;
    if let Err(cause) = require_all(all, answers) {
        return Err(abort(all, cause).await.into());
    }
    Ok(())
}

/// Returns how each participant answered, unless one is locked by someone else or is not as it was shown.
async fn lock(all: &[Participant<'_>], command: &str) -> Result<Vec<Answer<()>>, Stopped> {
    let Some((first, rest)) = all.split_first() else {
        return Ok(Vec::new());
    };
    let holder = holder(command);
    // One lock first, so that of two commands started together, one wins.
    let mut answers = ask_all(&[*first], "Locking", |one| one.begin(&holder)).await;
    if !answers.iter().any(is_locked_by_another) {
        answers.extend(ask_all(rest, "Locking", |one| one.begin(&holder)).await);
    }
    if answers.iter().any(is_locked_by_another) {
        let cause = require_all(all, answers).expect_err("one is locked");
        return Err(abort(all, cause).await.into());
    }

    let mut outdated = Vec::new();
    for (participant, answer) in all.iter().zip(&answers) {
        if let Err(NodeError::Agent(AgentError::Outdated)) = answer {
            outdated.push(participant.name.to_owned());
        }
    }
    if !outdated.is_empty() {
        unlock(all).await;
        return Err(Stopped::Outdated(outdated));
    }
    Ok(answers)
}

fn is_locked_by_another(answer: &Answer<()>) -> bool {
    matches!(answer, Err(NodeError::Agent(AgentError::Locked { .. })))
}

/// For participants on which nothing was changed. One that does not hear this lets go when its connection ends.
async fn unlock(some: &[Participant<'_>]) {
    ask_all(some, "Unlocking", |_| calls::Rollback).await;
}

async fn change_and_prepare(busy: &[Participant<'_>], addresses_first: bool) -> Result<()> {
    change(busy, addresses_first).await?;
    let prepared = PreparedTransaction {
        number: fastrand::u64(..1 << 53),
        participants: busy.iter().filter_map(Participant::mac).collect(),
    };
    step(busy, "Saving", calls::Prepare(prepared)).await
}

async fn change(all: &[Participant<'_>], addresses_first: bool) -> Result<()> {
    step(all, "Writing the journals", calls::Start).await?;
    let mut returning = all.to_vec();
    returning.retain(|participant| participant.is_returning);
    step(&returning, "Restoring", calls::Apply(Stage::Redirect)).await?;
    if addresses_first {
        step(all, "Adding addresses", calls::Apply(Stage::Neighbour)).await?;
    }
    // No node passes a frame on until every node drops those that would circle.
    step(all, "Configuring", calls::Apply(Stage::Guard)).await?;
    step(all, "Turning on transit", calls::Apply(Stage::Redirect)).await
}

/// Rolls every participant back, and adds how that went to `cause`.
async fn abort(all: &[Participant<'_>], cause: Error) -> Error {
    match roll_back(all).await {
        Ok(()) => Error::could_not_run(format!("{cause}\nEvery node is as it was before.")),
        Err(left) => Error::could_not_run(format!("{cause}\n{left}")),
    }
}

pub async fn roll_back(all: &[Participant<'_>]) -> Result<()> {
    let answers = ask_all(all, "Rolling back", |_| calls::Rollback).await;
    let has_failed = answers
        .iter()
        .any(|answer| matches!(answer, Err(NodeError::Agent(_))));
    let Err(left) = require_all(all, answers) else {
        return Ok(());
    };
    if has_failed {
        return Err(Error::could_not_run(format!(
            "THE ROLLBACK FAILED, and these nodes may be half configured:\n{left}\n`hopring plan` shows how each stands."
        )));
    }
    Err(Error::could_not_run(format!(
        "These nodes could not be told to roll back. Each does so by itself, or at the next command:\n{left}\n\
         Every other node is as it was before."
    )))
}

/// Makes `call` on all participants at once, and fails if any of them does.
async fn step<C>(all: &[Participant<'_>], doing: &str, call: C) -> Result<()>
where
    C: Call<Request = NodeRequest, Reply = ()> + Clone,
{
    let answers = ask_all(all, doing, |_| call.clone()).await;
    require_all(all, answers)?;
    Ok(())
}

async fn ask_all<C: Call<Request = NodeRequest>>(
    all: &[Participant<'_>],
    doing: &str,
    call: impl Fn(&Participant<'_>) -> C,
) -> Vec<Answer<C::Reply>> {
    if all.is_empty() {
        return Vec::new();
    }
    let progress = Progress::start(doing, all.len());
    let mut asking = Vec::new();
    for participant in all {
        participant.remote.log(doing);
        asking.push(progress.step(participant.remote.ask(call(participant))));
    }
    join_all(asking).await
}

/// The replies or, if any participant failed, an error that names each that did.
fn require_all<T>(all: &[Participant<'_>], answers: Vec<Answer<T>>) -> Result<Vec<T>> {
    let named = all
        .iter()
        .zip(answers)
        .map(|(participant, answer)| answer.map_err(|cause| cause.on(participant.name)));
    all_or_error(Exit::CouldNotRun, named)
}
