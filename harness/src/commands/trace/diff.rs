//! `streamgate trace diff`.

use std::{path::Path, process::ExitCode};

use serde_json::json;
use streamgate_reports::Verdict;
use streamgate_trace::{Keep, Trace};

use super::outcome;
use crate::{
    cli::trace_diff::Diffing,
    error::{Context, Result, exit_code},
    progress,
};

pub fn diff(arguments: &Diffing) -> Result<ExitCode> {
    let (a, b) = (arguments.a.as_path(), arguments.b.as_path());
    let [old, new] =
        [a, b].map(|path| Trace::open(path, &Keep::default()).or_usage_error(path.display()));
    let (old, new) = (old?, new?);
    let differences = streamgate_trace::diff(&old, &new);
    let (verdict, summary) = match (differences.len(), old.gpu.len()) {
        (0, 0) => (Verdict::Unproven, "NO VERDICT: neither trace has GPU events.".into()),
        (0, events) => (
            Verdict::Pass,
            format!("SAME: {events} GPU events, grouped alike on {} rows.", old.rows().len()),
        ),
        (count, events) => (
            Verdict::Defect,
            format!(
                "DIFFERENT in {count} ways: A has {events} GPU events, and B {}.",
                new.gpu.len()
            ),
        ),
    };
    if arguments.json {
        let [a, b] = [a, b].map(Path::to_string_lossy);
        progress::print(&format!(
            "{:#}\n",
            json!({ "schema": 1, "a": a, "b": b, "differences": differences })
        ));
    } else {
        let lines = differences.iter().map(|found| {
            (found.change.to_string(), format!("{:<7} {}", found.change.to_string(), found.message))
        });
        progress::print(&format!("{}{summary}\n", outcome::abridged(lines, "")));
    }
    Ok(exit_code(verdict))
}
