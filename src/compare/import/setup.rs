//! The conditions under which a trial ran, as far as its output tells them.

use std::collections::BTreeMap;

use crate::units::shortened;

const LONGEST_VALUE: usize = 60;

/// Values by the name of the condition, such as `device`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setup(BTreeMap<&'static str, String>);

impl Setup {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn set(&mut self, name: &'static str, value: String) {
        self.0.insert(name, value);
    }

    pub fn forget(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// Whether the two state different values for `name`. What only one of them states is no difference.
    pub fn differs_in(&self, other: &Self, name: &str) -> bool {
        self.get(name)
            .zip(other.get(name))
            .is_some_and(|(a, b)| a != b)
    }

    pub fn differs(&self, other: &Self) -> bool {
        self.0.keys().any(|name| self.differs_in(other, name))
    }

    /// Takes over what `other` states and this does not.
    pub fn complete(&mut self, other: &Self) {
        for (name, value) in &other.0 {
            self.0.entry(name).or_insert_with(|| value.clone());
        }
    }

    /// `device mlx5_0` and the like, for each name that is `wanted`.
    pub fn describe(&self, wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let stated = self.0.iter().filter(|(name, _)| wanted(name));
        stated
            .map(|(name, value)| format!("{name} {}", shortened(value, LONGEST_VALUE)))
            .collect()
    }
}
