//! Refuses JSON that would take far more memory as a run than it does as text. It keeps none of what it reads.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// The text itself is the fifth time.
const TIMES_THE_TEXT: usize = 3;
const ALLOWANCE: usize = 16 << 20;
/// serde holds one entry of a list whole, unknown keys included, at up to 64 bytes a value.
const MOST_VALUES_IN_AN_ENTRY: usize = 300_000;

/// The bytes that a value is taken to cost.
const NUMBER: usize = 8;
const TEXT: usize = 24;
const OBJECT: usize = 96;
/// These lists' entries are large even if they are written as `{}`.
const LARGE_ENTRIES: [(&str, usize); 7] = [
    ("environment", 2048),
    ("ports", 512),
    ("links", 256),
    ("fabrics", 256),
    ("cards", 512),
    ("gpus", 256),
    ("firmware", 128),
];

pub fn check(text: &str) -> Result<(), serde_json::Error> {
    let budget = Cell::new(TIMES_THE_TEXT * text.len() + ALLOWANCE);
    let scale = Scale {
        budget: &budget,
        is_listed: false,
        object: OBJECT,
    };
    scale
        .deserialize(&mut serde_json::Deserializer::from_str(text))
        .map(drop)
}

/// Weighs one value, and counts the values in it.
#[derive(Clone, Copy)]
struct Scale<'a> {
    budget: &'a Cell<usize>,
    /// It is an entry of a list. The fields of an object are part of that object's cost.
    is_listed: bool,
    object: usize,
}

impl Scale<'_> {
    fn spend<E: Error>(self, bytes: usize) -> Result<usize, E> {
        let left = self
            .budget
            .get()
            .checked_sub(if self.is_listed { bytes } else { 0 });
        self.budget.set(
            left.ok_or_else(|| E::custom("it is past the limit of 5 times its size in memory"))?,
        );
        Ok(1)
    }
}

impl<'de> DeserializeSeed<'de> for Scale<'_> {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<usize, D::Error> {
        value.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Scale<'_> {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: Error>(self) -> Result<usize, E> {
        self.spend(NUMBER)
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<usize, E> {
        self.spend(NUMBER)
    }

    fn visit_i64<E: Error>(self, _: i64) -> Result<usize, E> {
        self.spend(NUMBER)
    }

    fn visit_u64<E: Error>(self, _: u64) -> Result<usize, E> {
        self.spend(NUMBER)
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<usize, E> {
        self.spend(NUMBER)
    }

    fn visit_str<E: Error>(self, _: &str) -> Result<usize, E> {
        self.spend(TEXT)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<usize, A::Error> {
        let mut values = self.spend(TEXT)?;
        while let Some(more) = list.next_element_seed(Self {
            is_listed: true,
            ..self
        })? {
            values += more;
        }
        Ok(values)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<usize, A::Error> {
        let mut values = self.spend(self.object)?;
        while let Some(key) = map.next_key::<String>()? {
            let object = LARGE_ENTRIES
                .iter()
                .find(|(name, _)| *name == key)
                .map_or(OBJECT, |(_, bytes)| *bytes);
            values += map.next_value_seed(Self {
                is_listed: false,
                object,
                ..self
            })?;
            if self.is_listed && values > MOST_VALUES_IN_AN_ENTRY {
                return Err(A::Error::custom(format!(
                    "an entry is past the limit of {MOST_VALUES_IN_AN_ENTRY} values"
                )));
            }
        }
        Ok(values)
    }
}
