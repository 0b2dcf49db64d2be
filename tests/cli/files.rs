use std::fs::{self, File};
use std::process::Command;

use crate::hopring;
use crate::support::{self, HOPRING};

const RUN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/run-v1.json");

#[test]
fn a_report_to_stdout_adds_to_the_file_that_the_shell_opened() {
    for name in ["/dev/stdout", "-"] {
        let log = tempfile::NamedTempFile::new().unwrap();
        fs::write(&log, "earlier\n").unwrap();
        let appending = File::options().append(true).open(&log).unwrap();
        Command::new(HOPRING).args(["report", RUN, "--markdown", name]).stdout(appending).output().unwrap();
        assert!(fs::read_to_string(&log).unwrap().starts_with("earlier\n# "), "{name}");
    }
}

#[test]
fn a_file_on_stdout_is_followed_by_nothing_else() {
    let page = hopring(&["compare", RUN, RUN, "--html", "-"]).exits(0).stdout;
    assert!(page.trim_end().ends_with("</html>"), "{page}");
}

#[test]
fn a_run_file_past_the_limit_is_refused_without_being_read() {
    let large = tempfile::NamedTempFile::new().unwrap();
    large.as_file().set_len((512 << 20) + 1).unwrap();
    let mut command = Command::new("prlimit");
    command.args([&format!("--data={}", 100 << 20), HOPRING, "report"]).arg(large.path());
    support::run(&mut command).exits(2).says("limit of 512 MiB");
}

#[test]
fn a_run_without_timings_is_not_said_to_have_failed() {
    let mut run: serde_json::Value = serde_json::from_str(&fs::read_to_string(RUN).unwrap()).unwrap();
    run["paths"].as_array_mut().unwrap().iter_mut().for_each(|path| drop(path["latency_us"].take()));
    (run["chain"], run["bench"]) = (serde_json::json!([]), serde_json::Value::Null);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, run.to_string()).unwrap();
    let path = file.path().to_str().unwrap();
    hopring(&["report", path]).exits(0).says("no path was timed");
    hopring(&["compare", path, RUN]).exits(2).says("no path of it was timed");
}
