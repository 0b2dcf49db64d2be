//! Sizes, figures and units as benchmarks print them.

use super::refusal::Flaw;

/// Gb/s in one MB/s of 10^6 bytes.
pub const GBPS_PER_MB: f64 = 8e-3;
/// Gb/s in one MiB/s.
pub const GBPS_PER_MIB: f64 = 8.0 * 1_048_576.0 / 1e9;

const LARGEST_SIZE: f64 = (1u64 << 40) as f64;

pub fn size(word: &str) -> Result<usize, Flaw> {
    let size = word
        .parse()
        .ok()
        .filter(|&size: &usize| size as f64 <= LARGEST_SIZE);
    size.ok_or_else(|| Flaw::Size(word.into()))
}

/// A size such as `64 KiB`, whose figure may have a fraction.
pub fn scaled_size(word: &str, unit: &str, units: &[(&str, f64)]) -> Result<usize, Flaw> {
    let bytes = scaled(word, unit, units)?.round();
    if bytes <= LARGEST_SIZE {
        Ok(bytes as usize)
    } else {
        Err(Flaw::Size(format!("{word} {unit}")))
    }
}

/// A size on a command line, such as `64K`.
pub fn suffixed_size(word: &str, units: &[(&str, f64)]) -> Option<usize> {
    let digits = word.trim_end_matches(char::is_alphabetic);
    scaled_size(digits, &word[digits.len()..], units).ok()
}

/// A figure that is neither negative nor beyond any time or rate.
pub fn number(word: &str) -> Result<f64, Flaw> {
    let value = word
        .parse()
        .ok()
        .filter(|value| *value == 0.0 || (1e-12..1e15).contains(value));
    value.ok_or_else(|| Flaw::Figure(word.into()))
}

/// A figure from a tool that always prints decimals, so that one without is cut short or in the wrong column.
pub fn decimal(word: &str) -> Result<f64, Flaw> {
    if decimals(word) == 0 {
        Err(Flaw::Figure(word.into()))
    } else {
        number(word)
    }
}

/// How many digits follow the decimal point.
pub fn decimals(word: &str) -> usize {
    word.split_once('.')
        .map_or(0, |(_, fraction)| fraction.len())
}

/// A figure times the factor that `units` has for its unit.
pub fn scaled(word: &str, unit: &str, units: &[(&str, f64)]) -> Result<f64, Flaw> {
    let (_, factor) = units
        .iter()
        .find(|(name, _)| *name == unit)
        .ok_or_else(|| Flaw::Unit(unit.into()))?;
    Ok(number(word)? * factor)
}

/// Whether two figures that should be equal are so, but for rounding.
pub fn agree(a: f64, b: f64) -> bool {
    (a - b).abs() <= 0.1 * a.max(b)
}

/// A bandwidth in Gb/s, by whichever of `factors` makes it agree best with the message rate printed beside it.
pub fn proven_gbps(
    bandwidth: f64,
    factors: [f64; 2],
    bytes: usize,
    messages_per_second: f64,
) -> Result<f64, Flaw> {
    let implied = messages_per_second * bytes as f64 * 8e-9;
    let first = bandwidth * factors[0];
    let second = bandwidth * factors[1];
    let nearer = if (first - implied).abs() <= (second - implied).abs() {
        first
    } else {
        second
    };
    if agree(nearer, implied) {
        return Ok(nearer);
    }
    // Under 1, two decimals are too coarse to agree, and such a figure is of no weight.
    if bandwidth < 1.0 {
        return Ok(0.0);
    }
    Err(Flaw::Disagreement("a size, a bandwidth and a message rate"))
}
