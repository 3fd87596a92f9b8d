//! A cell's specification as `results.json` stores it, without secrets.

use std::env;

use serde::{Deserialize, Serialize};
use streamgate_reports::Cell;

use super::{
    arguments::shell_line,
    inputs::InputFiles,
    types::{CaseSpec, CellSpec, compact_json},
};
use crate::{
    error::{Error, Result},
    secrets::{self, REDACTED},
    variables,
};

#[derive(Serialize, Deserialize)]
pub struct SavedSpec {
    /// The fingerprint of the specification before its secrets were redacted.
    pub fingerprint: String,
    #[serde(flatten)]
    pub redacted: CellSpec,
    #[serde(default)]
    pub inputs: InputFiles,
    /// The folder that the cell's run started in, if it was merged with runs from other folders.
    pub folder: Option<String>,
}

impl SavedSpec {
    /// The cell's saved specification, or `None` if its release saved no specifications.
    pub fn of(cell: &Cell) -> Option<Self> {
        Self::deserialize(cell.spec.as_ref()?).ok()
    }
}

impl CellSpec {
    /// Fills in the fields of `cell` that say what it ran, with the secrets redacted.
    pub fn describe(&self, cell: &mut Cell, inputs: InputFiles) {
        let redacted = self.redacted();
        cell.case = self.case.name().into();
        cell.target = self.stack.target.to_string();
        cell.runtime.clone_from(&self.stack.runtime.label);
        cell.rccl.clone_from(&self.stack.collectives.label);
        cell.env.clone_from(&redacted.stack.env);
        cell.stack_name.clone_from(&self.stack.name);
        (cell.repeat, cell.control, cell.required) = (self.repeat, self.control, self.required);
        cell.arguments = redacted.arguments();
        cell.repro = shell_line(&cell.arguments);
        let saved = SavedSpec { fingerprint: self.fingerprint(), redacted, inputs, folder: None };
        cell.spec = Some(compact_json(&saved));
    }

    /// The lists of words that a user typed for another program.
    fn external_arguments(&mut self) -> impl Iterator<Item = &mut Vec<String>> {
        let command = match &mut self.case {
            CaseSpec::Command { words, .. } => Some(words),
            _ => None,
        };
        command.into_iter().chain([&mut self.options.launcher.arguments])
    }

    fn redacted(&self) -> Self {
        let mut spec = self.clone();
        for words in spec.external_arguments() {
            *words = secrets::redact_words(std::mem::take(words));
        }
        for stack in spec.baseline.iter_mut().chain([&mut spec.stack]) {
            stack.env = variables::redacted(&stack.env);
        }
        spec
    }

    /// Takes each redacted secret from the variable of its name in this process's environment.
    pub fn restore_secrets(&mut self) -> Result<()> {
        for word in self.external_arguments().flatten() {
            *word = restore_secret(word)?;
        }
        for stack in self.baseline.iter_mut().chain([&mut self.stack]) {
            for (name, value) in &mut stack.env {
                *value = restore_secret(&format!("{name}={value}"))?.split_off(name.len() + 1);
            }
        }
        Ok(())
    }
}

/// Restores a word of the form `NAME=REDACTED` from the environment. A word with no secret is kept.
pub fn restore_secret(word: &str) -> Result<String> {
    if !word.contains(REDACTED) {
        return Ok(word.into());
    }
    let name = word.split_once('=').map(|(name, _)| name).filter(|_| !word.contains(' '));
    name.and_then(|name| Some(format!("{name}={}", env::var(name).ok()?))).ok_or_else(|| {
        Error::Usage(format!(
            "the cell had a secret, which was not saved ({word}); if it is a variable of --env, \
             set it; else run the repro line by hand"
        ))
    })
}
