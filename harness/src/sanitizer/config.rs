//! The settings of the sanitizer and the guard, and the variables that pass them to a process.

use std::{ffi::OsString, path::Path};

use streamgate_hazards::log::{FOLDER_VARIABLE, GUARD_VARIABLE, RACES_VARIABLE, SANITIZE_VARIABLE};

use super::suppressions::Suppressions;
use crate::{error::Result, options::SanitizerOptions};

const DEFAULT_QUARANTINE: u32 = 64;
/// Enough for a library that remembers its last few streams. Each of HIP's streams takes dozens of
/// the driver's 4096 events, and without one a wait spins.
const QUARANTINE_FOR_CLOCKS: u32 = 8;

/// The settings of the preloaded library that is both the sanitizer and the guard.
#[derive(Clone, Default)]
pub struct SanitizerConfig {
    /// How many destroyed streams are kept from being recycled. `None` if only the guard is on.
    quarantine: Option<u32>,
    /// Whether the user asked for the sanitizer, and so for all its checks.
    pub races: bool,
    pub guard: bool,
    pub suppressions: Suppressions,
}

impl SanitizerConfig {
    /// Builds the settings, or returns `None` if neither the sanitizer nor the guard is on. A bad
    /// file of suppressions is an error in either case.
    pub fn new(options: &SanitizerOptions) -> Result<Option<Self>> {
        let suppressions = options.suppressions.as_deref().map(Suppressions::read).transpose()?;
        Ok((options.sanitize || options.guard).then(|| Self {
            quarantine: options
                .sanitize
                .then_some(options.quarantine.unwrap_or(DEFAULT_QUARANTINE)),
            races: options.sanitize,
            guard: options.guard,
            suppressions: suppressions.unwrap_or_default(),
        }))
    }

    /// The user's settings, if there are any, with the sanitizer on so that it keeps its clocks.
    pub fn with_clocks(chosen: Option<&Self>) -> Self {
        let chosen = chosen.cloned().unwrap_or_default();
        Self { quarantine: chosen.quarantine.or(Some(QUARANTINE_FOR_CLOCKS)), ..chosen }
    }

    pub fn sanitizes(&self) -> bool {
        self.quarantine.is_some()
    }

    /// Whether destroyed streams stay alive, so that no handle dangles or is reused.
    pub fn keeps_streams(&self) -> bool {
        self.guard || self.quarantine.is_some_and(|quarantine| quarantine > 0)
    }

    /// The variables that switch the library on in a process, with its logs in the folder `logs`.
    pub fn variables(&self, logs: &Path) -> impl Iterator<Item = (&'static str, OsString)> + use<> {
        let switches = [
            (SANITIZE_VARIABLE, self.quarantine),
            (RACES_VARIABLE, self.races.then_some(1)),
            (GUARD_VARIABLE, self.guard.then_some(1)),
        ];
        let switches = switches
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?.to_string().into())));
        switches.chain([(FOLDER_VARIABLE, logs.into())])
    }
}
