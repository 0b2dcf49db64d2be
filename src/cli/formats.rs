//! The options that write a report to files, shared by `report` and `compare`.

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

type Renderer = fn(&Page) -> String;

impl Formats {
    pub fn render(&self, page: &Page) -> Vec<Rendered<'_>> {
        let formats: [(_, Renderer); 3] = [
            (&self.html, html::render),
            (&self.csv, csv::render),
            (&self.markdown, markdown::render),
        ];
        formats
            .into_iter()
            .filter_map(|(path, render)| Some((path.as_deref()?, render(page))))
            .collect()
    }
}

/// Writes the outputs, or none of them if one would overwrite an input or another output.
pub fn write(outputs: &[Rendered], inputs: &[&Path], out: &Output) -> Result<()> {
    files::check_outputs(
        &Vec::from_iter(outputs.iter().map(|(path, _)| *path)),
        inputs,
    )?;
    outputs
        .iter()
        .try_for_each(|(path, text)| out.save(path, text))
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
