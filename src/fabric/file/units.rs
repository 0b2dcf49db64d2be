//! Link speeds and latencies. A figure whose unit would be a guess is refused.

use super::tree::{Parsed, quoted};

const UNKNOWN_UNIT: &str = "has an unknown unit";

/// A link speed in Mb/s.
pub fn speed(text: &str) -> Parsed<u32> {
    megabits(text).map_err(|cause| {
        format!(
            "{} {cause}. Write bits per second with a unit, such as 25G or 100M.",
            quoted(text)
        )
    })
}

fn megabits(text: &str) -> Result<u32, &'static str> {
    let (figure, unit) = split(text).ok_or("is not a speed")?;
    // ethtool and sysfs count in Mb/s, but a bare 25 or 100 is as likely to mean Gb/s.
    let mbps = if !unit.is_empty() {
        figure * megabits_in(unit)?
    } else if figure >= 1000.0 {
        figure
    } else {
        return Err("could be Mb/s or Gb/s");
    };
    if !(10.0..=3.2e6).contains(&mbps) {
        return Err("is outside 10M to 3200G");
    }
    Ok(mbps.round() as u32)
}

/// How many Mb/s a unit such as `Gbit/s` stands for.
fn megabits_in(unit: &str) -> Result<f64, &'static str> {
    const BITS: [&str; 11] = [
        "", "b", "be", "e", "ige", "b/s", "b/sec", "bps", "bit", "bit/s", "bits/s",
    ];
    let lower_case = unit.to_lowercase();
    let (prefix, rest) = lower_case.split_at_checked(1).ok_or(UNKNOWN_UNIT)?;
    if matches!(unit.get(1..), Some("B" | "B/s" | "Bps")) {
        return Err("could be bytes or bits");
    }
    if !BITS.contains(&rest) {
        return Err(UNKNOWN_UNIT);
    }
    match prefix {
        "m" => Ok(1.0),
        "g" => Ok(1e3),
        "t" => Ok(1e6),
        _ => Err(UNKNOWN_UNIT),
    }
}

/// A latency in microseconds, rounded to a picosecond so that every spelling gives the same figure.
pub fn latency(text: &str) -> Parsed<f64> {
    microseconds(text).map_err(|cause| {
        format!(
            "{} {cause}. Write a time in ns, us, ms or s, such as 2.5us.",
            quoted(text)
        )
    })
}

fn microseconds(text: &str) -> Result<f64, &'static str> {
    let (figure, unit) = split(text).ok_or("is not a time")?;
    // The micro sign and the Greek letter mu look alike.
    let unit = unit.to_lowercase().replace(['\u{b5}', '\u{3bc}'], "u");
    let picoseconds = match unit.as_str() {
        "ns" | "nsec" | "nanosecond" | "nanoseconds" => 1e3,
        "us" | "usec" | "usecs" | "microsecond" | "microseconds" => 1e6,
        "ms" | "msec" | "millisecond" | "milliseconds" => 1e9,
        "s" | "sec" | "second" | "seconds" => 1e12,
        "" => return Err("has no unit"),
        _ => return Err(UNKNOWN_UNIT),
    };
    let microseconds = (figure * picoseconds).round() / 1e6;
    if !(1e-3..=60e6).contains(&microseconds) {
        return Err("is outside 1ns to 60s");
    }
    Ok(microseconds)
}

/// The leading figure and what follows it. A comma could mark decimals or thousands, so it makes no figure.
fn split(text: &str) -> Option<(f64, &str)> {
    let end = text.rfind(|c: char| c.is_ascii_digit())? + 1;
    Some((text[..end].parse().ok()?, text[end..].trim_start()))
}
