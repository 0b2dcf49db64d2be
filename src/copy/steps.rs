//! What a copy to the nodes and a fetch from them both do.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::join_all;

use super::machine::Machine;
use crate::node::copy::target::Finished;
use crate::node::protocol::copy::{Finish, Written};
use crate::progress::Progress;
use crate::ssh::remote::{Answer, NodeError};
use crate::units::{count, list};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

/// Does `work`, and meanwhile shows how much each of the `targets` has written.
pub async fn showing_progress<T>(
    bar: &Progress,
    targets: Vec<&Machine<'_>>,
    work: impl Future<Output = T>,
) -> T {
    let mut work = pin!(work);
    while bar.is_shown() {
        let counting = async {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            join_all(targets.iter().map(|target| target.ask(Written))).await
        };
        tokio::select! {
            done = &mut work => return done,
            written = counting => bar.set(written.into_iter().flatten().max().unwrap_or(0)),
        }
    }
    work.await
}

/// Puts a target's whole files in their places, and returns what is then [`super::known`].
/// It is an error if any other is left. The cause is then among those
/// of the source's `unsent` files, or else that of a `broken` path.
pub async fn finish(
    target: &Machine<'_>,
    unsent: &[String],
    broken: Option<&str>,
) -> Answer<Vec<u64>> {
    let Finished { unfinished, known } = target.ask(Finish).await?;
    if unfinished == 0 {
        return Ok(known);
    }
    let mut why = list(unsent, 3);
    if unsent.is_empty() {
        let cause = broken.unwrap_or("no sound way leads there");
        why = format!("{cause}. Run hopring validate to see why");
    }
    let files = count(unfinished, "file");
    Err(NodeError::Unusable(format!(
        "{files} did not arrive: {why}"
    )))
}
