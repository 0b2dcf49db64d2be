//! Tells the managers that ports leave their files, or return to them.

use std::io;

use super::edit::Edit;
use crate::node::host::{Host, inventory, program};
use crate::plan::change::Change;
use crate::plan::setting::{Item, Setting};
use crate::plan::state::Manager;

/// ifupdown2 remembers a port that it has brought up, and would clear it at the first `ifreload` that misses it.
pub fn let_go(edit: &Edit) -> io::Result<()> {
    for port in edit
        .takes()
        .iter()
        .filter(|_| edit.manager == Manager::Ifupdown)
    {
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
    let network_manager = program::is_running("NetworkManager.service");
    let mut commands: Vec<(&str, Vec<&str>)> = Vec::new();
    if edits
        .iter()
        .any(|edit| edit.manager == Manager::Netplan && edit.gives_back())
    {
        commands.push(("netplan", vec!["generate"]));
    }
    if network_manager
        && edits
            .iter()
            .any(|edit| !matches!(edit.manager, Manager::Ifupdown | Manager::Networkd))
    {
        commands.push(("nmcli", vec!["connection", "reload"]));
    }
    let by_ifup = |edit: &&Edit| {
        edit.manager == Manager::Ifupdown || (edit.manager == Manager::Ifcfg && !network_manager)
    };
    let ports = edits
        .iter()
        .filter(|edit| edit.gives_back())
        .filter(by_ifup)
        .flat_map(|edit| &edit.giving_back);
    commands.extend(ports.map(|port| ("ifup", vec![port.as_str()])));
    let failure = |(tool, arguments): &(&str, Vec<&str>)| {
        Some(format!(
            "{}. Run `{tool} {}` there",
            run(tool, arguments).err()?,
            arguments.join(" ")
        ))
    };
    commands.iter().filter_map(failure).collect()
}

/// The files of a manager that is not installed are nobody's.
fn run(tool: &str, arguments: &[&str]) -> io::Result<()> {
    program::find(tool).map_or(Ok(()), |tool| program::run(&tool, arguments).map(drop))
}
