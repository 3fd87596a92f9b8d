//! What the readers keep in memory.

use std::collections::BTreeSet;

use foldhash::HashSet;

use crate::{GpuKind, Name};

/// What to keep besides GPU events, launches, synchronizes and arrows. Memory grows with what is kept.
#[derive(Clone, Debug)]
pub enum Keep {
    /// Keep the annotations with these names.
    Annotations(BTreeSet<String>),
    /// Keep every call and annotation.
    Everything,
}

impl Default for Keep {
    fn default() -> Self {
        Self::Annotations(BTreeSet::new())
    }
}

impl Keep {
    pub(super) fn annotation(&self, name: &str) -> bool {
        match self {
            Self::Annotations(names) => names.contains(name),
            Self::Everything => true,
        }
    }

    pub(super) fn call(&self, name: &str) -> bool {
        matches!(self, Self::Everything)
            || GpuKind::issued_by(name).is_some()
            || ["Launch", "StreamDestroy", "Synchronize", "BeginCapture", "EndCapture"]
                .iter()
                .any(|part| name.contains(part))
    }
}

/// Interns names, so that each distinct name is stored once.
#[derive(Default)]
pub struct Names(HashSet<Name>);

impl Names {
    pub(super) fn get(&mut self, text: &str) -> Name {
        self.0.get(text).cloned().unwrap_or_else(|| {
            let name = Name::from(text);
            self.0.insert(name.clone());
            name
        })
    }
}
