//! Link speeds and latencies. A figure whose unit would be a guess is refused.

use super::tree::{Parsed, quoted};

/// A link speed in Mb/s.
pub fn speed(text: &str) -> Parsed<u32> {
    let refuse = |cause| {
        format!(
            "{} {cause}. Write bits per second with a unit, such as 25G or 100M.",
            quoted(text)
        )
    };
    let (figure, unit) = split(text).ok_or_else(|| refuse("is not a speed"))?;
    let mbps = match unit.to_lowercase().split_at_checked(1) {
        // ethtool and sysfs count in Mb/s, but a bare 25 or 100 is as likely to mean Gb/s.
        None if unit.is_empty() && figure >= 1000.0 => figure,
        None if unit.is_empty() => return Err(refuse("could be Mb/s or Gb/s")),
        Some(_) if matches!(unit.get(1..), Some("B" | "B/s" | "Bps")) => {
            return Err(refuse("could be bytes or bits"));
        }
        Some((
            prefix,
            "" | "b" | "be" | "e" | "ige" | "b/s" | "b/sec" | "bps" | "bit" | "bit/s" | "bits/s",
        )) => match prefix {
            "m" => figure,
            "g" => figure * 1e3,
            "t" => figure * 1e6,
            _ => return Err(refuse("has an unknown unit")),
        },
        _ => return Err(refuse("has an unknown unit")),
    };
    if !(10.0..=3.2e6).contains(&mbps) {
        return Err(refuse("is outside 10M to 3200G"));
    }
    Ok(mbps.round() as u32)
}

/// A latency in microseconds, rounded to a picosecond so that every spelling gives the same figure.
pub fn latency(text: &str) -> Parsed<f64> {
    let refuse = |cause| {
        format!(
            "{} {cause}. Write a time in ns, us, ms or s, such as 2.5us.",
            quoted(text)
        )
    };
    let (figure, unit) = split(text).ok_or_else(|| refuse("is not a time"))?;
    // The micro sign and the Greek letter mu look alike.
    let picoseconds = match unit
        .to_lowercase()
        .replace(['\u{b5}', '\u{3bc}'], "u")
        .as_str()
    {
        "ns" | "nsec" | "nanosecond" | "nanoseconds" => 1e3,
        "us" | "usec" | "usecs" | "microsecond" | "microseconds" => 1e6,
        "ms" | "msec" | "millisecond" | "milliseconds" => 1e9,
        "s" | "sec" | "second" | "seconds" => 1e12,
        "" => return Err(refuse("has no unit")),
        _ => return Err(refuse("has an unknown unit")),
    };
    let microseconds = (figure * picoseconds).round() / 1e6;
    if !(1e-3..=60e6).contains(&microseconds) {
        return Err(refuse("is outside 1ns to 60s"));
    }
    Ok(microseconds)
}

/// The leading figure and what follows it. A comma could mark decimals or thousands, so it makes no figure.
fn split(text: &str) -> Option<(f64, &str)> {
    let end = text.rfind(|c: char| c.is_ascii_digit())? + 1;
    Some((text[..end].parse().ok()?, text[end..].trim_start()))
}
