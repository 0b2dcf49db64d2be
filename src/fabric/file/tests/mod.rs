//! Tests of the reader, all through the text of a file.

mod addresses;
mod meshes;
mod mistakes;
mod properties;
mod spellings;

use std::path::Path;

use crate::error::Exit;
use crate::fabric::Topology;

const PORTS: &str = "ports: {west: w, east: e}\n";

/// A ring of two, with `extra` from line 4 on.
fn ring(extra: &str) -> String {
    format!("transit: tc\n{PORTS}nodes: [a, b]\n{extra}\n")
}

/// A ring with these nodes on line 3.
fn ring_of(nodes: &str) -> String {
    format!("transit: tc\n{PORTS}nodes: [{nodes}]\n")
}

#[track_caller]
fn read(text: &str) -> Topology {
    super::parse(text, Path::new("site/t.yaml")).unwrap()
}

#[track_caller]
fn refused(text: &str, expected: &str) {
    let error = super::parse(text, Path::new("t.yaml")).expect_err(expected);
    assert_eq!(error.exit, Exit::BadInput);
    assert!(
        error.message.contains(expected),
        "{:?} lacks {expected:?}",
        error.message
    );
}

#[test]
fn every_example_loads() {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/topologies")).unwrap();
    assert!(
        folder
            .map(|entry| super::load(&entry.unwrap().path()).unwrap())
            .collect::<Vec<_>>()
            .len()
            >= 6
    );
}

#[test]
fn the_samples_in_the_reference_are_valid() {
    let samples = include_str!("../../../../docs/topology.md")
        .split("```yaml")
        .skip(1);
    let sizes: Vec<_> = samples
        .map(|rest| read(rest.split("```").next().unwrap()).nodes.len())
        .collect();
    assert_eq!(sizes, [4, 6, 2, 3]);
}

#[test]
fn a_missing_oversized_or_undecodable_file_is_bad_input() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("latin"), b"mtu: 9000\n# B\xfcro\n").unwrap();
    std::fs::write(folder.path().join("large"), "ü".repeat(200_000)).unwrap();
    for (name, expected) in [
        ("none", "none: cannot be read"),
        ("latin", ":2:4: this is not UTF-8"),
        ("large", "256 KiB"),
    ] {
        let error = super::load(&folder.path().join(name)).unwrap_err();
        assert_eq!(error.exit, Exit::BadInput);
        assert!(error.message.contains(expected), "{error}");
    }
}
