//! Run files come back as they were saved, and damaged ones do no harm.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::compare::{self, Contender};
use crate::error::Exit;
use crate::fabric::testing::{meshes, with_workstations};
use crate::output::{csv, html, markdown, terminal};
use crate::record::finding::{Code, Finding};
use crate::report;
use crate::report::junit;
use crate::testing::{benched, degraded, healthy, hostile, routed, run};

fn sample() -> Run {
    benched(run(3, "transit: tc"), |_| 1.0)
}

fn document() -> Value {
    serde_json::from_str(&text(&sample())).unwrap()
}

fn refusal(text: &str) -> String {
    let error = parse(text, Path::new("old.json")).unwrap_err();
    assert_eq!(error.exit, Exit::BadInput);
    assert!(error.message.starts_with("old.json: "));
    error.message
}

#[test]
fn a_saved_run_loads_unchanged() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.json");
    for run in [
        sample(),
        routed(),
        degraded(2),
        hostile(),
        run(2, "layout: switch"),
        run(20, "transit: tc"),
    ]
    .into_iter()
    .chain(meshes().map(healthy))
    {
        save(&path, &run).unwrap();
        assert_eq!(load(&path).unwrap(), run);
    }
}

/// Fails at the first value of `old` that `new` lacks or has changed. `new` may have more fields.
#[track_caller]
fn assert_holds(new: &Value, old: &Value, place: &str) {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            for (key, value) in old {
                assert!(new.contains_key(key), "{place}/{key} is lost");
                assert_holds(&new[key], value, &format!("{place}/{key}"));
            }
        }
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            for (index, value) in old.iter().enumerate() {
                assert_holds(&new[index], value, &format!("{place}/{index}"));
            }
        }
        _ => assert_eq!(new, old, "{place}"),
    }
}

#[test]
fn the_runs_of_earlier_builds_open_whole_and_are_written_back_without_loss() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    for name in [
        "run-v1.json",
        "run-v1-load.json",
        "run-v1-bench.json",
        "run-v1-healed.json",
    ] {
        let path = fixtures.join(name);
        let stored = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let run = load(&path).unwrap();
        let written = text(&run);
        assert_holds(&serde_json::from_str(&written).unwrap(), &stored, name);
        assert_eq!(parse(&written, &path).unwrap(), run, "{name}");
    }
}

#[test]
fn what_only_the_controller_needs_to_know_of_a_node_is_not_stored() {
    let mut run = sample();
    let node = &mut run.evidence.environment[0];
    node.facts.record.is_busy = true;
    crate::testing::config(node).unrecorded = true;
    assert_eq!(
        serde_json::from_str::<Value>(&text(&run)).unwrap(),
        document()
    );
}

#[test]
fn each_refusal_names_its_cause() {
    for (pointer, value, cause) in [
        ("/version", json!(2), "Upgrade hopring"),
        ("/kind", json!("comparison"), "its kind is comparison"),
        ("/topology/nodes", json!([]), "0 nodes"),
        (
            "/topology/nodes/1/ports/0/side",
            json!("east"),
            "do not fit its layout",
        ),
        ("/cables/0/to", json!("n3"), "joins other ports"),
        ("/environment", json!([]), "environment"),
        ("/paths/0/to", json!("n9"), "n9 is not in its topology"),
        ("/paths/0/cables", json!([3]), "cable that is not listed"),
        (
            "/paths/0/status",
            json!("not-checked"),
            "verdict is pass, but a required path did not pass",
        ),
        ("/paths", json!([]), "a required path is missing"),
        (
            "/findings",
            json!([Finding::error(Code::Drift, "", "")]),
            "it lists an error",
        ),
        ("/cables/1/state", json!("no-carrier"), "a cable is faulty"),
        ("/environment/1/unreachable", json!("gone"), "out of reach"),
        ("/node_paths/0/status", json!("fail"), "a node address"),
        ("/paths/0/transport", json!("pigeon"), "newer hopring"),
        (
            "/bench/measurements/0/rounds/0/value",
            json!(-1),
            "no possible measurement",
        ),
    ] {
        let mut document = document();
        *document.pointer_mut(pointer).unwrap() = value;
        assert!(refusal(&document.to_string()).contains(cause), "{pointer}");
    }
    assert!(refusal(&document().to_string()[..500]).contains("cut short"));
    assert!(refusal("layout: ring").contains("not a run file"));
}

/// The value reached by taking each turn in turn, or the leaf met on the way.
fn descend<'a>(value: &'a mut Value, turns: &[usize]) -> &'a mut Value {
    let count = value
        .as_array()
        .map(Vec::len)
        .or(value.as_object().map(|map| map.len()))
        .unwrap_or(0);
    let Some((turn, rest)) = turns.split_first().filter(|_| count > 0) else {
        return value;
    };
    match value {
        Value::Object(map) => descend(map.values_mut().nth(turn % count).unwrap(), rest),
        items => descend(&mut items[turn % count], rest),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), cases: 800, ..Default::default() })]

    #[test]
    fn a_damaged_run_is_refused_or_rendered(
        of_a_mesh: bool,
        turns in prop::collection::vec(0..1000usize, 2..8),
        value in prop::sample::select(vec![
            json!(0), json!(1), json!(u64::MAX), json!(1e300), json!(-1e-300), json!(null), json!([]), json!(""),
            json!("n2"), json!("uplink"), json!("chain"), json!(false),
        ]),
    ) {
        let mut document = if of_a_mesh { serde_json::from_str(&text(&healthy(with_workstations()))).unwrap() } else { document() };
        *descend(&mut document, &turns) = value;
        match parse(&document.to_string(), Path::new("old.json")) {
            Err(error) => prop_assert_eq!(error.exit, Exit::BadInput),
            Ok(loaded) => {
                for path in &loaded.evidence.paths {
                    prop_assert!(path.from.node != path.to.node);
                    prop_assert!(path.cables.iter().all(|&cable| cable.0 < loaded.cables.len()));
                }
                prop_assert!(roxmltree::Document::parse(&junit::render(&loaded)).is_ok());
                let mut pages = vec![report::page(&loaded, Default::default())];
                let sides = [loaded, run(3, "layout: switch")].map(|run| Contender::of_run("run", run, false));
                if let [Ok(a), Ok(b)] = sides {
                    pages.extend(compare::compare(vec![a, b]).map(|comparison| compare::text::page(&comparison, compare::text::Naming::Titles)));
                }
                for page in &pages {
                    for text in [terminal::page(page), html::render(page), csv::render(page), markdown::render(page)] {
                        prop_assert!(!text.contains("NaN"));
                    }
                }
            }
        }
    }
}
