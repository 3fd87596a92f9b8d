//! A user's own program as a case.

use std::path::Path;

use streamgate_workloads::Workload;

use super::Trial;
use crate::{error::Result, judge::Judgement, launch::Launch};

impl Trial<'_> {
    /// On a GPU the program keeps whatever library of its own the user did not name.
    pub(super) fn command(&self, words: &[String], folder: &Path) -> Result<Judgement> {
        let usual = self.plan(Workload::Command(words.into()), 0, folder);
        let launch = Launch {
            library: usual.library.filter(|_| self.names_library()),
            holds_runtime: !self.platform.is_hardware() || self.names_runtime(),
            ranks: 1,
            gpus_per_process: 1,
            ..usual
        };
        Ok(self.start(&launch)?.0)
    }
}
