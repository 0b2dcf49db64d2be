//! D-Bus calls that take strings, through `busctl`. It answers in milliseconds, where `firewall-cmd` starts Python.

use std::io;

use serde::Deserialize;

use crate::node::host::program;

/// A method's results, as `busctl --json` gives them: their signature, and an array with one member for each.
#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(tag = "type", content = "data")]
pub enum Reply {
    #[serde(rename = "s")]
    Text([String; 1]),
    #[serde(rename = "as")]
    List([Vec<String>; 1]),
}

impl Reply {
    pub fn into_text(self) -> io::Result<String> {
        match self {
            Self::Text([text]) => Ok(text),
            Self::List(_) => Err(io::Error::other(
                "busctl gave a list where a string was due",
            )),
        }
    }

    pub fn into_list(self) -> io::Result<Vec<String>> {
        match self {
            Self::List([list]) => Ok(list),
            Self::Text(_) => Err(io::Error::other(
                "busctl gave a string where a list was due",
            )),
        }
    }
}

/// `method` is the service, the object, the interface and the method's name.
pub fn call(method: [&str; 4], strings: &[&str]) -> io::Result<Reply> {
    let Some(busctl) = program::find("busctl") else {
        return Err(io::Error::other("busctl is not installed"));
    };
    let signature = "s".repeat(strings.len());
    let mut arguments = vec![
        "--json=short",
        "--auto-start=no",
        "--timeout=90",
        "--",
        "call",
    ];
    arguments.extend(method);
    arguments.push(&signature);
    arguments.extend(strings);
    let reply = match program::run(&busctl, &arguments) {
        Ok(json) => serde_json::from_str(&json).ok(),
        // The option came with systemd 240, and RHEL 8 has 239. No call has been made.
        Err(error) if error.to_string().contains("--json") => {
            from_words(&program::run(&busctl, &arguments[1..])?)
        }
        Err(error) => return Err(error),
    };
    let [.., name] = method;
    reply.ok_or_else(|| io::Error::other(format!("busctl's answer to {name} cannot be read")))
}

/// Reads the plain form, which is `s "public"` or `as 2 "one" "two"`.
fn from_words(line: &str) -> Option<Reply> {
    match &shlex::split(line)?[..] {
        [signature, text] if signature == "s" => Some(Reply::Text([text.clone()])),
        [signature, count, list @ ..] if signature == "as" && count.parse() == Ok(list.len()) => {
            Some(Reply::List([list.to_vec()]))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_an_answer_read_alike() {
        let sources = vec!["10.77.0.0/16".to_owned(), "ipset:a\"b".to_owned()];
        for (json, words, expected) in [
            (
                r#"{"type":"s","data":[""]}"#,
                "s \"\"\n",
                Reply::Text([String::new()]),
            ),
            (
                r#"{"type":"as","data":[[]]}"#,
                "as 0\n",
                Reply::List([Vec::new()]),
            ),
            (
                r#"{"type":"as","data":[["10.77.0.0/16","ipset:a\"b"]]}"#,
                r#"as 2 "10.77.0.0/16" "ipset:a\"b""#,
                Reply::List([sources]),
            ),
        ] {
            assert_eq!(serde_json::from_str::<Reply>(json).unwrap(), expected);
            assert_eq!(from_words(words), Some(expected));
        }
    }

    #[test]
    fn what_is_no_answer_is_not_an_empty_one() {
        for text in ["", "as 2 \"one\"", "b true", r#"{"type":"s","data":[]}"#] {
            assert!(serde_json::from_str::<Reply>(text).is_err(), "{text}");
            assert_eq!(from_words(text), None, "{text}");
        }
        assert!(Reply::List([Vec::new()]).into_text().is_err());
    }
}
