//! An Ansible inventory, as far as it says how to log in to its hosts.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::fabric;

const EVERY_HOST: &str = "all";
const BY_HAND: &str = "Name the fabric's hosts on the command line.";

type Variables = BTreeMap<String, String>;

#[derive(Default)]
pub struct Inventory {
    hosts: BTreeMap<String, Variables>,
    groups: BTreeMap<String, BTreeSet<String>>,
    /// The variables of all groups, which have the same hosts if the inventory is accepted.
    shared: Variables,
}

impl Inventory {
    /// `lines` have no comments.
    pub fn of_ini(lines: &[&str]) -> Self {
        let mut inventory = Self::default();
        let mut section = EVERY_HOST;
        for line in lines {
            if let Some(name) = line.strip_prefix('[') {
                section = name.trim_end_matches(']');
            } else if section.ends_with(":vars") {
                inventory.shared.extend(assignment(line));
            } else if !section.ends_with(":children") {
                let mut words = line.split_whitespace();
                let name = words.next().unwrap_or_default();
                inventory.add(section, name, words.filter_map(assignment).collect());
            }
        }
        inventory
    }

    pub fn of_yaml(text: &str) -> Result<Self, String> {
        let root = fabric::keys_as_json(text);
        // YAML takes a non-breaking space for a letter.
        if !root.is_object() || text.contains('\u{a0}') {
            return Err(format!("this is not YAML that hopring can read. {BY_HAND}"));
        }
        let mut inventory = Self::default();
        inventory.add_yaml_groups(&root);
        Ok(inventory)
    }

    fn add_yaml_groups(&mut self, groups: &Value) {
        for (name, group) in groups.as_object().into_iter().flatten() {
            self.shared.extend(yaml_variables(&group["vars"]));
            for (host, variables) in group["hosts"].as_object().into_iter().flatten() {
                self.add(name, host, yaml_variables(variables));
            }
            self.add_yaml_groups(&group["children"]);
        }
    }

    fn add(&mut self, group: &str, host: &str, variables: Variables) {
        self.hosts.entry(host.into()).or_default().extend(variables);
        if group != EVERY_HOST {
            self.groups
                .entry(group.into())
                .or_default()
                .insert(host.into());
        }
    }

    /// Each host as ssh takes it.
    pub fn logins(&self) -> Result<Vec<String>, String> {
        if self
            .groups
            .values()
            .any(|hosts| hosts.len() != self.hosts.len())
        {
            let names: Vec<&str> = self.groups.keys().map(String::as_str).collect();
            return Err(format!(
                "its groups differ ({}), so it may list other machines. {BY_HAND}",
                names.join(", ")
            ));
        }
        let mut logins = Vec::new();
        for (name, own) in &self.hosts {
            if self.variable(own, "port").is_some_and(|port| port != "22") {
                return Err(format!(
                    "{name} has a port of its own. Put that in an ssh config file, for --ssh-config. {BY_HAND}"
                ));
            }
            let host = self.variable(own, "host").unwrap_or(name);
            logins.push(match self.variable(own, "user") {
                Some(user) => format!("{user}@{host}"),
                None => host.clone(),
            });
        }
        Ok(logins)
    }

    /// A host's `ansible_NAME` or `ansible_ssh_NAME`, or else its group's.
    fn variable<'a>(&'a self, own: &'a Variables, name: &str) -> Option<&'a String> {
        for variables in [own, &self.shared] {
            for prefix in ["ansible_", "ansible_ssh_"] {
                if let Some(value) = variables.get(&format!("{prefix}{name}")) {
                    return Some(value);
                }
            }
        }
        None
    }
}

fn assignment(text: &str) -> Option<(String, String)> {
    let (name, value) = text.split_once('=')?;
    Some((
        name.trim().into(),
        value.trim().trim_matches(['"', '\'']).into(),
    ))
}

fn yaml_variables(map: &Value) -> Variables {
    let mut variables = Variables::new();
    for (name, value) in map.as_object().into_iter().flatten() {
        if let Some(text) = value.as_str() {
            variables.insert(name.clone(), text.into());
        }
    }
    variables
}
