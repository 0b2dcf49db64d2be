//! An inspection as plain text for a terminal.

mod cards;
mod gpus;
mod lines;
mod names;
mod tree;

use super::{GpuPath, Inspected, Inspection};
use crate::fabric::FileName;
use crate::record::finding::Severity;
use crate::units::count;
use lines::Lines;
use names::known;

pub fn render(all: &Inspection, file: &FileName) -> String {
    let mut out = Lines::default();
    for inspected in &all.machines {
        machine(&mut out, all, inspected);
        out.line("");
    }
    out.wrapped("", &outlook(all, file));
    out.into_text()
}

fn machine(out: &mut Lines, all: &Inspection, inspected: &Inspected) {
    let Inspected { name, machine, .. } = inspected;
    summary(out, inspected);
    cards::write(out, machine);
    tree::write(out, machine);
    let paths: Vec<&GpuPath> = all
        .gpu_paths
        .iter()
        .filter(|path| path.node == *name)
        .collect();
    gpus::write(out, machine, &paths);
    for finding in &all.findings {
        if finding.node.as_ref() != Some(name) {
            continue;
        }
        let severity = format!("{:?}", finding.severity).to_lowercase();
        out.heading(&format!("{severity}: {}", finding.code));
        out.wrapped("  ", &finding.cause);
        out.wrapped("  ", &finding.fix);
    }
}

fn outlook(all: &Inspection, file: &FileName) -> String {
    let warnings = all
        .findings
        .iter()
        .filter(|finding| finding.severity != Severity::Info)
        .count();
    let found = if warnings == 0 {
        "Nothing was seen that would hold a job back.".into()
    } else {
        format!(
            "Jobs may be slower than they could be: see the {} above.",
            count(warnings, "warning")
        )
    };
    format!("{found} No traffic was sent; hopring validate {file} measures the fabric.")
}

fn summary(out: &mut Lines, inspected: &Inspected) {
    let machine = &inspected.machine;
    let product = machine.product.as_deref().unwrap_or("unknown product");
    let mut title = format!("{}: {product}", inspected.name);
    if machine.virtualised {
        title += " (virtual machine)";
    }
    out.wrapped("", &title);

    let cpu = &machine.cpu;
    let roots = match inspected.root_complexes {
        Some(1) => "single".into(),
        Some(2) => "dual".into(),
        other => known(other),
    };
    out.line(&format!(
        "  sockets {}, NUMA nodes {}, root complex {roots}",
        known(cpu.sockets),
        known(cpu.numa_nodes)
    ));

    let mut governors = cpu.governors.join(" and ");
    if governors.is_empty() {
        governors = "unknown".into();
    }
    let idle = match &cpu.deepest_idle {
        Some(state) => format!("{} ({} µs)", state.name, state.exit_us),
        None => "unknown".into(),
    };
    out.wrapped(
        "  ",
        &format!("governor {governors}, deepest idle state {idle}"),
    );
}
