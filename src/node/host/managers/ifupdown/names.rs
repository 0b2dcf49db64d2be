//! The ways in which an interfaces file can name a port: ranges, regular expressions, patterns and VLANs.

use crate::node::host::managers::claim::{Port, without_label};
use crate::node::host::program;

/// What a word, or a list of them, has to do with a port.
#[derive(Debug, PartialEq, Eq)]
pub enum Mention {
    Port,
    /// A VLAN on the port, by its name.
    Vlan(String),
    /// This word may stand for the port, but only the manager can tell.
    Unclear(String),
}

/// Whether the word is the port's name and stands for no other, as `eth0`, `eth0:1` and `eth0=home` do.
pub fn is_name_of(word: &str, port: &Port) -> bool {
    let physical = word.split('=').next().unwrap_or(word);
    port.is_named(without_label(physical))
}

/// For a name, which may have ranges in it, as `swp[1-4].100` has.
pub fn mention(word: &str, port: &Port) -> Option<Mention> {
    let name = without_label(word);
    if is_in_range(name, port) {
        return Some(Mention::Port);
    }
    if let Some((lower, _)) = name.split_once('.')
        && is_in_range(lower, port)
    {
        return Some(Mention::Vlan(name.into()));
    }
    // ifupdown2 runs its files through a template engine.
    let (literal, _) = word.split_once("${")?;
    if port.names.iter().any(|name| name.starts_with(literal)) {
        return Some(Mention::Unclear(word.into()));
    }
    None
}

/// For the value of `bridge-ports` and its like.
pub fn mention_in_list(words: &[&str], port: &Port) -> Option<Mention> {
    let mut previous = "";
    let mut is_after_regex = false;
    for &word in words {
        let mentioned = match word {
            "regex" | "noregex" => {
                is_after_regex = word == "regex";
                None
            }
            "glob" | "noglob" | "none" => None,
            "all" => Some(Mention::Port),
            // ifupdown2 takes one expression, and ties only its end. bridge-utils ties both ends of all that follow.
            _ if previous == "regex" => mention_by_regex(word, &format!("{word}$"), port),
            _ if previous == "glob" => mention(&bracketed(word), port).or(mention(word, port)),
            _ if is_after_regex => {
                mention(word, port).or_else(|| mention_by_regex(word, &format!("^{word}$"), port))
            }
            _ => mention(word, port),
        };
        if mentioned.is_some() {
            return mentioned;
        }
        previous = word;
    }
    None
}

/// Whether a word of classic ifupdown's, such as `/en*=home` or `mac/b8:ce:*`, selects the port.
pub fn is_pattern_for(word: &str, port: &Port) -> bool {
    let mut fields = word.split('=').next().unwrap_or(word).split('/');
    match (fields.next(), fields.next()) {
        (Some("" | "name"), Some(pattern)) => port.fits(pattern),
        (Some("mac" | "address"), Some(pattern)) => port.mac_fits(pattern),
        _ => false,
    }
}

/// awk has the same regular expressions as the `egrep` that bridge-utils runs.
fn mention_by_regex(word: &str, expression: &str, port: &Port) -> Option<Mention> {
    let arguments = [
        "BEGIN { print (ARGV[1] ~ ARGV[2]) }",
        &port.names[0],
        expression,
    ];
    let answer = program::find("awk").and_then(|awk| program::run(&awk, &arguments).ok());
    match answer.as_deref().map(str::trim) {
        Some("1") => Some(Mention::Port),
        Some("0") => None,
        _ => Some(Mention::Unclear(word.into())),
    }
}

/// `swp1-4.100`, which may follow `glob`, as `swp[1-4].100`.
fn bracketed(word: &str) -> String {
    let Some((before, after)) = word.rsplit_once('-') else {
        return word.into();
    };
    if word.contains('[') {
        return word.into();
    }
    let prefix = before.trim_end_matches(|c: char| c.is_ascii_digit());
    let suffix = after.trim_start_matches(|c: char| c.is_ascii_digit());
    let range = &word[prefix.len()..word.len() - suffix.len()];
    format!("{prefix}[{range}]{suffix}")
}

fn is_in_range(pattern: &str, port: &Port) -> bool {
    port.names.iter().any(|name| range_has(pattern, name))
}

fn range_has(pattern: &str, name: &str) -> bool {
    let Some((prefix, first, last, suffix)) = first_range(pattern) else {
        return pattern == name;
    };
    let Some(rest) = name.strip_prefix(prefix) else {
        return false;
    };
    let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
    for length in 1..=digits {
        if let Ok(number) = rest[..length].parse()
            && (first..=last).contains(&number)
            && range_has(suffix, &rest[length..])
        {
            return true;
        }
    }
    false
}

/// What comes before the first `[1-4]`, its two numbers, and what comes after it.
fn first_range(pattern: &str) -> Option<(&str, u64, u64, &str)> {
    let (prefix, rest) = pattern.split_once('[')?;
    let (range, suffix) = rest.split_once(']')?;
    let (first, last) = range.split_once('-')?;
    Some((prefix, first.parse().ok()?, last.parse().ok()?, suffix))
}
