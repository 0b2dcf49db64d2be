use std::process::Command;

use serde_json::Value;

use crate::hopring;
use crate::support::{HOPRING, holds, items, run};

/// The help of a command, and of every command under it.
fn help(command: &[&str]) -> String {
    let text = hopring(&[command, &["-h"]].concat()).exits(0).stdout;
    let listed = text
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next());
    let below: String = names
        .filter(|name| *name != "help" && command.len() < 2)
        .map(|name| help(&[command, &[name]].concat()))
        .collect();
    format!("$ hopring {}\n{text}\n{below}", command.join(" "))
}

/// A change here may only add: programs are written against these commands and flags.
#[test]
fn the_command_line_is_as_it_was_released() {
    insta::assert_snapshot!(help(&[]));
}

#[test]
fn with_json_even_a_usage_error_is_one_document() {
    for words in [
        &["plan", "--json"][..],
        &["--json", "plan", "no-such-file.yaml", "--offline"],
        &["discover", "--json", "--", "a", "-oProxyCommand=x"],
    ] {
        let error = hopring(words).exits(2).json();
        assert_eq!(
            (&error["version"], &error["kind"], &error["exit"]),
            (&1.into(), &"error".into(), &2.into())
        );
    }
}

#[test]
fn a_version_1_topology_keeps_its_addresses_and_routes() {
    insta::assert_snapshot!(
        hopring(&[
            "plan",
            "--offline",
            "--full",
            "tests/fixtures/topology-v1.yaml"
        ])
        .exits(0)
        .stdout
        .split("The file is valid")
        .next()
        .unwrap()
    );
}

#[test]
fn a_version_1_run_opens_whole() {
    let stored: Value = serde_json::from_str(include_str!("../fixtures/run-v1.json")).unwrap();
    assert!(!items(&stored["bench"]["measurements"]).is_empty());
    assert!(holds(
        &hopring(&["report", "tests/fixtures/run-v1.json", "--json"])
            .exits(0)
            .json(),
        &stored
    ));
    hopring(&[
        "compare",
        "tests/fixtures/run-v1.json",
        "tests/fixtures/run-v1.json:tcp",
    ])
    .exits(0)
    .says("Small messages");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_demo_without_the_labs_programs_names_them_all_in_one_command() {
    let refusal = run(Command::new(HOPRING).arg("demo").env("PATH", "/nowhere")).exits(3);
    refusal
        .says("apt-get install qemu-system-x86 ")
        .says(" mmdebstrap ")
        .says(" gcc ");
}
