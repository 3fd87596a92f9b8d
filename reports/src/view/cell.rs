//! How the reports name a cell, its stack and its outcome.

use std::path::{Component, Path, PathBuf};

use super::table::{Text, Tone};
use crate::{Cell, Outcome};

impl Cell {
    /// The cell's folder inside the result folder. `None` if its id would lead outside, as an id in
    /// an untrusted file could.
    pub fn folder_in(&self, results: &Path) -> Option<PathBuf> {
        matches!(Path::new(&self.id).components().collect::<Vec<_>>()[..], [Component::Normal(_)])
            .then(|| results.join(&self.id))
    }

    pub(super) fn variables(&self) -> String {
        self.env.iter().map(|(name, value)| format!(" {name}={value}")).collect()
    }

    /// The runtime and the `--env` variables, without the collective library.
    pub(super) fn platform(&self) -> String {
        format!("{}{}", self.runtime, self.variables())
    }

    /// The version that the cell's `runtime` or `collectives` library reported.
    pub fn version(&self, role: &str) -> Option<&str> {
        self.libraries.iter().find(|library| library.role == role)?.version.as_deref()
    }

    /// Whether the cell passed while the guard kept a destroyed stream alive.
    pub(crate) fn passed_under_guard(&self) -> bool {
        self.outcome == Outcome::Pass
            && self.sanitizer.as_ref().is_some_and(|sanitized| sanitized.kept_alive > 0)
    }

    /// The name that reports give the cell's stack.
    pub fn stack(&self) -> String {
        self.stack_name
            .clone()
            .unwrap_or_else(|| format!("{} + {}{}", self.runtime, self.rccl, self.variables()))
    }

    /// The cell's outcome in a few words, such as `FAIL lost-edge`.
    pub(crate) fn status(&self) -> Text {
        let signature = self.signature.as_deref().unwrap_or("?");
        let (words, tone) = match (self.control, self.outcome) {
            (true, _) if self.as_expected == Some(true) => {
                (format!("caught: {signature}"), Tone::Quiet)
            }
            (true, Outcome::Fail) => (format!("WRONG FAILURE: {signature}"), Tone::Unsure),
            (true, outcome) => (format!("NOT CAUGHT: {outcome}"), Tone::Unsure),
            (false, Outcome::Fail) if let Some(why) = &self.excused => {
                (format!("{signature} ({why})"), Tone::Quiet)
            }
            (false, Outcome::Pass) => {
                let data = if self.data_unchecked { ", data not checked" } else { "" };
                (format!("pass{}{data}", guard_remark([self])), Tone::Good)
            }
            (false, Outcome::Fail) => (format!("FAIL {signature}"), Tone::Bad),
            (false, Outcome::NoVerdict) => ("NO VERDICT".into(), Tone::Unsure),
            (false, Outcome::Skip) => ("skip".into(), Tone::Quiet),
        };
        Text { words, tone, cell: Some(self.id.clone()) }
    }

    pub(crate) fn title(&self) -> String {
        format!("{} on {}{}", self.case, self.stack(), self.role())
    }

    /// A value in the cell's specification, by its JSON pointer.
    pub(super) fn setting(&self, pointer: &str) -> Option<&serde_json::Value> {
        self.spec.as_ref()?.pointer(pointer)
    }

    /// The suffix that tells a control, a repeat or one `-g` of `bench` from the other cells of its case and stack.
    pub(crate) fn role(&self) -> String {
        match (self.control, self.repeat) {
            (true, _) => " (control)".into(),
            _ if self.setting("/case/is_one_of_several").is_some()
                && let Some(gpus) = self.setting("/case/gpus_per_process") =>
            {
                format!(" (-g {gpus})")
            }
            (false, 0) => String::new(),
            (false, repeat) => format!(" (repeat {repeat})"),
        }
    }

    /// Whether reports explain this cell: a control that was not caught, or any other cell that did
    /// not pass.
    pub(crate) fn needs_attention(&self) -> bool {
        if self.control { self.as_expected != Some(true) } else { self.outcome != Outcome::Pass }
    }
}

/// The remark that follows a pass, if the guard kept a stream alive in any of `cells`.
pub fn guard_remark<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> &'static str {
    if cells.into_iter().any(Cell::passed_under_guard) { ", under the guard" } else { "" }
}
