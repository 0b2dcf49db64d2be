//! Where a command's result goes: text for a person, or one JSON document.

use std::cell::Cell;
use std::io::{IsTerminal, Write};
use std::path::Path;

use serde::Serialize;

use crate::error::{Error, Exit, Result};
use crate::files;
use crate::store::document::{Document, Format};
use crate::text::printable;

pub struct Output {
    json: bool,
    /// A file has been written to stdout, and a result after it would spoil it.
    taken: Cell<bool>,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self {
            json,
            taken: Cell::new(false),
        }
    }

    pub fn is_json(&self) -> bool {
        self.json
    }

    /// Prints a command's result: `body` as a document of this `kind`, or else `text`.
    /// Colour in `text` is dropped for a pipe and under `NO_COLOR`.
    pub fn result(
        &self,
        kind: impl Into<Format>,
        body: &impl Serialize,
        text: impl FnOnce() -> String,
    ) {
        if self.taken.get() {
            return;
        }
        // A reader that has gone away, such as `head`, must not change the exit status.
        let _ = if self.json {
            writeln!(std::io::stdout(), "{}", Document::new(kind, body).to_json())
        } else {
            write!(anstream::stdout(), "{}", text())
        };
    }

    /// Writes a file that the user named.
    pub fn save(&self, path: &Path, text: &str) -> Result<()> {
        self.taken.set(self.taken.get() || files::is_stdout(path));
        files::write(path, text)
    }

    /// Tells the person at the terminal something that is not the result.
    pub fn note(&self, text: &str) {
        let _ = writeln!(anstream::stderr(), "{text}");
    }

    /// Reports `error` in place of a result, and returns its exit status.
    pub fn failure(&self, error: &Error) -> Exit {
        let body = serde_json::json!({"exit": error.exit as u8, "message": error.message});
        self.result("error", &body, String::new);
        self.complain(error)
    }

    /// Reports `error` beside a result, and returns its exit status.
    pub fn complain(&self, error: &Error) -> Exit {
        let lines: Vec<String> = error.message.lines().map(printable).collect();
        self.note(&format!("error: {}", lines.join("\n")));
        error.exit
    }

    /// Shows `plan` on stderr, and asks whether to go on unless that was agreed already.
    pub fn confirm(&self, plan: &str, agreed: bool) -> Result<()> {
        self.note(plan);
        if agreed {
            return Ok(());
        }
        if !std::io::stdin().is_terminal() {
            return Err(Error::bad_input(
                "there is no terminal to ask on, so nothing was changed. Add --yes.",
            ));
        }
        let _ = write!(std::io::stderr(), "Make these changes? [y/N] ");
        let answer = std::io::stdin()
            .lines()
            .next()
            .and_then(Result::ok)
            .unwrap_or_default();
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Error::bad_input("nothing was changed.")),
        }
    }

    /// Prints one event of a stream: a line of text, or a line of JSON.
    pub fn event(&self, kind: impl Into<Format>, body: &impl Serialize, text: &str) {
        let line = if self.json {
            serde_json::json!(Document::new(kind, body)).to_string()
        } else {
            printable(text)
        };
        let _ = writeln!(std::io::stdout(), "{line}");
    }

    /// Prints text that is a file's contents, exactly as it is.
    pub fn file(&self, kind: &'static str, text: &str) {
        if self.json {
            self.result(kind, &serde_json::json!({"text": text}), String::new);
        } else {
            let _ = std::io::stdout().write_all(text.as_bytes());
        }
    }
}
