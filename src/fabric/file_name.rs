//! What to call a topology's file in a command that is advised.

use std::fmt;
use std::path::Path;

use regex_lite::{Captures, Regex};

use crate::text::typed;

/// The default is for a topology that was stored, whose file is not known.
#[derive(Clone, Debug, Default)]
pub struct FileName(Option<String>);

impl FileName {
    pub fn of(path: &Path) -> Self {
        Self(Some(typed(path)))
    }

    /// A finding's fix is stored without the file. This puts it into the first command that the fix says to run.
    pub fn named_in(&self, fix: &str) -> String {
        let command = Regex::new(
            r"([Rr]un hopring (?:apply|heal|validate))([.,]| --| (?:again|after|once|to)[ .])",
        )
        .expect("a valid pattern");
        let with_file = |found: &Captures<'_>| format!("{} {self}{}", &found[1], &found[2]);
        command.replace(fix, with_file).into()
    }
}

/// Two topologies are the same, whatever their files are called.
impl PartialEq for FileName {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_deref().unwrap_or("FILE"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_gets_the_file_once_and_as_it_must_be_typed() {
        for (file, fix, expected) in [
            (
                "$1.yaml",
                "Run hopring apply.",
                "Run hopring apply '$1.yaml'.",
            ),
            (
                "-x",
                "Then run hopring apply --reboot.",
                "Then run hopring apply ./-x --reboot.",
            ),
            (
                "a",
                "Run hopring heal a --with n1.",
                "Run hopring heal a --with n1.",
            ),
        ] {
            assert_eq!(FileName::of(file.as_ref()).named_in(fix), expected);
        }
    }
}
