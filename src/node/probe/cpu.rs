//! Keeps a polling thread on one core near the card, and tells how long a thread had one or went without.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::time::ClockId;
use nix::unistd::Pid;

use crate::node::host::sysfs;

/// Two threads that poll on one core would each wait out the other's time slice.
static TAKEN: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

static STRENGTHS: LazyLock<Vec<Strength>> = LazyLock::new(strengths);

/// The unit of /proc/stat, on every architecture that hopring runs on.
const TICK: Duration = Duration::from_millis(10);

const THIS_THREAD: Pid = Pid::from_raw(0);

/// Orders the cores of a hybrid processor, the faster last. Elsewhere all are equal.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Strength {
    /// Intel's efficiency cores, which are numbered last, have performance counters of their own.
    is_not_atom: bool,
    /// The scheduler's figure, which tells Arm's cores apart.
    capacity: Option<u32>,
}

fn strengths() -> Vec<Strength> {
    let atom_list = sysfs::text("/sys/devices/cpu_atom/cpus").unwrap_or_default();
    let atoms: BTreeSet<usize> = cores(&atom_list).collect();
    let mut strengths = Vec::new();
    for core in 0..CpuSet::count() {
        strengths.push(Strength {
            is_not_atom: !atoms.contains(&core),
            capacity: sysfs::number(format!("/sys/devices/system/cpu/cpu{core}/cpu_capacity")),
        });
    }
    strengths
}

/// How long this thread has waited in a run queue, in all. A kernel that does not say excuses nothing.
pub fn starved_nanoseconds() -> u64 {
    let figures = sysfs::text("/proc/thread-self/schedstat").unwrap_or_default();
    figures
        .split(' ')
        .nth(1)
        .and_then(|waited| waited.parse().ok())
        .unwrap_or(0)
}

/// Counts processor time from the moment at which it is made, and never too much.
pub struct Meter {
    clock: fn() -> Duration,
    start: Duration,
}

impl Meter {
    pub fn of_thread() -> Self {
        Self {
            clock: thread_time,
            start: thread_time(),
        }
    }

    /// The first tick may be for work that was done before.
    pub fn of_kernel() -> Self {
        Self {
            clock: kernel_time,
            start: kernel_time() + TICK,
        }
    }

    pub fn read(&self) -> Duration {
        (self.clock)().saturating_sub(self.start)
    }
}

/// How long this thread has run, in all.
fn thread_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID
        .now()
        .map(Duration::from)
        .unwrap_or_default()
}

/// How long all processors have been in the kernel, in all.
fn kernel_time() -> Duration {
    let text = sysfs::text("/proc/stat").unwrap_or_default();
    let ticks: Vec<u64> = text
        .split_whitespace()
        .skip(1)
        .map_while(|field| field.parse().ok())
        .collect();
    match ticks[..] {
        [_user, _nice, system, _idle, _iowait, irq, softirq, ..] => {
            TICK.mul_f64((system + irq + softirq) as f64)
        }
        _ => Duration::ZERO,
    }
}

/// A core that this thread stays on, and no other probe will choose, until this is dropped.
pub struct Core {
    number: usize,
    allowed: CpuSet,
}

/// Pins this thread to the fastest free core in `local` (a list like `0-7,16`) that it may use. Of equals it takes
/// the last, as the first cores take most interrupts. Where there is none, the thread stays as it is.
pub fn pin_near(local: &str) -> Option<Core> {
    let allowed = sched_getaffinity(THIS_THREAD).ok()?;
    let mut taken = TAKEN.lock().ok()?;
    let free =
        cores(local).filter(|core| allowed.is_set(*core) == Ok(true) && !taken.contains(core));
    let number = free.max_by_key(|core| (&STRENGTHS[*core], *core))?;
    let mut only = CpuSet::new();
    only.set(number).ok()?;
    sched_setaffinity(THIS_THREAD, &only).ok()?;
    taken.insert(number);
    Some(Core { number, allowed })
}

impl Drop for Core {
    fn drop(&mut self) {
        let _ = sched_setaffinity(THIS_THREAD, &self.allowed);
        if let Ok(mut taken) = TAKEN.lock() {
            taken.remove(&self.number);
        }
    }
}

fn cores(list: &str) -> impl Iterator<Item = usize> {
    list.split(',').filter_map(parse_range).flatten()
}

/// Reads `0-7` or `16`.
fn parse_range(text: &str) -> Option<RangeInclusive<usize>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_holds_ranges_and_single_cores() {
        assert_eq!(
            cores("0-2,8,10-11").collect::<Vec<_>>(),
            [0, 1, 2, 8, 10, 11]
        );
    }

    #[test]
    fn a_thread_may_use_one_core_while_it_is_pinned_and_all_again_afterwards() {
        let usable = || {
            let set = sched_getaffinity(THIS_THREAD).unwrap();
            (0..CpuSet::count())
                .filter(|&core| set.is_set(core).unwrap())
                .count()
        };
        let (before, core) = (usable(), pin_near("0-1023"));
        assert_eq!(usable(), 1);
        drop(core);
        assert_eq!(usable(), before);
    }
}
