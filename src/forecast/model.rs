//! From a job's time on one network to a range for its time on another.
//!
//! The time is the ranks' own work, which stays, and their waiting for the network, which does not. How long they waited
//! shows which of the [`Waits`] is theirs, and the same habit is then priced on the other network.

use super::network::Waits;
use crate::record::job::Job;
use crate::record::stats::interpolate;
use crate::record::stats::interval::{self, CONFIDENCE, Estimate, Interval};
use crate::record::stats::ratio::MARGIN;

/// How far off the price of the waiting may be. The work has the margin of any two runs.
const WAITING_ERROR: f64 = 0.1;
/// The same for a transport that the job has not run over, where MPI splits and acknowledges its messages differently.
const WAITING_ERROR_UNTRIED: f64 = 0.3;
/// Ranks that are in MPI for up to this many times what their messages cost do little other waiting.
const EXPLAINED: f64 = 1.25;
/// Two transports tell of the waiting only if one's messages cost this many times the other's.
const LEVERAGE: f64 = 2.0;
/// The waiting of a job that keeps its busiest cable full, over that cable's time.
const FULL_CABLE: std::ops::Range<f64> = 0.8..1.25;
/// A job's own figure is taken for the time of its main part if it is this share of its whole time.
const MAIN_PART: std::ops::Range<f64> = 0.25..1.05;

/// A job as it ran.
#[derive(Clone, Copy)]
pub struct Basis {
    /// Its ranks' time.
    pub seconds: Estimate,
    /// The time that is forecast: its own figure, if that is the time of its main part, or else `seconds`.
    pub reported: Estimate,
    pub waits: Waits,
    /// The part of `seconds` that the network took.
    pub waiting: Interval,
    /// It is to be forecast over a transport that it did not have.
    pub changes_transport: bool,
}

fn seconds(job: &Job) -> Option<Estimate> {
    job.ranks_time(1.0).filter(|it| it.mean > 0.0)
}

/// Which of a bench's times are forecast. It is the same over both transports, or they could not be compared.
#[derive(Clone, Copy, PartialEq)]
pub enum Clock {
    /// The job's own figure, which is the time of its main part.
    Figure,
    Ranks,
}

impl Clock {
    pub fn of(job: &Job) -> Self {
        let is_time = job.figure().is_some_and(|figure| !figure.is_rate);
        match Self::Figure.read(job).zip(seconds(job)) {
            Some((own, whole)) if is_time && MAIN_PART.contains(&(own.mean / whole.mean)) => {
                Self::Figure
            }
            _ => Self::Ranks,
        }
    }

    pub fn read(self, job: &Job) -> Option<Estimate> {
        if self == Self::Ranks {
            return seconds(job);
        }
        let figures: Vec<f64> = job.runs.iter().filter_map(|run| run.figure).collect();
        Estimate::of(&figures)
    }

    /// The most of this time that the job can have spent in MPI.
    pub fn network_share(self, job: &Job) -> Option<f64> {
        let in_mpi = job.mpi_share()? * seconds(job)?.mean;
        Some((in_mpi / self.read(job)?.mean).min(1.0))
    }
}

impl Basis {
    pub fn new(job: &Job, clock: Clock, waits: Waits) -> Option<Self> {
        let seconds = seconds(job)?;
        let in_mpi = job.mpi_share().map(|share| share * seconds.mean);
        Some(Self {
            seconds,
            reported: clock.read(job)?,
            waits,
            waiting: waiting(in_mpi, seconds.mean, &waits),
            changes_transport: false,
        })
    }

    /// Narrows the waiting by what the job took over the other transport. Dearer messages lengthen a job at least in step
    /// with those that it waits for now, so the gap bounds the cheaper side's waiting from above, and the dearer's from below.
    pub fn narrow_by(&mut self, other: &Self) {
        let Some(gap) = interval::welch(CONFIDENCE, self.seconds, other.seconds) else {
            return;
        };
        let dearer = (other.waits.at_once / self.waits.at_once)
            .min(other.waits.in_turn / self.waits.in_turn);
        if dearer >= LEVERAGE {
            let most = gap.high.max(0.0) / (dearer - 1.0);
            if most < self.waiting.low {
                self.waiting.low = 0.0;
            }
            self.waiting.high = self.waiting.high.min(most);
        } else if dearer <= 1.0 / LEVERAGE {
            self.waiting.low = self.waiting.low.max(-gap.high).min(self.waiting.high);
        }
    }

    /// The range of its reported time on a network where its messages would cause these waits.
    pub fn forecast(&self, there: &Waits) -> Interval {
        let whole = self.seconds.mean;
        let part = self.reported.mean;
        let mut range = Interval::EMPTY;
        for waiting in [self.waiting.low, self.waiting.high] {
            for waiting_there in self.priced(waiting, there) {
                // The job may have waited outside the part that it times, and that is where ranks most wait for each other.
                let outside = (whole - part).max(0.0);
                let least = waiting.min(self.waiting.high - outside).clamp(0.0, part);
                for inside in [least, waiting.min(part)] {
                    let work = part - inside;
                    let share = if waiting > 0.0 { inside / waiting } else { 1.0 };
                    range = range.with(self.with_errors(work, share * waiting_there));
                }
            }
        }
        range
    }

    /// The errors are independent, so they add as squares.
    fn with_errors(&self, work: f64, waiting: f64) -> Interval {
        let Estimate { mean, error, .. } = self.reported;
        let noise = error.map_or(MARGIN, |it| 2.0 * it / mean);
        let waiting_error = if self.changes_transport {
            WAITING_ERROR_UNTRIED
        } else {
            WAITING_ERROR
        };
        let time = work + waiting;
        let errors = [MARGIN * work, waiting_error * waiting, noise * time];
        let error = errors.iter().map(|it| it * it).sum::<f64>().sqrt();
        // On a logarithmic scale, which keeps the range above zero.
        let factor = 1.0 + error / time.max(f64::MIN_POSITIVE);
        Interval {
            low: time / factor,
            high: time * factor,
        }
    }

    /// What so much waiting here may become there.
    fn priced(&self, waiting: f64, there: &Waits) -> [f64; 4] {
        let by_habit = self.by_habit(waiting, there);
        // A job that waits less than even its concurrent messages take may hide the rest behind its work.
        let under_way = self.waits.at_once.min(self.seconds.mean).max(waiting);
        let behind_work = self.by_habit(under_way, there) - (under_way - waiting);
        // What even handshakes do not account for may be cables that idle while the ranks' streams hold each other up.
        let beyond = waiting - self.waits.with_handshakes;
        let mut by_crowding = by_habit;
        if beyond > 0.0 && self.waits.in_turn > 0.0 {
            by_crowding = there.with_handshakes + beyond * there.in_turn / self.waits.in_turn;
        }
        // Any habit could hide behind a cable that is always full.
        let mut behind_cable = by_habit;
        if FULL_CABLE.contains(&(waiting / self.waits.streaming)) {
            behind_cable = there.with_handshakes;
        }
        [by_habit, behind_work.max(0.0), by_crowding, behind_cable]
    }

    fn by_habit(&self, waiting: f64, there: &Waits) -> f64 {
        let mut points = vec![(0.0, 0.0)];
        for (here, there) in self.waits.habits().into_iter().zip(there.habits()) {
            if here > points[points.len() - 1].0 {
                points.push((here, there));
            }
        }
        let (most_here, most_there) = points[points.len() - 1];
        if waiting > most_here && most_here > 0.0 {
            return waiting * most_there / most_here;
        }
        interpolate(&points, waiting).unwrap_or(waiting)
    }
}

/// Time in MPI that the messages account for is taken to be theirs. Any beyond that may be theirs too, where ranks wait in
/// chains. It may also be one rank waiting for another's work, and if there is much of it, then so may some of the rest.
fn waiting(in_mpi: Option<f64>, whole: f64, waits: &Waits) -> Interval {
    let Some(in_mpi) = in_mpi else {
        return Interval {
            low: 0.0,
            high: whole.min(waits.most),
        };
    };
    let high = in_mpi.min(waits.most);
    let explained = in_mpi.min(waits.with_handshakes);
    let doubt = (EXPLAINED * explained / in_mpi).min(1.0);
    Interval {
        low: (doubt * explained).max(waits.at_once).min(high),
        high,
    }
}
