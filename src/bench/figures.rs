//! Sums up what a probe measured as one round's figure.

use crate::measure::latency::microseconds;
use crate::plan::probe::spec::Measured;
use crate::record::bench::Round;
use crate::record::stats;
use crate::ssh::remote::Answer;

/// The sum of streams that ran together, in Gb/s. It is over the longest of their times, since a
/// direction that finishes alone has the cable to itself.
pub fn rate(streams: &[Measured], message_bytes: usize) -> Answer<Round> {
    let mut bytes = 0;
    let mut longest_us: f64 = 0.0;
    for stream in streams {
        bytes += stream.streamed;
        longest_us = longest_us.max(microseconds(stream, 1.0)?[0]);
    }
    Ok(Round {
        value: 8.0 * bytes as f64 / (1000.0 * longest_us),
        p99: None,
        samples: bytes as usize / message_bytes,
    })
}

/// The median and the tail of the samples in µs, each divided into `parts`.
pub fn times(measured: &Measured, parts: f64) -> Answer<Round> {
    let sorted = microseconds(measured, parts)?;
    Ok(Round {
        value: stats::quantile(&sorted, 0.5),
        p99: Some(stats::quantile(&sorted, 0.99)),
        samples: sorted.len(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_directions_are_summed_over_the_longer_time() {
        let streams = [(3000, 1000), (1000, 2000)].map(|(streamed, nanoseconds)| Measured {
            streamed,
            ..Measured::timed(vec![nanoseconds])
        });
        assert_eq!(rate(&streams[..1], 100).unwrap().value, 24.0);
        let both = rate(&streams, 100).unwrap();
        assert_eq!((both.value, both.samples), (16.0, 40));
    }

    #[test]
    fn a_stream_without_a_time_has_no_rate() {
        assert!(rate(&[Measured::default()], 100).is_err());
    }
}
