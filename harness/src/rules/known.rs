//! The `[[known-failure]]` tables of a policy, and the file of `--known-failures`.

use std::{fs, path::Path};

use serde::Deserialize;
use streamgate_reports::{Cell, Outcome, paths::Paths};
use toml::{Spanned, value::Date};

use crate::{
    cases,
    cell::{PlannedCell, Selected},
    error::{Context, Result},
    input::Source,
    judge::Signature,
    redacted_toml::redacted_toml,
    secrets,
    spec::CaseSpec,
    stack::NAME_SEPARATOR,
};

const SCHEMA: u32 = 1;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownFailure {
    pub case: Spanned<String>,
    /// The stack that the entry is for. `None` means every stack.
    pub stack: Option<Spanned<String>>,
    /// The collective library's version, or its first numbers. `None` means every version.
    version: Option<Spanned<String>>,
    signature: Spanned<String>,
    /// For a launch-path case, the conditions that are accepted. `None` means every condition.
    conditions: Option<Spanned<Vec<String>>>,
    /// The last day on which the failure is accepted.
    pub expires: Date,
    #[serde(default)]
    reason: String,
    #[serde(skip)]
    pub is_in_policy: bool,
}

/// The file of `--known-failures`.
pub struct KnownFailures {
    source: Source,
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

/// The names by which an entry may mean the cell's stack. A policy's stack has only its own.
fn stack_names(cell: &Cell, is_in_policy: bool) -> Vec<String> {
    let named = cell.stack_name.iter().flat_map(|name| name.split(NAME_SEPARATOR));
    let parts = named.chain([&*cell.rccl, &*cell.runtime]).filter(|_| !is_in_policy);
    [cell.stack()].into_iter().chain(parts.map(Into::into)).collect()
}

impl KnownFailure {
    /// Refuses an entry that no failure could match, whatever the run.
    pub fn check(&self, source: &Source) -> Result<()> {
        (self.signature.get_ref().parse::<Signature>())
            .map_err(|problem| source.error(self.signature.span(), problem))?;
        if let Some(conditions) = &self.conditions
            && (conditions.get_ref().is_empty() || !self.case.get_ref().starts_with(Paths::PREFIX))
        {
            let problem = format!(
                "`conditions` lists at least one, and only a `{}` case has any",
                Paths::PREFIX
            );
            return Err(source.error(conditions.span(), problem));
        }
        let is_version = |text: &str| text.split('.').all(|number| number.parse::<u32>().is_ok());
        match self.version.as_ref().filter(|version| !is_version(version.get_ref())) {
            Some(wrong) => {
                Err(source.error(wrong.span(), "a version is like \"2.27.7\" or \"2.27\""))
            }
            None => Ok(()),
        }
    }

    /// `None` for an entry that [`KnownFailure::check`] refuses.
    pub fn signature(&self) -> Option<Signature> {
        self.signature.get_ref().parse().ok()
    }

    /// Whether the entry is about the cell's case, stack and version.
    pub fn covers(&self, cell: &Cell) -> bool {
        let has_version = |wanted: &Spanned<String>| {
            let found = cell.version("collectives").unwrap_or_default();
            format!("{found}.").starts_with(&format!("{}.", wanted.get_ref()))
        };
        cell.case == *self.case.get_ref()
            && self
                .stack
                .as_ref()
                .is_none_or(|name| stack_names(cell, self.is_in_policy).contains(name.get_ref()))
            && self.version.as_ref().is_none_or(has_version)
    }

    /// Whether the cell fails just as this entry says.
    pub fn describes(&self, cell: &Cell) -> bool {
        let has_only = |accepted: &Spanned<Vec<String>>| {
            let found = cell.paths.as_ref().map_or(&[][..], |paths| &paths.conditions);
            !found.is_empty() && found.iter().all(|one| accepted.get_ref().contains(&one.condition))
        };
        cell.outcome == Outcome::Fail
            && self.conditions.as_ref().is_none_or(has_only)
            && Signature::of(cell) == self.signature()
            && self.covers(cell)
    }

    /// `today` is written as YYYY-MM-DD.
    pub fn is_expired(&self, today: &str) -> bool {
        self.expires.to_string().as_str() < today
    }

    pub fn reason_in_brackets(&self) -> String {
        if self.reason.is_empty() {
            String::new()
        } else {
            format!(" ({})", secrets::redact_assignments(&self.reason))
        }
    }
}

impl KnownFailures {
    /// One file serves runs of any filter, so an entry may name a built-in case that is not selected.
    pub fn read(path: &Path, selection: &[Selected]) -> Result<Self> {
        let source = Source::read(path, "the known failures")?;
        let file = Self { entries: source.parse::<File>(SCHEMA)?.known_failure, source };
        let built_in = cases::built_in(&Default::default());
        let cases = || built_in.iter().chain(selection.iter().map(|selected| &selected.case));
        for entry in &file.entries {
            let name = entry.case.get_ref();
            if name != CaseSpec::COMMAND && !cases().any(|case| case.name == *name) {
                let problem = "no built-in case and no scenario of this run has this whole name";
                return Err(file.source.error(entry.case.span(), problem));
            }
            entry.check(&file.source)?;
        }
        Ok(file)
    }

    /// Refuses an entry for a stack that none of the planned cells has.
    pub fn check_stacks(&self, planned: &[PlannedCell<'_>]) -> Result<()> {
        let cells = || planned.iter().filter(|cell| cell.repeat == 0).map(PlannedCell::preview);
        let names: Vec<String> = cells().flat_map(|cell| stack_names(&cell, false)).collect();
        let mut mentioned = self.entries.iter().filter_map(|entry| entry.stack.as_ref());
        let Some(unknown) = mentioned.find(|name| !names.contains(name.get_ref())) else {
            return Ok(());
        };
        let mut stacks: Vec<_> = cells().map(|cell| format!("`{}`", cell.stack())).collect();
        stacks.sort();
        stacks.dedup();
        let problem = format!("no stack has this name; the stacks are {}", stacks.join(", "));
        Err(self.source.error(unknown.span(), problem))
    }

    pub fn text(&self) -> &str {
        &self.source.text
    }

    pub fn copy_into(&self, folder: &Path) -> Result<()> {
        let copy = folder.join("known-failures.toml");
        fs::write(&copy, redacted_toml(&self.source.text))
            .or_machine_error(format_args!("cannot write {}", copy.display()))
    }
}
