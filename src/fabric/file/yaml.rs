//! Turns YAML into a [`Value`] tree, within limits. No other file knows the YAML library.
//!
//! serde_yaml gives a scalar's spelling only when asked for a string, and a position only in an error.
//! So one walk learns which values are scalars, a second asks for those as strings, and [`locate`]
//! walks again to fail on purpose at the value that it looks for.

use std::collections::HashSet;
use std::fmt;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, Visitor};

use super::slips;
use super::tree::{Kind, Position, Spot, Value};

const MAX_DEPTH: usize = 16;
const MAX_DIGITS: usize = 1000;
/// These two count what aliases expand to.
const MAX_VALUES: usize = 50_000;
const MAX_TEXT_BYTES: usize = 1024 * 1024;

type Refusal = (Position, String);

pub fn read(text: &str) -> Result<Value, Refusal> {
    screen(text)?;
    check_anchors(text)?;
    let mut documents = serde_yaml::Deserializer::from_str(text);
    let mut first = Walk::default();
    if let Some(document) = documents.next() {
        first.run(document, text)?;
    }
    // A closing `---` starts an empty document, which hides nothing.
    if let Some(error) = documents.find_map(|document| <()>::deserialize(document).err()) {
        return Err((position(&error), "a second YAML document starts here. Keep one topology in a file.".into()));
    }
    let document = serde_yaml::Deserializer::from_str(text).next();
    let mut second = Walk { respell: first.respell, ..Walk::default() };
    document.map_or(Ok(Value { at: Spot(0), kind: Kind::Empty }), |document| second.run(document, text))
}

/// Where the value that [`read`] numbered `spot` stands in `text`.
pub fn locate(text: &str, spot: Spot) -> Position {
    let mut walk = Walk { stop_at: Some(spot), ..Walk::default() };
    walk.run(serde_yaml::Deserializer::from_str(text), text).err().map_or(Position::START, |(position, _)| position)
}

/// Refuses what the library handles badly before a walk can stop it. It gives a control character no position,
/// takes time that grows with the square of the open brackets, and parses a number anew for each alias of it.
fn screen(text: &str) -> Result<(), Refusal> {
    let (mut open, mut digits) = (0_usize, 0);
    for (offset, c) in text.char_indices() {
        digits = if c.is_ascii_hexdigit() { digits + 1 } else { 0 };
        let message = match c {
            '[' | '{' if open == 4 * MAX_DEPTH => too_deep(),
            _ if digits > MAX_DIGITS => format!("a number is past the limit of {MAX_DIGITS} digits. Shorten it."),
            _ if c.is_control() && !matches!(c, '\t' | '\r' | '\n') => {
                format!("the control character {c:?} is not allowed. Remove it, and save the file as UTF-8.")
            }
            _ => {
                open = (open + usize::from(matches!(c, '[' | '{'))).saturating_sub(matches!(c, ']' | '}').into());
                continue;
            }
        };
        return Err((Position::after(&text[..offset]), message));
    }
    Ok(())
}

/// YAML lets an anchor be defined again, but the library then gives later aliases the wrong value.
fn check_anchors(text: &str) -> Result<(), Refusal> {
    let mut seen = HashSet::new();
    for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.trim_start().starts_with('#')) {
        let words = line.split(" #").next().unwrap_or_default().split([' ', '\t', ',', '[', ']', '{', '}']);
        let mut anchors = words.filter(|word| {
            word.strip_prefix('&').is_some_and(|name| name.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
        });
        if let Some(anchor) = anchors.find(|anchor| !seen.insert(*anchor)) {
            return Err((
                Position { line: index + 1, column: 1 },
                format!("the anchor {anchor:.40} is defined twice. Give each its own name."),
            ));
        }
    }
    Ok(())
}

fn too_deep() -> String {
    format!("nested deeper than the limit of {MAX_DEPTH} levels. Check the brackets, indentation and aliases.")
}

fn too_large() -> String {
    let mebibytes = MAX_TEXT_BYTES >> 20;
    format!("with aliases expanded, this is past the limit of {MAX_VALUES} values or {mebibytes} MiB. Repeat less.")
}

fn position(error: &serde_yaml::Error) -> Position {
    error.location().map_or(Position::START, |at| Position { line: at.line(), column: at.column() })
}

fn syntax(error: &serde_yaml::Error, text: &str) -> Refusal {
    let at = position(error);
    // The library has its own guard against aliases, which a small file meets first.
    if error.to_string() == "repetition limit exceeded" {
        return (at, too_large());
    }
    let otherwise = "Check the indentation, brackets and quotes here and just above.";
    slips::behind(at, text).unwrap_or_else(|| (at, format!("not valid YAML: {error}. {otherwise}")))
}

#[derive(Default)]
struct Walk {
    values: usize,
    text_bytes: usize,
    depth: usize,
    /// The scalars that the library takes for numbers or booleans.
    respell: HashSet<Spot>,
    stop_at: Option<Spot>,
    /// Kept here because the library would wrap it in words of its own.
    refusal: Option<String>,
}

impl Walk {
    fn run(&mut self, document: serde_yaml::Deserializer, text: &str) -> Result<Value, Refusal> {
        self.deserialize(document).map_err(|error| match self.refusal.take() {
            Some(message) => (position(&error), message),
            None => syntax(&error, text),
        })
    }

    fn refuse<E: de::Error>(&mut self, message: String) -> E {
        E::custom(self.refusal.insert(message))
    }

    /// Numbers the value now being visited.
    fn enter<E: de::Error>(&mut self) -> Result<Spot, E> {
        let spot = Spot(self.values);
        self.values += 1;
        if self.stop_at == Some(spot) {
            Err(E::custom("found"))
        } else if self.depth > MAX_DEPTH {
            Err(self.refuse(too_deep()))
        } else if self.values > MAX_VALUES || self.text_bytes > MAX_TEXT_BYTES {
            Err(self.refuse(too_large()))
        } else {
            Ok(spot)
        }
    }
}

impl<'de> DeserializeSeed<'de> for &mut Walk {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        self.depth += 1;
        let value = if self.respell.contains(&Spot(self.values)) {
            input.deserialize_str(&mut *self)
        } else {
            input.deserialize_any(&mut *self)
        };
        self.depth -= 1;
        value
    }
}

macro_rules! respell {
    ($($visit:ident($kind:ty)),*) => {$(
        fn $visit<E: de::Error>(self, _: $kind) -> Result<Value, E> {
            self.respell.insert(Spot(self.values));
            self.visit_unit()
        }
    )*};
}

impl<'de> Visitor<'de> for &mut Walk {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value, a list or a map")
    }

    respell!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128), visit_f64(f64));

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value { at: self.enter()?, kind: Kind::Empty })
    }

    fn visit_none<E: de::Error>(self) -> Result<Value, E> {
        self.visit_unit()
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        self.text_bytes += text.len();
        Ok(Value { at: self.enter()?, kind: Kind::Text(text.into()) })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let at = self.enter()?;
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(&mut *self)? {
            items.push(item);
        }
        Ok(Value { at, kind: Kind::List(items) })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let at = self.enter()?;
        let mut entries = Vec::new();
        while let Some(key) = map.next_key_seed(&mut *self)? {
            entries.push((key, map.next_value_seed(&mut *self)?));
        }
        Ok(Value { at, kind: Kind::Map(entries) })
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<Value, A::Error> {
        Err(self.refuse("`!` starts a YAML tag, and a topology has none. Remove it, or quote the value.".into()))
    }
}
