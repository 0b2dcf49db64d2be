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
        Command::new(HOPRING)
            .args(["report", RUN, "--markdown", name])
            .stdout(appending)
            .output()
            .unwrap();
        assert!(
            fs::read_to_string(&log).unwrap().starts_with("earlier\n# "),
            "{name}"
        );
    }
}

#[test]
fn a_file_on_stdout_is_followed_by_nothing_else() {
    let page = hopring(&["compare", RUN, RUN, "--html", "-"])
        .exits(0)
        .stdout;
    assert!(page.trim_end().ends_with("</html>"), "{page}");
}

#[test]
fn a_run_file_past_the_limit_is_refused_without_being_read() {
    let large = tempfile::NamedTempFile::new().unwrap();
    large.as_file().set_len((512 << 20) + 1).unwrap();
    let mut command = Command::new("prlimit");
    command
        .args([&format!("--data={}", 100 << 20), HOPRING, "report"])
        .arg(large.path());
    support::run(&mut command).exits(2).says("limit of 512 MiB");
}

#[test]
fn a_run_without_timings_is_not_said_to_have_failed() {
    let mut run: serde_json::Value =
        serde_json::from_str(&fs::read_to_string(RUN).unwrap()).unwrap();
    run["paths"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|path| drop(path["latency_us"].take()));
    (run["chain"], run["bench"]) = (serde_json::json!([]), serde_json::Value::Null);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, run.to_string()).unwrap();
    let path = file.path().to_str().unwrap();
    hopring(&["report", path])
        .exits(0)
        .says("no path was timed");
    hopring(&["compare", path, RUN])
        .exits(2)
        .says("no path of it was timed");
}

#[test]
fn a_padded_file_takes_little_memory_and_no_more_than_a_line_of_it_is_quoted() {
    let run = serde_json::from_str::<serde_json::Value>(&fs::read_to_string(RUN).unwrap())
        .unwrap()
        .to_string();
    let filled = |item: &str| {
        format!(
            "{}{item}",
            format!("{item},").repeat(20_000_000 / (item.len() + 1))
        )
    };
    let word = "x".repeat(5_000_000);
    for (place, with, exit) in [
        ("{", format!("{{\"later\":[{}],", filled("123456")), 0),
        (
            "\"environment\":[",
            format!("\"environment\":[{},", filled("{}")),
            2,
        ),
        (
            "\"findings\":[",
            format!("\"findings\":[{},", filled("[]")),
            2,
        ),
        ("\"verdict\":\"", format!("\"verdict\":\"{word}"), 2),
        (
            "\"sampled\":",
            format!("\"sampled\":\"{word}\",\"later\":"),
            2,
        ),
    ] {
        assert_is_read_within(5, &run.replacen(place, &with, 1), exit);
    }
    // serde holds a path's entry whole, unknown keys included.
    let with = format!("\"paths\":[{{\"later\":[{}],", filled("123456"));
    assert_is_read_within(20, &run.replacen("\"paths\":[{", &with, 1), 0);
}

#[track_caller]
fn assert_is_read_within(times_its_size: usize, run: &str, exit: i32) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, run).unwrap();
    let limit = format!("--data={}", times_its_size * run.len() + (16 << 20));
    let mut command = Command::new("prlimit");
    command.args([&limit, HOPRING, "report"]).arg(file.path());
    assert!(support::run(&mut command).exits(exit).stderr.len() < 400);
}

#[test]
fn endless_nesting_is_refused_where_it_passes_the_limit() {
    for head in ["", "nodes: "] {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, head.to_owned() + &"[ \"]\",".repeat(30_000)).unwrap();
        let mut command = Command::new("prlimit");
        command
            .args(["--cpu=1", HOPRING, "plan", "--offline"])
            .arg(file.path());
        support::run(&mut command)
            .exits(2)
            .says("limit of 16 levels");
    }
}
