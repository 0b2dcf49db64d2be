//! One change over several nodes: all make it, or all roll back.

use futures_util::future::join_all;

use crate::cluster::all_or_error;
use crate::cluster::recovery::holder;
use crate::error::{Error, Exit, Result};
use crate::fabric::Mac;
use crate::node::protocol::calls::{self, NodeRequest};
use crate::node::protocol::{AgentError, Call};
use crate::plan::change::Diff;
use crate::plan::setting::Stage;
use crate::plan::state::{Agreement, Wanted};
use crate::progress::Progress;
use crate::ssh::remote::{Answer, NodeError, Remote};
use crate::text::printable;

/// A node, and what is asked of it.
#[derive(Clone, Copy)]
pub struct Party<'a> {
    pub name: &'a str,
    pub remote: &'a Remote,
    pub wanted: &'a Wanted,
    /// What the user was shown of it.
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
            Stopped::Outdated(nodes) => Self::could_not_run(format!(
                "{} kept changing, so nothing was changed.",
                nodes.join(", ")
            )),
            Stopped::Failed(error) => error,
        }
    }
}

impl Party<'_> {
    fn has_work(&self) -> bool {
        self.shown.is_none_or(Diff::has_work)
    }
}

/// Makes the changes on all parties or on none, and returns what the user must see to.
/// With `addresses_first`, no route is moved to a gateway that is not there yet.
pub async fn all_or_none(
    parties: &[Party<'_>],
    command: &str,
    addresses_first: bool,
) -> Result<Vec<String>, Stopped> {
    // Those with nothing to change are locked as well, as the plan rests on how they are.
    let (busy, idle): (Vec<Party<'_>>, Vec<Party<'_>>) =
        parties.iter().partition(|party| party.has_work());
    let locked = lock(parties, command).await?;
    let port = |party: &Party<'_>| {
        party
            .wanted
            .ports
            .iter()
            .map(|port| port.mac)
            .find(|mac| *mac != Mac::NONE)
    };
    let agreement = Agreement {
        number: fastrand::u64(..1 << 53),
        parties: busy.iter().filter_map(port).collect(),
    };
    let steps = async {
        named(parties, locked)?;
        change(&busy, addresses_first).await?;
        everywhere(&busy, "Saving", || calls::Prepare(agreement.clone())).await
    };
    or_roll_back(parties, steps.await).await?;
    let committed = named(&busy, answers(&busy, "Committing", |_| calls::Commit).await);
    answers(&idle, "Unlocking", |_| calls::Rollback).await;
    let advice = "Every node has the new configuration, but the commit was cut short. The next command settles it.";
    Ok(notes(
        &busy,
        committed.map_err(|causes| Error::could_not_run(format!("{causes}\n{advice}")))?,
    ))
}

/// Makes changes that the caller will roll back.
pub async fn for_a_moment(parties: &[Party<'_>], command: &str) -> Result<()> {
    let locked = lock(parties, command).await?;
    let steps = async {
        named(parties, locked)?;
        change(parties, false).await
    };
    or_roll_back(parties, steps.await).await
}

/// Makes each party's changes whatever becomes of the others'. For each, returns what the user must see to.
pub async fn each_alone(
    parties: &[Party<'_>],
    command: &str,
) -> Result<Vec<Result<Vec<String>>>, Stopped> {
    let mut results = lock(parties, command).await?;
    let steps = [
        ("Writing the journal", None),
        ("Configuring", Some(Stage::Redirect)),
    ];
    for (doing, stage) in steps {
        let progress = Progress::start(doing, parties.len());
        let step = async |(party, result): (&Party<'_>, &mut Answer<()>)| {
            if result.is_ok() && party.has_work() {
                *result = match stage {
                    Some(stage) => progress.step(party.remote.ask(calls::Apply(stage))).await,
                    None => progress.step(party.remote.ask(calls::Start)).await,
                };
            }
        };
        join_all(parties.iter().zip(&mut results).map(step)).await;
    }
    let finish = async |(party, result): (&Party<'_>, Answer<()>)| {
        let party = std::slice::from_ref(party);
        let committed = match result {
            Ok(()) if party[0].has_work() => party[0].remote.ask(calls::Commit).await,
            Ok(()) => party[0]
                .remote
                .ask(calls::Rollback)
                .await
                .map(|()| Vec::new()),
            Err(cause) => Err(cause),
        };
        match named(party, vec![committed]) {
            Ok(all) => Ok(notes(party, all)),
            Err(cause) => match roll_back(party).await {
                Ok(()) => Err(cause),
                Err(left) => Err(Error::could_not_run(format!("{cause}\n{left}"))),
            },
        }
    };
    Ok(join_all(parties.iter().zip(results).map(finish)).await)
}

/// Returns how each party answered, unless one is locked by someone else or is not as it was shown.
async fn lock(parties: &[Party<'_>], command: &str) -> Result<Vec<Answer<()>>, Stopped> {
    let holder = holder(command);
    let begin = |party: &Party<'_>| calls::Begin {
        holder: holder.clone(),
        wanted: party.wanted.clone(),
        shown: party.shown.cloned().map(Box::new),
    };
    let mut results = Vec::new();
    // One lock first, so that of two commands started together, one wins.
    for some in <[_; 2]>::from(parties.split_at(parties.len().min(1))) {
        results.extend(answers(some, "Locking", begin).await);
        if results
            .iter()
            .any(|result| matches!(result, Err(NodeError::Agent(AgentError::Locked { .. }))))
        {
            return Err(or_roll_back(parties, named(parties, results).map(drop))
                .await
                .expect_err("one has failed")
                .into());
        }
    }
    let outdated = parties
        .iter()
        .zip(&results)
        .filter(|(_, result)| matches!(result, Err(NodeError::Agent(AgentError::Outdated))));
    let outdated = Vec::from_iter(outdated.map(|(party, _)| party.name.to_owned()));
    if outdated.is_empty() {
        return Ok(results);
    }
    answers(parties, "Unlocking", |_| calls::Rollback).await;
    Err(Stopped::Outdated(outdated))
}

async fn change(parties: &[Party<'_>], addresses_first: bool) -> Result<()> {
    everywhere(parties, "Writing the journals", || calls::Start).await?;
    let returning = Vec::from_iter(parties.iter().copied().filter(|party| party.is_returning));
    everywhere(&returning, "Restoring", || calls::Apply(Stage::Redirect)).await?;
    if addresses_first {
        everywhere(parties, "Adding addresses", || {
            calls::Apply(Stage::Neighbour)
        })
        .await?;
    }
    // No node passes a frame on until every node drops those that would circle.
    everywhere(parties, "Configuring", || calls::Apply(Stage::Guard)).await?;
    everywhere(parties, "Turning on transit", || {
        calls::Apply(Stage::Redirect)
    })
    .await
}

async fn or_roll_back(parties: &[Party<'_>], result: Result<()>) -> Result<()> {
    let Err(causes) = result else { return Ok(()) };
    Err(Error::could_not_run(match roll_back(parties).await {
        Ok(()) => format!("{causes}\nEvery node is as it was before."),
        Err(left) => format!("{causes}\n{left}"),
    }))
}

pub async fn roll_back(parties: &[Party<'_>]) -> Result<()> {
    let results = answers(parties, "Rolling back", |_| calls::Rollback).await;
    let is_refused = results
        .iter()
        .any(|result| matches!(result, Err(NodeError::Agent(_))));
    named(parties, results).map(drop).map_err(|left| {
        Error::could_not_run(match is_refused {
            true => format!("THE ROLLBACK FAILED, and these nodes may be half configured:\n{left}\n`hopring plan` shows how each stands."),
            false => format!(
                "These nodes could not be told to roll back. Each does so by itself, or at the next command:\n{left}\n\
                 Every other node is as it was before."
            ),
        })
    })
}

async fn everywhere<C: Call<Request = NodeRequest, Reply = ()>>(
    parties: &[Party<'_>],
    doing: &str,
    request: impl Fn() -> C,
) -> Result<()> {
    named::<()>(parties, answers(parties, doing, |_| request()).await).map(drop)
}

async fn answers<C: Call<Request = NodeRequest>>(
    parties: &[Party<'_>],
    doing: &str,
    request: impl Fn(&Party<'_>) -> C,
) -> Vec<Answer<C::Reply>> {
    if parties.is_empty() {
        return Vec::new();
    }
    let progress = Progress::start(doing, parties.len());
    let ask = async |party: &Party<'_>| {
        party.remote.log(doing);
        progress.step(party.remote.ask(request(party))).await
    };
    join_all(parties.iter().map(ask)).await
}

fn named<T>(parties: &[Party<'_>], results: Vec<Answer<T>>) -> Result<Vec<T>> {
    all_or_error(
        Exit::CouldNotRun,
        parties
            .iter()
            .zip(results)
            .map(|(party, result)| result.map_err(|cause| cause.on(party.name))),
    )
}

fn notes(parties: &[Party<'_>], notes: Vec<Vec<String>>) -> Vec<String> {
    let of_party = |(party, notes): (&Party<'_>, Vec<String>)| {
        Vec::from_iter(
            notes
                .iter()
                .map(|note| format!("{}: {}.", party.name, printable(note))),
        )
    };
    parties.iter().zip(notes).flat_map(of_party).collect()
}
