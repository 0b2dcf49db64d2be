//! Tells the managers that ports leave their files, or return to them.

use std::io;

use super::edit::Edit;
use crate::node::host::{Host, inventory, program};
use crate::plan::change::Change;
use crate::plan::setting::{Item, Setting};
use crate::plan::state::Manager;

/// ifupdown2 remembers a port that it has brought up, and would clear it at the first `ifreload` that misses it.
pub fn let_go(edit: &Edit) -> io::Result<()> {
    if edit.manager != Manager::Ifupdown {
        return Ok(());
    }
    for port in edit.takes() {
        let mut host = Host::open()?;
        let was_up = inventory::indexes(&host)
            .get(port)
            .is_some_and(|(_, up)| *up);
        // It fails where the port was never brought up, which is as good.
        let _ = run("ifdown", &[port]);
        if was_up {
            host.apply(&Change::Add {
                to: Setting::new(port, Item::Up(true)),
            })?;
        }
    }
    Ok(())
}

/// Returns what went wrong. The files are right by now, so a boot would make up for any of it.
pub fn read_again(edits: &[Edit]) -> Vec<String> {
    let mut failures = Vec::new();
    for (tool, arguments) in commands(edits) {
        if let Err(error) = run(tool, &arguments) {
            failures.push(format!(
                "{error}. Run `{tool} {}` there",
                arguments.join(" ")
            ));
        }
    }
    failures
}

/// The programs that have the managers read their edited files, each with its arguments.
fn commands(edits: &[Edit]) -> Vec<(&'static str, Vec<&str>)> {
    let has_network_manager = program::is_running("NetworkManager.service");
    let mut commands = Vec::new();
    if edits
        .iter()
        .any(|edit| edit.manager == Manager::Netplan && edit.gives_back())
    {
        commands.push(("netplan", vec!["generate"]));
    }
    let concerns_network_manager = edits
        .iter()
        .any(|edit| !matches!(edit.manager, Manager::Ifupdown | Manager::Networkd));
    if has_network_manager && concerns_network_manager {
        commands.push(("nmcli", vec!["connection", "reload"]));
    }
    for edit in edits {
        let needs_ifup = edit.manager == Manager::Ifupdown
            || (edit.manager == Manager::Ifcfg && !has_network_manager);
        if needs_ifup && edit.gives_back() {
            for port in &edit.giving_back {
                commands.push(("ifup", vec![port.as_str()]));
            }
        }
    }
    commands
}

/// The files of a manager that is not installed are nobody's.
fn run(tool: &str, arguments: &[&str]) -> io::Result<()> {
    if let Some(tool) = program::find(tool) {
        program::run(&tool, arguments)?;
    }
    Ok(())
}
