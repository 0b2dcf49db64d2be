//! Model names for PCI identifiers: the common ones built in, the rest from the system's `pci.ids`.

use crate::facts::products;

const DATABASES: [&str; 3] = [
    "/usr/share/misc/pci.ids",
    "/usr/share/hwdata/pci.ids",
    "/usr/share/pci.ids",
];

/// The text of a `pci.ids` file.
pub struct Names(pub String);

impl Names {
    pub fn installed() -> Self {
        let bytes = DATABASES
            .iter()
            .find_map(|path| std::fs::read(path).ok())
            .unwrap_or_default();
        Self(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn model(&self, id: (u16, u16)) -> Option<String> {
        products::name(id)
            .or_else(|| self.listed(id))
            .map(Into::into)
    }

    fn listed(&self, (vendor, device): (u16, u16)) -> Option<&str> {
        let (_, section) = self.0.split_once(&format!("\n{vendor:04x}  "))?;
        let start = format!("\t{device:04x}  ");
        let mut entries = section
            .lines()
            .skip(1)
            .take_while(|line| line.starts_with(['\t', '#']));
        entries.find_map(|line| line.strip_prefix(&start))
    }
}
