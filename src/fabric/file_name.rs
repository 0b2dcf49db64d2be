//! What to call a topology's file in a command that is advised.

use std::fmt;
use std::path::Path;

use crate::text::typed;

/// The default is for a topology that was stored, whose file is not known.
#[derive(Clone, Debug, Default)]
pub struct FileName(Option<String>);

impl FileName {
    pub fn of(path: &Path) -> Self {
        Self(Some(typed(path)))
    }
}

/// Two topologies are the same, whatever their files are called.
impl PartialEq for FileName {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_deref().unwrap_or("FILE"))
    }
}
