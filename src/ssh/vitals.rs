//! Tells an agent that is slow from one that has stalled, by its answers to the heartbeats.

use std::sync::Mutex;
use std::time::Duration;

use crate::node::protocol::{Activity, Request};
use crate::stopwatch::Stopwatch;

const NAMED_AFTER: Duration = Duration::from_millis(4500);
const GIVEN_UP_AFTER: Duration = Duration::from_secs(25);
const TICK: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Vitals(Mutex<Signs>);

#[derive(Clone, Copy, Default)]
struct Signs {
    /// Goes up with anything that the agent says.
    heard: u64,
    /// Goes up when it has got further, or is at work on a card.
    advanced: u64,
    steps: u64,
    /// `advanced`, when the agent was last named as stalled, and when it was given up.
    named_at: Option<u64>,
    given_up_at: Option<u64>,
}

impl Vitals {
    fn signs(&self) -> std::sync::MutexGuard<'_, Signs> {
        self.0.lock().expect("no holder panics")
    }

    /// Takes note of the answer to a heartbeat or, with `None`, of any other.
    pub fn hear(&self, activity: Option<Activity>) {
        let mut signs = self.signs();
        signs.heard += 1;
        signs.advanced +=
            u64::from(activity.is_none_or(|now| now.is_on_card || now.steps != signs.steps));
        signs.steps = activity.map_or(signs.steps, |now| now.steps);
    }

    /// Ends when it is no use waiting for the reply, with how long that took. Absences are left out, so that a
    /// controller which was suspended blames no node.
    pub fn patience(
        &self,
        request: &Request,
        span: tracing::Span,
    ) -> impl Future<Output = Duration> + use<'_> {
        let deadline = request.deadline();
        // A probe or a job may rightly wait for long, so for those it is enough that the agent lives.
        let must_advance = matches!(request, Request::Node(_));
        async move {
            let sign = || {
                if must_advance {
                    self.signs().advanced
                } else {
                    self.signs().heard
                }
            };
            let (mut last, mut waited, mut idle) = (sign(), Duration::ZERO, Duration::ZERO);
            let mut since_call = Stopwatch::start(tokio::time::Instant::now().into_std(), 2 * TICK);
            let mut since_sign = since_call;
            while waited < deadline {
                let Signs {
                    advanced,
                    named_at,
                    given_up_at,
                    ..
                } = *self.signs();
                if idle >= GIVEN_UP_AFTER || given_up_at == Some(advanced) {
                    self.signs().given_up_at = Some(advanced);
                    return GIVEN_UP_AFTER;
                }
                if idle >= NAMED_AFTER && named_at != Some(advanced) {
                    self.signs().named_at = Some(advanced);
                    span.in_scope(|| {
                        tracing::warn!(
                            "no progress here. Waiting up to {} s",
                            GIVEN_UP_AFTER.as_secs()
                        )
                    });
                }
                tokio::time::sleep(TICK).await;
                let now = tokio::time::Instant::now().into_std();
                let latest = sign();
                if latest != last {
                    last = latest;
                    since_sign.restart(now);
                }
                waited = since_call.read(now);
                idle = since_sign.read(now);
            }
            deadline
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::protocol::{Call, HEARTBEAT, calls};

    #[tokio::test(start_paused = true)]
    async fn only_work_on_a_card_or_a_new_step_buys_an_agent_more_time() {
        for (is_on_card, stride, seconds) in [(false, 0, 25), (true, 0, 300), (false, 1, 300)] {
            let vitals = Vitals::default();
            let beat = async {
                for beat in 0.. {
                    tokio::time::sleep(HEARTBEAT).await;
                    vitals.hear(Some(Activity {
                        steps: stride * beat,
                        is_on_card,
                    }));
                }
            };
            let patience = vitals.patience(
                &Request::Node(calls::Commit.into_request()),
                tracing::Span::none(),
            );
            let waited =
                tokio::select! { waited = patience => waited, () = beat => unreachable!() };
            assert_eq!(waited.as_secs(), seconds);
        }
    }
}
