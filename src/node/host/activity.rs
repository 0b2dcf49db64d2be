//! How far the agent has got, by which a controller tells slow work from none.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

static STEPS: AtomicU64 = AtomicU64::new(0);
/// How many calls of [`wait_for`] have not returned.
static WAITS: AtomicU64 = AtomicU64::new(0);

pub fn step() {
    STEPS.fetch_add(1, Relaxed);
}

/// For one step that may rightly take minutes: a card's driver or firmware, or a program that has
/// a deadline of its own. Meanwhile the controller waits up to the call's deadline.
pub fn wait_for<T>(work: impl FnOnce() -> T) -> T {
    WAITS.fetch_add(1, Relaxed);
    let result = work();
    step();
    WAITS.fetch_sub(1, Relaxed);
    result
}

/// The steps begun so far, and whether the present one is within [`wait_for`].
pub fn read() -> (u64, bool) {
    (STEPS.load(Relaxed), WAITS.load(Relaxed) > 0)
}
