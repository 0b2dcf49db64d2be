//! One direction of a cable that sends no faster than a set rate.
//!
//! A card takes its queues in turn, so a request does not wait for all the data that other queues hold. Here a short frame
//! waits only for its own flow, in which RoCE's requests and responses count apart.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::headers::{Flow, Headers};

/// A frame that would wait longer is dropped, as by a full queue.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const SHORT_FRAME_BYTES: usize = 512;

type Queue = Option<(Flow, bool)>;

pub struct Limiter {
    mbit_s: f64,
    free_at: Instant,
    empty_at: BTreeMap<Queue, Instant>,
}

impl Limiter {
    pub fn new(mbit_s: f64, now: Instant) -> Self {
        Self {
            mbit_s,
            free_at: now,
            empty_at: BTreeMap::new(),
        }
    }

    /// How long after `now` the frame has been sent.
    pub fn send(&mut self, frame: &[u8], now: Instant) -> Option<Duration> {
        if self.free_at > now + LONGEST_WAIT {
            return None;
        }
        let on_the_wire = Duration::from_secs_f64(8e-6 * frame.len() as f64 / self.mbit_s);
        self.free_at = self.free_at.max(now) + on_the_wire;
        let queue = Headers::of(frame).map(|it| (it.flow, it.is_roce_response));
        let empty_at = self.empty_at.entry(queue).or_insert(now);
        if frame.len() <= SHORT_FRAME_BYTES {
            *empty_at = now.max(*empty_at) + on_the_wire;
        } else {
            *empty_at = self.free_at;
        }
        Some(*empty_at - now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const READ_REQUEST: u8 = 0x0c;
    const READ_RESPONSE: u8 = 0x0e;

    fn roce(opcode: u8, bytes: usize) -> Vec<u8> {
        let mut frame = vec![0; bytes];
        frame[12..15].copy_from_slice(&[0x08, 0x00, 0x45]);
        frame[23] = 17;
        frame[36..38].copy_from_slice(&4791_u16.to_be_bytes());
        frame[42] = opcode;
        frame
    }

    #[test]
    fn frames_queue_for_a_second_and_idle_time_is_not_saved_up() {
        let start = Instant::now();
        let mut limiter = Limiter::new(0.008, start);
        let mut send = |seconds| {
            limiter
                .send(&[0; 600], start + Duration::from_secs(seconds))
                .map(|after| after.as_secs_f32())
        };
        assert_eq!(
            [send(0), send(0), send(0), send(60)],
            [Some(0.6), Some(1.2), None, Some(0.6)]
        );
    }

    #[test]
    fn a_short_frame_waits_only_for_its_own_queue_and_takes_its_share_of_the_rate() {
        let now = Instant::now();
        let mut limiter = Limiter::new(8.0, now);
        let frames = [
            (READ_RESPONSE, 4000),
            (READ_REQUEST, 100),
            (READ_RESPONSE, 100),
            (READ_RESPONSE, 4000),
        ];
        let sent = frames.map(|(opcode, bytes)| limiter.send(&roce(opcode, bytes), now));
        assert_eq!(
            sent,
            [4000, 100, 4100, 8200].map(|us| Some(Duration::from_micros(us)))
        );
    }
}
