//! The harness's side of the sanitizer and the guard: switching them on, and reading their logs.

mod logs;
mod suppressions;
mod symbols;

use std::{ffi::OsString, path::Path};

pub use logs::Logs;
use streamgate_hazards::log::{FOLDER_VARIABLE, GUARD_VARIABLE, SANITIZE_VARIABLE};
pub use suppressions::Suppressions;

use crate::{cli::Sanitizing, error::Result};

const USUAL_QUARANTINE: u32 = 64;

/// What the preloaded library is to do.
#[derive(Clone, Default)]
pub struct Watch {
    /// The size of the quarantine, if the sanitizer is on.
    pub sanitize: Option<u32>,
    pub guard: bool,
    pub suppressions: Suppressions,
}

impl Watch {
    pub fn new(sanitize: bool, guard: bool, options: &Sanitizing) -> Result<Self> {
        let suppressions = options
            .suppressions
            .as_deref()
            .map(Suppressions::read)
            .transpose()?
            .unwrap_or_default();
        Ok(Self {
            sanitize: sanitize.then_some(options.quarantine.unwrap_or(USUAL_QUARANTINE)),
            guard,
            suppressions,
        })
    }

    pub fn is_on(&self) -> bool {
        self.sanitize.is_some() || self.guard
    }

    pub fn keeps_streams(&self) -> bool {
        self.guard || self.sanitize.is_some_and(|quarantine| quarantine > 0)
    }

    pub fn variables(&self, logs: &Path) -> impl Iterator<Item = (&'static str, OsString)> + use<> {
        let switches =
            [(SANITIZE_VARIABLE, self.sanitize), (GUARD_VARIABLE, self.guard.then_some(1))];
        let switches = switches
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?.to_string().into())));
        switches.chain([(FOLDER_VARIABLE, logs.into())])
    }
}
