//! Tells an agent that is slow from one that has stalled, by its answers to the heartbeats.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::node::protocol::{Activity, Request};
use crate::stopwatch::Stopwatch;

const NAMED_AFTER: Duration = Duration::from_millis(4500);
const GIVEN_UP_AFTER: Duration = Duration::from_secs(25);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Liveness {
    counts: Mutex<Counts>,
    /// Each wait holds a clone.
    waits: Arc<()>,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    /// Goes up with anything that the agent says.
    heard: u64,
    /// Goes up when it has got further, or is rightly waiting for a card or a program.
    advanced: u64,
    steps: u64,
    /// `advanced`, when the agent was last named as stalled, and when it was given up.
    named_at: Option<u64>,
    given_up_at: Option<u64>,
}

impl Liveness {
    fn counts(&self) -> std::sync::MutexGuard<'_, Counts> {
        self.counts.lock().expect("no holder panics")
    }

    /// Whether a call is waiting for signs of life.
    pub fn is_awaited(&self) -> bool {
        Arc::strong_count(&self.waits) > 1
    }

    /// Takes note of the answer to a heartbeat or, with `None`, of any other.
    pub fn hear(&self, activity: Option<Activity>) {
        let mut counts = self.counts();
        counts.heard += 1;
        let Some(activity) = activity else {
            counts.advanced += 1;
            return;
        };
        if activity.is_waiting || activity.steps != counts.steps {
            counts.advanced += 1;
        }
        counts.steps = activity.steps;
    }

    /// Ends when it is no use waiting for the reply to `request`, with how long that took.
    pub fn timeout(
        &self,
        request: &Request,
        span: tracing::Span,
    ) -> impl Future<Output = Duration> + use<'_> {
        // A probe or a job may rightly wait for long, so for those it is enough that the agent lives.
        let must_advance = matches!(request, Request::Node(_));
        self.wait(request.deadline(), must_advance, span)
    }

    /// The controller's own absences are left out, so that one which was suspended blames no node.
    async fn wait(&self, deadline: Duration, must_advance: bool, span: tracing::Span) -> Duration {
        let _waiting = self.waits.clone();
        let mut last_count = self.count(must_advance);
        let mut since_call = Stopwatch::start(now(), 2 * POLL_INTERVAL);
        let mut since_sign = since_call;
        while since_call.read(now()) < deadline {
            if self.has_stalled(since_sign.read(now()), &span) {
                return GIVEN_UP_AFTER;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
            let count = self.count(must_advance);
            if count != last_count {
                last_count = count;
                since_sign.restart(now());
            }
        }
        deadline
    }

    fn count(&self, must_advance: bool) -> u64 {
        let counts = self.counts();
        if must_advance {
            counts.advanced
        } else {
            counts.heard
        }
    }

    /// Whether to give the agent up, after `idle` with no sign. All calls give up with the first that does.
    fn has_stalled(&self, idle: Duration, span: &tracing::Span) -> bool {
        let mut counts = self.counts();
        let here = Some(counts.advanced);
        if idle >= GIVEN_UP_AFTER || counts.given_up_at == here {
            counts.given_up_at = here;
            return true;
        }
        if idle >= NAMED_AFTER && counts.named_at != here {
            counts.named_at = here;
            let seconds = GIVEN_UP_AFTER.as_secs();
            span.in_scope(|| tracing::warn!("no progress here. Waiting up to {seconds} s"));
        }
        false
    }
}

/// By tokio's clock, which a test can pause.
fn now() -> std::time::Instant {
    tokio::time::Instant::now().into_std()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::protocol::{Call, HEARTBEAT, calls};

    #[tokio::test(start_paused = true)]
    async fn only_a_rightful_wait_or_a_new_step_buys_an_agent_more_time() {
        for (is_waiting, stride, seconds) in [(false, 0, 25), (true, 0, 300), (false, 1, 300)] {
            let liveness = Liveness::default();
            let beat = async {
                for beat in 0.. {
                    tokio::time::sleep(HEARTBEAT).await;
                    liveness.hear(Some(Activity {
                        steps: stride * beat,
                        is_waiting,
                    }));
                }
            };
            let timeout = liveness.timeout(
                &Request::Node(calls::Commit.into_request()),
                tracing::Span::none(),
            );
            let waited = tokio::select! { waited = timeout => waited, () = beat => unreachable!() };
            assert_eq!(waited.as_secs(), seconds);
        }
    }
}
