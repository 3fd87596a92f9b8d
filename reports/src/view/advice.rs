//! What a failure means for a release, and the entry that would accept it as known.

use std::time::Duration;

use crate::{Cell, Level, Outcome, Results};

/// How long after the run a suggested entry expires.
const ACCEPTED_FOR: Duration = Duration::from_secs(90 * 24 * 60 * 60);

pub struct Advice {
    /// Whether the failure breaks a promise or only differs from NCCL.
    pub meaning: String,
    /// A sentence that introduces a `[[known-failure]]` table, and the table.
    pub entry: Option<(&'static str, String)>,
}

impl Advice {
    /// The advice as lines of plain text, with the TOML table indented.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![self.meaning.clone()];
        if let Some((introduction, table)) = &self.entry {
            lines.push((*introduction).into());
            lines.extend(table.lines().map(|line| format!("  {line}")));
        }
        lines
    }
}

/// The advice for a failed cell. `None` for other outcomes, for controls, and for a case that has
/// no level.
pub fn advice(results: &Results, cell: &Cell) -> Option<Advice> {
    let signature =
        cell.signature.as_deref().filter(|_| !cell.control && cell.outcome == Outcome::Fail)?;
    let meaning = match cell.level? {
        Level::Strict if cell.fails_only_strictly() => {
            "Level strict: this differs from NCCL, and breaks no documented promise.".into()
        }
        Level::Strict => format!("Level strict, but {signature} breaks a promise at any level."),
        Level::Promised => "Level promised: this breaks a promise that callers rely on.".into(),
    };
    let introduction = if results.gate.is_some() {
        "To accept it for now, add this to the policy:"
    } else {
        "To accept it for now, add this to the file of --known-failures:"
    };
    let entry = entry(results, cell, signature).filter(|_| cell.excused.is_none());
    Some(Advice { meaning, entry: entry.map(|entry| (introduction, entry)) })
}

/// Writes the `[[known-failure]]` table for a cell. The table is as narrow as possible, so that it
/// accepts no failure of another library.
fn entry(results: &Results, cell: &Cell, signature: &str) -> Option<String> {
    let stack = cell.stack();
    let has_other_stacks =
        results.subjects().any(|other| other.case == cell.case && other.stack() != stack);
    let texts = [
        ("case", Some(cell.case.as_str())),
        ("signature", Some(signature)),
        ("stack", has_other_stacks.then_some(&stack)),
        ("version", cell.version("collectives")),
    ];
    let mut table = String::from("[[known-failure]]\n");
    for (key, text) in texts {
        table.extend(text.map(|text| format!("{key} = {}\n", toml_string(text))));
    }
    if let Some(paths) = cell.paths.as_ref().filter(|paths| !paths.conditions.is_empty()) {
        let lines =
            paths.conditions.iter().map(|found| format!("  {},\n", toml_string(&found.condition)));
        table += &format!("conditions = [\n{}]\n", lines.collect::<String>());
    }
    let expires = humantime::parse_rfc3339(&results.started).ok()? + ACCEPTED_FOR;
    let expires = humantime::format_rfc3339_seconds(expires).to_string();
    Some(format!("{table}expires = {}", expires.split_once('T')?.0))
}

/// Quotes `text` as a TOML string. JSON's escapes are also valid in TOML.
fn toml_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
