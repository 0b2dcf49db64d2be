//! Times, sizes, rates and lists as a person reads them.

use crate::text::printable;

/// `value` to three significant digits, and never with an exponent.
pub fn figure(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 99.95.. => 0,
        9.995.. => 1,
        0.09995.. => 2,
        0.0005.. => 3,
        _ => 4,
    };
    format!("{value:.decimals$}")
}

/// A time given in microseconds: `0.92 µs`, `31.4 ms`, `12.0 s`.
pub fn micros(us: f64) -> String {
    match us.abs() {
        999_500.0.. => format!("{} s", figure(us / 1e6)),
        999.5.. => format!("{} ms", figure(us / 1e3)),
        _ => format!("{} µs", figure(us)),
    }
}

pub fn gbps(rate: f64) -> String {
    if rate.abs() < 0.9995 {
        format!("{} Mb/s", figure(rate * 1e3))
    } else {
        format!("{} Gb/s", figure(rate))
    }
}

/// A size in the largest unit that states it exactly: `64 B`, `4 KiB`, `1027 B`.
pub fn bytes(size: usize) -> String {
    let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
    let (scale, unit) = units
        .into_iter()
        .find(|(scale, _)| size >= *scale && size.is_multiple_of(*scale))
        .unwrap_or((1, "B"));
    format!("{} {unit}", size / scale)
}

/// An amount of data, to three figures: `512 B`, `1.50 GB`.
pub fn size(bytes: u64) -> String {
    for (scale, unit) in [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")] {
        if bytes as f64 >= 0.9995 * scale {
            return format!("{} {unit}", figure(bytes as f64 / scale));
        }
    }
    format!("{bytes} B")
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// `1 path`, `3 paths`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first `most` items, and how many are left: `n1, n2 and 5 more`.
pub fn list(items: &[impl AsRef<str>], most: usize) -> String {
    let shown = items
        .iter()
        .take(most)
        .map(AsRef::as_ref)
        .collect::<Vec<_>>()
        .join(", ");
    if items.len() > most {
        format!("{shown} and {} more", items.len() - most)
    } else {
        shown
    }
}

/// A printable name, less its middle if it has more than `most` letters: host names tend to differ at one end.
pub fn shortened(name: &str, most: usize) -> String {
    let name = printable(name);
    let count = name.chars().count();
    if count <= most {
        return name;
    }
    name.chars()
        .take(most / 2)
        .chain(['…'])
        .chain(name.chars().skip(count + 1 - most / 2))
        .collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Hops,
    Bytes,
    Micros,
    Gbps,
    /// A job's own figure, of which more is better.
    Rate,
}

impl Quantity {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Hops => count(value as usize, "hop"),
            Self::Bytes => bytes(value as usize),
            Self::Micros => micros(value),
            Self::Gbps => gbps(value),
            Self::Rate => figure(value),
        }
    }

    pub fn show_range(self, low: f64, high: f64) -> String {
        format!("{} to {}", self.show(low), self.show(high))
    }

    pub fn is_more_better(self) -> bool {
        matches!(self, Self::Gbps | Self::Rate)
    }

    /// The unit's name in CSV and JSON.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Hops => "hops",
            Self::Bytes => "B",
            Self::Micros => "us",
            Self::Gbps => "Gb/s",
            Self::Rate => "rate",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_spills_into_a_fourth_digit() {
        let shown = [
            0.004, 0.9, 9.999, 99.99, 999.7, 200_000.0, 999_999.0, -1500.0,
        ]
        .map(micros);
        assert_eq!(
            shown,
            [
                "0.004 µs",
                "0.90 µs",
                "10.0 µs",
                "100 µs",
                "1.00 ms",
                "200 ms",
                "1.00 s",
                "-1.50 ms"
            ]
        );
    }

    #[test]
    fn sizes_are_exact_and_rates_keep_their_digits() {
        assert_eq!(
            [0, 1027, 4096, 8 << 20].map(bytes),
            ["0 B", "1027 B", "4 KiB", "8 MiB"]
        );
        assert_eq!([0.0123, 23.14].map(gbps), ["12.3 Mb/s", "23.1 Gb/s"]);
    }
}
