//! Reads the `key=value` lines of a keyfile, a `.network` file or an `ifcfg` file.

/// A line that sets a key. Before any heading, the section is "".
pub struct Entry {
    section: String,
    pub key: String,
    pub words: Vec<String>,
}

pub struct Keys(Vec<Entry>);

impl Keys {
    pub fn of(text: &[u8]) -> Self {
        let text = String::from_utf8_lossy(text);
        let mut entries: Vec<Entry> = Vec::new();
        let mut section = "";
        let mut goes_on = false;
        for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
            if line.starts_with(['#', ';']) {
                continue;
            }
            if goes_on && let Some(entry) = entries.last_mut() {
                entry.words.extend(words(line));
            } else if let Some((key, value)) = line.split_once('=') {
                entries.push(Entry {
                    section: section.into(),
                    key: key.trim_start_matches("export ").trim().into(),
                    words: words(value),
                });
            } else if line.starts_with('[') {
                section = line;
            }
            goes_on = line.ends_with('\\');
        }
        Self(entries)
    }

    pub fn in_section(&self, section: &str) -> Vec<&Entry> {
        self.0
            .iter()
            .filter(|entry| entry.section == section)
            .collect()
    }

    /// The words of every line that sets one of `keys` in one of `sections`.
    pub fn values(&self, sections: &[&str], keys: &[&str]) -> Vec<&str> {
        let mut values = Vec::new();
        for entry in &self.0 {
            if sections.contains(&entry.section.as_str()) && keys.contains(&entry.key.as_str()) {
                values.extend(entry.words.iter().map(String::as_str));
            }
        }
        values
    }

    pub fn last(&self, section: &str, keys: &[&str]) -> Option<&str> {
        self.values(&[section], keys).pop()
    }
}

fn words(value: &str) -> Vec<String> {
    value
        .split([' ', '\t', ';', '"', '\'', '\\'])
        .filter(|word| !word.is_empty())
        .take_while(|word| !word.starts_with('#'))
        .map(str::to_owned)
        .collect()
}
