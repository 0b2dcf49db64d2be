//! The options that write a report to files, shared by `report`, `compare` and `forecast`.

use std::path::{Path, PathBuf};

use super::output::Output;
use crate::error::Result;
use crate::files;
use crate::output::page::Page;
use crate::output::{csv, html, markdown};

#[derive(clap::Args)]
pub struct Formats {
    /// Write one self-contained web page
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,
    /// Write every figure on a row of its own
    #[arg(long, value_name = "OUT")]
    csv: Option<PathBuf>,
    /// Write the report as Markdown
    #[arg(long, value_name = "OUT")]
    markdown: Option<PathBuf>,
}

/// A file to write, and its text.
pub type Rendered<'a> = (&'a Path, String);

impl Formats {
    /// `for_programs` is the page as the CSV has it.
    pub fn render(&self, page: &Page, for_programs: &Page) -> Vec<Rendered<'_>> {
        let mut outputs = Vec::new();
        if let Some(path) = self.html.as_deref() {
            outputs.push((path, html::render(page)));
        }
        if let Some(path) = self.csv.as_deref() {
            outputs.push((path, csv::render(for_programs)));
        }
        if let Some(path) = self.markdown.as_deref() {
            outputs.push((path, markdown::render(page)));
        }
        outputs
    }
}

/// Writes the outputs, or none of them if one would overwrite an input or another output.
pub fn write(outputs: &[Rendered], inputs: &[&Path], out: &Output) -> Result<()> {
    let paths: Vec<&Path> = outputs.iter().map(|(path, _)| *path).collect();
    files::check_outputs(&paths, inputs)?;
    for (path, text) in outputs {
        out.save(path, text)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn an_output_that_is_an_input_or_another_output_is_refused_under_any_name() {
        let folder = tempfile::tempdir().unwrap();
        let [input, link, page, again] =
            ["run", "link", "page", "./page"].map(|name| folder.path().join(name));
        fs::write(&input, "measured").unwrap();
        std::os::unix::fs::symlink(&input, &link).unwrap();
        for (second, cause) in [(&link, "also an input"), (&again, "named twice")] {
            let error = write(
                &[(&page, "a".into()), (second, "b".into())],
                &[&input],
                &Output::new(false),
            )
            .unwrap_err();
            assert!(error.message.contains(cause));
        }
        assert!(!page.exists() && fs::read_to_string(&input).unwrap() == "measured");
    }
}
