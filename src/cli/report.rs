//! `hopring report`: a saved run, shown again or written in another format.

use std::path::PathBuf;

use serde_json::json;

use super::formats::{self, Formats};
use super::output::Output;
use crate::error::{Exit, Result};
use crate::report::{self, View, junit};
use crate::store::document::RUN;
use crate::store::{record, v1};
use crate::text::printable;

#[derive(clap::Args)]
pub struct Args {
    /// A file from `validate --out` or `bench --out`
    run: PathBuf,
    #[command(flatten)]
    formats: Formats,
    /// Write JUnit XML, for CI
    #[arg(long, value_name = "OUT")]
    junit: Option<PathBuf>,
}

pub fn run(args: Args, out: &Output) -> Result<Exit> {
    let run = record::load(&args.run)?;
    let view = View {
        is_brief: false,
        saved_as: Some(&args.run),
    };
    let page = report::page(&run, view);
    let mut outputs = args.formats.render(&page, &page);
    if let Some(path) = &args.junit {
        outputs.push((path, junit::render(&run)));
    }
    formats::write(&outputs, &[&args.run], out)?;
    if outputs.is_empty() {
        out.result(RUN, &v1::Run::of(&run), || report::text(&run, view));
    } else {
        let written: Vec<String> = outputs
            .iter()
            .map(|(path, _)| path.display().to_string())
            .collect();
        for path in &written {
            out.note(&format!("Wrote {}", printable(path)));
        }
        out.result(
            "report",
            &json!({"verdict": run.verdict, "written": written}),
            String::new,
        );
    }
    Ok(Exit::Done)
}
