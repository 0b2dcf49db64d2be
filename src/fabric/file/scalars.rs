//! Words, numbers, booleans and paths, as people spell them.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::tree::{Parsed, quoted};

/// The candidate of which `text` is most likely a misspelling.
pub fn nearest<'a>(text: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let text: String = text.to_lowercase().chars().take(64).collect();
    let scored = candidates
        .iter()
        .map(|&word| (strsim::normalized_damerau_levenshtein(&text, word), word));
    scored
        .filter(|(score, _)| *score >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, word)| word)
}

/// One of `choices`, in any case.
pub fn word<T: Copy>(choices: &[(&str, T)]) -> impl Fn(&str) -> Parsed<T> {
    move |text| {
        for (word, value) in choices {
            if word.eq_ignore_ascii_case(text) {
                return Ok(*value);
            }
        }
        let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
        let fix = match nearest(text, &words) {
            Some(word) => format!("Did you mean `{word}`?"),
            None => "Choose one.".to_owned(),
        };
        Err(format!(
            "{} is not one of {}. {fix}",
            quoted(text),
            words.join(", ")
        ))
    }
}

pub fn boolean(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "y" | "on" | "1" | "enabled" => Ok(true),
        "false" | "no" | "n" | "off" | "0" | "disabled" => Ok(false),
        _ => Err(format!(
            "{} is neither true nor false. Write one of those.",
            quoted(text)
        )),
    }
}

/// A whole number within `range`. A leading zero is padding and does not mean octal.
pub fn number<T: TryFrom<u64> + PartialOrd + Display>(
    range: RangeInclusive<T>,
) -> impl Fn(&str) -> Parsed<T> {
    move |text| {
        let value = match text.to_ascii_lowercase().strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex, 16),
            None => text.strip_suffix(".0").unwrap_or(text).parse(),
        };
        if let Ok(value) = value
            && let Ok(value) = T::try_from(value)
            && range.contains(&value)
        {
            return Ok(value);
        }
        Err(format!(
            "{} is not allowed. Write a whole number from {} to {}, in digits only.",
            quoted(text),
            range.start(),
            range.end()
        ))
    }
}

/// Free text for people to read.
pub fn label(text: &str) -> Parsed<String> {
    if text.chars().count() > 100 || text.contains(char::is_control) {
        return Err(format!(
            "{} is not a label. Write one line of at most 100 characters.",
            quoted(text)
        ));
    }
    Ok(text.into())
}

/// A path, taken from `folder` unless it is absolute or starts with `~/`.
pub fn path(text: &str, folder: &Path) -> Parsed<PathBuf> {
    if text.contains(char::is_control) {
        return Err(format!(
            "{} holds a control character. Remove it.",
            quoted(text)
        ));
    }
    let (base, rest) = match text.strip_prefix("~/") {
        Some(rest) => {
            let home = std::env::home_dir()
                .ok_or("there is no home folder for `~`. Write the full path.")?;
            (home, rest.trim_start_matches('/'))
        }
        None if text.starts_with('~') => {
            return Err("only `~/` is expanded. Write the full path.".into());
        }
        None => (folder.to_owned(), text),
    };
    Ok(base.join(rest).components().collect())
}
