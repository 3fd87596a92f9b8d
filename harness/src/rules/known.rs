//! The `[[known-failure]]` tables of a policy, and the file of `--known-failures`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use streamgate_reports::{Cell, Outcome};
use streamgate_workloads::journal::Signature;
use toml::{Spanned, value::Date};

use crate::{
    cases::{self, Selected},
    cell::Trial,
    error::{Context, Result},
    input::{self, Source},
};

const SCHEMA: u32 = 1;
const NOUN: &str = "the known failures";

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownFailure {
    pub case: Spanned<String>,
    /// Every stack, if none is named.
    pub stack: Option<Spanned<String>>,
    /// The collective library's version, or its first numbers. Every version, if none is given.
    version: Option<Spanned<String>>,
    pub signature: Spanned<String>,
    /// The last day on which it is accepted.
    pub expires: Date,
    #[serde(default)]
    reason: String,
}

/// The file of `--known-failures`.
pub struct KnownFailures {
    path: PathBuf,
    text: String,
    pub entries: Vec<KnownFailure>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct File {
    #[serde(rename = "schema")]
    _schema: Option<u32>,
    #[serde(default)]
    known_failure: Vec<KnownFailure>,
}

fn is_signature(name: &str) -> bool {
    serde_json::from_value::<Signature>(name.into()).is_ok()
        || name.parse::<streamgate_trace::Check>().is_ok()
        || ["regression", "backend-parity"].contains(&name)
}

/// The names by which an entry may mean the cell's stack. A policy's stack has only its own.
fn stack_names(cell: &Cell) -> Vec<String> {
    let parts = [&cell.rccl, &cell.runtime].into_iter().filter(|_| cell.stack_name.is_none());
    [cell.stack()].into_iter().chain(parts.cloned()).collect()
}

impl KnownFailure {
    /// Refuses an entry that no failure could match, whatever the run.
    pub fn check(&self, source: &Source<'_>) -> Result<()> {
        if !is_signature(self.signature.get_ref()) {
            return Err(source.error(self.signature.span(), "no failure has this signature"));
        }
        let is_version = |text: &str| text.split('.').all(|number| number.parse::<u32>().is_ok());
        match self.version.as_ref().filter(|version| !is_version(version.get_ref())) {
            Some(wrong) => {
                Err(source.error(wrong.span(), "a version is like \"2.27.7\" or \"2.27\""))
            }
            None => Ok(()),
        }
    }

    /// Whether it is about the cell's case, stack and version.
    pub fn covers(&self, cell: &Cell) -> bool {
        let has_version = |wanted: &Spanned<String>| {
            let found = cell.version("collectives").unwrap_or_default();
            format!("{found}.").starts_with(&format!("{}.", wanted.get_ref()))
        };
        cell.case == *self.case.get_ref()
            && self.stack.as_ref().is_none_or(|name| stack_names(cell).contains(name.get_ref()))
            && self.version.as_ref().is_none_or(has_version)
    }

    /// Whether the cell fails just as this entry says.
    pub fn describes(&self, cell: &Cell) -> bool {
        cell.outcome == Outcome::Fail
            && cell.signature.as_ref() == Some(self.signature.get_ref())
            && self.covers(cell)
    }

    /// `today` is written as YYYY-MM-DD.
    pub fn is_expired(&self, today: &str) -> bool {
        self.expires.to_string().as_str() < today
    }

    pub fn reason_in_brackets(&self) -> String {
        if self.reason.is_empty() { String::new() } else { format!(" ({})", self.reason) }
    }
}

impl KnownFailures {
    /// One file serves runs of any filter, so an entry may name a built-in case that is not selected.
    pub fn read(path: &Path, selection: &[Selected]) -> Result<Self> {
        let entries = input::versioned_toml::<File>(path, NOUN, SCHEMA)?.known_failure;
        let text = input::text(path, &format!("cannot read {NOUN}"))?;
        let (file, catalogue) = (Self { path: path.into(), text, entries }, cases::catalogue());
        let cases = || catalogue.iter().chain(selection.iter().map(|selected| &selected.case));
        for entry in &file.entries {
            let name = entry.case.get_ref();
            if name != "command" && !cases().any(|case| case.name() == name) {
                let problem = "no built-in case and no scenario of this run has this whole name";
                return Err(file.source().error(entry.case.span(), problem));
            }
            entry.check(&file.source())?;
        }
        Ok(file)
    }

    /// Refuses an entry for a stack that none of the trials has.
    pub fn check_stacks(&self, trials: &[Trial<'_>]) -> Result<()> {
        let cells = || trials.iter().filter(|trial| trial.repeat == 0).map(Trial::labelled);
        let names: Vec<String> = cells().flat_map(|cell| stack_names(&cell)).collect();
        let mut mentioned = self.entries.iter().filter_map(|entry| entry.stack.as_ref());
        let Some(unknown) = mentioned.find(|name| !names.contains(name.get_ref())) else {
            return Ok(());
        };
        let mut stacks: Vec<_> = cells().map(|cell| format!("`{}`", cell.stack())).collect();
        stacks.sort();
        stacks.dedup();
        let problem = format!("no stack has this name; the stacks are {}", stacks.join(", "));
        Err(self.source().error(unknown.span(), problem))
    }

    pub fn copy_into(&self, folder: &Path) -> Result<()> {
        let copy = folder.join("known-failures.toml");
        fs::write(&copy, &self.text).or_machine(format_args!("cannot write {}", copy.display()))
    }

    fn source(&self) -> Source<'_> {
        Source { noun: NOUN, path: &self.path, text: &self.text }
    }
}
