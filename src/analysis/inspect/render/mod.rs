//! An inspection as plain text for a terminal.

mod cards;
mod gpus;
mod tree;

use super::{Inspected, Inspection};
use crate::analysis::machine::{Function, Machine};
use crate::text::printable;

const WIDTH: usize = 100;

/// Text in the making. Every line passes through [`printable`], since names come from the machine.
#[derive(Default)]
struct Page(String);

impl Page {
    fn line(&mut self, text: &str) {
        self.0.push_str(printable(text).trim_end());
        self.0.push('\n');
    }

    fn heading(&mut self, text: &str) {
        self.line("");
        self.line(text);
    }

    /// `text` after `lead`, with further lines indented to match.
    fn wrapped(&mut self, lead: &str, text: &str) {
        let indent = " ".repeat(lead.chars().count());
        let options = textwrap::Options::new(WIDTH).initial_indent(lead).subsequent_indent(&indent);
        let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
        textwrap::wrap(&printable(text), options).iter().for_each(|line| self.line(line));
    }
}

pub fn inspection(all: &Inspection) -> String {
    let page = |inspected: &Inspected| {
        let (mut page, machine) = (Page::default(), &inspected.machine);
        summary(&mut page, inspected);
        cards::write(&mut page, machine);
        tree::write(&mut page, machine);
        gpus::write(&mut page, machine, &Vec::from_iter(all.gpu_paths.iter().filter(|p| p.node == inspected.name)));
        let findings = all.findings.iter().filter(|finding| finding.node.as_ref() == Some(&inspected.name));
        for finding in findings {
            page.heading(&format!("{}: {}", format!("{:?}", finding.severity).to_lowercase(), finding.code));
            page.wrapped("  ", &finding.cause);
            page.wrapped("  ", &finding.fix);
        }
        page.0
    };
    all.machines.iter().map(page).collect::<Vec<_>>().join("\n")
}

fn summary(page: &mut Page, Inspected { name, root_complexes, machine }: &Inspected) {
    let cpu = &machine.cpu;
    let kind = if machine.virtualised { " (virtual machine)" } else { "" };
    page.wrapped("", &format!("{name}: {}{kind}", machine.product.as_deref().unwrap_or("unknown product")));
    let roots = root_complexes.map(|count| match count {
        1 => "single".into(),
        2 => "dual".into(),
        _ => count.to_string(),
    });
    let (sockets, nodes) = (known(cpu.sockets), known(cpu.numa_nodes));
    page.line(&format!("  sockets {sockets}, NUMA nodes {nodes}, root complex {}", known(roots)));
    let governors = known(Some(cpu.governors.join(" and ")).filter(|names| !names.is_empty()));
    let idle = known(cpu.deepest_idle.as_ref().map(|state| format!("{} ({} µs)", state.name, state.exit_us)));
    page.wrapped("  ", &format!("governor {governors}, deepest idle state {idle}"));
}

fn known(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "unknown".into(), |value| value.to_string())
}

/// `GPU0` or `NIC3`, for a function that has a place in the matrix.
fn label(machine: &Machine, address: &str) -> Option<String> {
    let gpu = machine.gpus.iter().position(|gpu| gpu.pci.address == address).map(|n| format!("GPU{n}"));
    gpu.or_else(|| machine.nics().position(|nic| nic.pci.address == address).map(|n| format!("NIC{n}")))
}

fn model(pci: &Function) -> &str {
    pci.model.as_deref().or(pci.id.as_deref()).unwrap_or("unknown model")
}
