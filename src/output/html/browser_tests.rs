//! The pages as Chromium lays them out.

use std::process::Command;

use maud::{PreEscaped, html};
use serde_json::{Value, json};

use crate::compare::text::{self, Naming};
use crate::compare::{self, Contender};
use crate::output::page::Page;
use crate::report;
use crate::testing::{benched, degraded, hostile, run};

/// The page allows no script, so this one measures it from a parent frame.
const MEASURE: &str = r#"onload = () => {
    const view = frames[0], page = view.document, all = selector => [...page.querySelectorAll(selector)];
    const brightness = colour => colour.match(/\d+/g).slice(0, 3).reduce((sum, part) => sum + part / 3, 0);
    const clipped = text => {
        const inner = text.getBoundingClientRect(), outer = text.ownerSVGElement.getBoundingClientRect();
        return inner.left < outer.left || inner.right > outer.right || inner.top < outer.top || inner.bottom > outer.bottom;
    };
    const style = view.getComputedStyle(page.body);
    document.body.textContent = "RESULT" + JSON.stringify({
        dark: brightness(style.backgroundColor) < brightness(style.color),
        overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
        clipped: all("svg text").filter(clipped).length,
        scripts: all("script").length,
        fetched: view.performance.getEntriesByType("resource").length,
        curves: all("figure > svg .curve").some(curve => curve.getBBox().width > 0),
    }) + "RESULT";
}"#;

fn measure(page: &Page, width: u32, dark: bool) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("frame.html");
    let frame = html! {
        meta charset="utf-8";
        script { (PreEscaped(MEASURE)) }
        iframe width=(width) srcdoc=(super::render(page)) {}
    };
    std::fs::write(&file, frame.into_string()).unwrap();
    let output = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()))
        .args([
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-sync",
            "--dump-dom",
        ])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
            "--timeout=60000",
        ])
        // Chromium refuses to start its sandbox as root.
        .args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"))
        .arg(format!(
            "--blink-settings=preferredColorScheme={}",
            u8::from(!dark)
        ))
        .arg(format!(
            "--user-data-dir={}",
            folder.path().join("profile").display()
        ))
        .arg(&file)
        .output()
        .expect("chromium is on PATH, or named by CHROMIUM");
    let dom = String::from_utf8_lossy(&output.stdout);
    let result = dom
        .rsplit("RESULT")
        .nth(1)
        .and_then(|result| serde_json::from_str(result).ok());
    result.unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

#[test]
#[ignore = "needs Chromium"]
fn pages_fit_follow_the_colour_scheme_and_run_nothing() {
    let ring = benched(degraded(4), |hops| 0.5 + 0.7 * hops as f64);
    let sides = [ring.clone(), benched(run(4, "layout: switch"), |_| 2.0)];
    let comparison = compare::compare(
        sides
            .map(|run| Contender::of_run("run", run, false).unwrap())
            .into(),
    )
    .unwrap();
    for (page, width, dark) in [
        (report::page(&ring, Default::default()), 1100, false),
        (report::page(&hostile(), Default::default()), 380, true),
        (report::page(&degraded(64), Default::default()), 1100, true),
        (text::page(&comparison, Naming::Titles), 700, false),
    ] {
        let sound = json!({"dark": dark, "overflows": false, "clipped": 0, "scripts": 0, "fetched": 0, "curves": true});
        assert_eq!(measure(&page, width, dark), sound, "{:?}", page.title);
    }
}
