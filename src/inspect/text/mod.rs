//! An inspection as plain text for a terminal.

mod cards;
mod gpus;
mod text;
mod tree;

use super::{Inspected, Inspection};
use crate::record::finding::Severity;
use crate::units::count;
use text::{Page, known};

pub fn render(all: &Inspection) -> String {
    let page = |inspected: &Inspected| {
        let (mut page, machine) = (Page::default(), &inspected.machine);
        summary(&mut page, inspected);
        cards::write(&mut page, machine);
        tree::write(&mut page, machine);
        gpus::write(
            &mut page,
            machine,
            &Vec::from_iter(all.gpu_paths.iter().filter(|p| p.node == inspected.name)),
        );
        let findings = all
            .findings
            .iter()
            .filter(|finding| finding.node.as_ref() == Some(&inspected.name));
        for finding in findings {
            page.heading(&format!(
                "{}: {}",
                format!("{:?}", finding.severity).to_lowercase(),
                finding.code
            ));
            page.wrapped("  ", &finding.cause);
            page.wrapped("  ", &finding.fix);
        }
        page.0
    };
    let mut ending = Page::default();
    ending.wrapped("", &outlook(all));
    all.machines
        .iter()
        .map(page)
        .chain([ending.0])
        .collect::<Vec<_>>()
        .join("\n")
}

fn outlook(all: &Inspection) -> String {
    let found = match all
        .findings
        .iter()
        .filter(|finding| finding.severity != Severity::Info)
        .count()
    {
        0 => "Nothing was seen that would hold a job back.".into(),
        some => format!(
            "Jobs may be slower than they could be: see the {} above.",
            count(some, "warning")
        ),
    };
    found + " No traffic was sent; hopring validate FILE measures the fabric."
}

fn summary(
    page: &mut Page,
    Inspected {
        name,
        root_complexes,
        machine,
    }: &Inspected,
) {
    let cpu = &machine.cpu;
    let kind = if machine.virtualised {
        " (virtual machine)"
    } else {
        ""
    };
    page.wrapped(
        "",
        &format!(
            "{name}: {}{kind}",
            machine.product.as_deref().unwrap_or("unknown product")
        ),
    );
    let roots = root_complexes.map(|count| match count {
        1 => "single".into(),
        2 => "dual".into(),
        _ => count.to_string(),
    });
    let (sockets, nodes) = (known(cpu.sockets), known(cpu.numa_nodes));
    page.line(&format!(
        "  sockets {sockets}, NUMA nodes {nodes}, root complex {}",
        known(roots)
    ));
    let governors = known(Some(cpu.governors.join(" and ")).filter(|names| !names.is_empty()));
    let idle = known(
        cpu.deepest_idle
            .as_ref()
            .map(|state| format!("{} ({} µs)", state.name, state.exit_us)),
    );
    page.wrapped(
        "  ",
        &format!("governor {governors}, deepest idle state {idle}"),
    );
}
