//! Sizes, times and speeds as they are typed in options.

use std::time::Duration;

use crate::plan::probe::spec::MAX_BYTES;

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.parse() {
        Ok(seconds) => Ok(Duration::from_secs(seconds)),
        Err(_) => humantime::parse_duration(text),
    };
    match parsed {
        Ok(time) if time.as_secs() <= 86_400 => Ok(time),
        _ => Err("give a time of up to a day, such as 90s or 10m".into()),
    }
}

/// K and M are binary, as in perftest, with or without `B` or `iB`.
pub fn message_size(text: &str) -> Result<usize, String> {
    let (number, unit) = split(text);
    let scale = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        _ => 0,
    };
    match number.parse::<usize>().map(|it| it.saturating_mul(scale)) {
        Ok(bytes @ 1..=MAX_BYTES) => Ok(bytes),
        _ => Err("give a size from 1 to 8M, such as 64K".into()),
    }
}

/// In microseconds. It needs its unit, as a slip of a thousand would go unseen.
pub fn latency(text: &str) -> Result<f64, String> {
    let (number, unit) = split(text);
    let scale = match unit.to_lowercase().as_str() {
        "ns" | "nsec" => 1e-3,
        "us" | "usec" | "µs" | "μs" => 1.0,
        "ms" | "msec" => 1e3,
        "s" | "sec" => 1e6,
        _ => 0.0,
    };
    match number.parse::<f64>().map(|it| it * scale) {
        Ok(us) if (0.01..=1e7).contains(&us) => Ok(us),
        _ => Err("give a time from 10ns to 10s with its unit, such as 1.5us".into()),
    }
}

/// In Gb/s. A capital B could mean bytes, so it is refused.
pub fn speed(text: &str) -> Result<f64, String> {
    let (number, unit) = split(text);
    let mut letters = unit.chars();
    let scale = match letters.next() {
        Some('k' | 'K') => 1e-6,
        Some('m' | 'M') => 1e-3,
        Some('g' | 'G') => 1.0,
        _ => 0.0,
    };
    let is_in_bits =
        ["", "b", "b/s", "bps", "bit", "bit/s", "bits/s", "bE", "be"].contains(&letters.as_str());
    match number.parse::<f64>().map(|it| it * scale) {
        Ok(gbps) if is_in_bits && (1e-5..=1e4).contains(&gbps) => Ok(gbps),
        _ => Err("give a speed in bits a second with its unit, such as 25G or 100Mb/s".into()),
    }
}

/// A number, and the unit after it.
fn split(text: &str) -> (&str, &str) {
    let text = text.trim();
    let number = text.trim_end_matches(|c: char| !c.is_ascii_digit());
    (number, text[number.len()..].trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_latency_or_a_speed_is_read_as_people_write_it_and_never_guessed() {
        for text in ["1.5us", "1.5 µs", "1500ns", "0.0015ms"] {
            assert!((latency(text).unwrap() - 1.5).abs() < 1e-9, "{text}");
        }
        for text in ["10G", "10GbE", "10 Gb/s", "10gbit", "10000Mbps"] {
            assert_eq!(speed(text), Ok(10.0), "{text}");
        }
        for text in ["", "2", "0us", "-1us", "1,5us", "infs", "2m"] {
            assert!(latency(text).is_err(), "{text}");
        }
        for text in ["", "10", "10GB/s", "0G", "10T"] {
            assert!(speed(text).is_err(), "{text}");
        }
    }
}
