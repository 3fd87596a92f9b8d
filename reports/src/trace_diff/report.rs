//! The tables and the findings of one comparison of traces, in each format.

use std::io;

use askama::Template;

use super::timeline::{CLASSES, Timelines};
use crate::{
    Verdict, markdown, terminal,
    trace_rows::TraceRows,
    view::{Table, trace_rows},
};

/// The terminal's table has at most this many lines for each side.
const MOST_TERMINAL_LINES: usize = 32;
/// Markdown and the page list at most this many findings of one kind.
const MOST_LISTED: usize = 100;

/// One comparison of two traces, or of two folders of them.
pub struct Report {
    /// What was compared, as the user named it.
    pub paths: [String; 2],
    /// The rows of each side's traces.
    pub sides: [Vec<TraceRows>; 2],
    /// The kind and the message of each renumbering and difference.
    pub findings: Vec<(String, String)>,
    /// The verdict.
    pub verdict: Verdict,
    /// The verdict in one line.
    pub summary: String,
}

#[derive(Template)]
#[template(path = "trace_diff.html")]
struct Page<'a> {
    report: &'a Report,
    tables: [Table; 2],
    timelines: &'a [Timelines],
    /// How many pairs of traces there are, drawn or not.
    pairs: usize,
}

impl Report {
    fn tables(&self, most_lines: usize) -> [Table; 2] {
        let [before, after] = &self.sides;
        let sides = [("before".into(), &**before), ("after".into(), &**after)];
        [trace_rows::work(&sides, most_lines), trace_rows::numbering(&sides)]
    }

    /// One line for each finding, up to [`MOST_LISTED`] of each kind.
    fn listed_findings(&self) -> Vec<String> {
        let mut findings: Vec<_> = self.findings.iter().collect();
        findings.sort_by_key(|(kind, _)| (kind != "renumbered", kind));
        let mut lines = Vec::new();
        for alike in findings.chunk_by(|one, next| one.0 == next.0) {
            let line = |(kind, message): &&(String, String)| format!("{kind}: {message}");
            lines.extend(alike.iter().take(MOST_LISTED).map(line));
            if let more @ 1.. = alike.len().saturating_sub(MOST_LISTED) {
                lines.push(format!("{}: {more} more, which --json lists", alike[0].0));
            }
        }
        lines
    }

    /// The tables for a terminal, each followed by an empty line.
    pub fn terminal_tables(&self) -> String {
        self.tables(MOST_TERMINAL_LINES)
            .map(|table| terminal::draw(&table, false) + "\n\n")
            .concat()
    }

    /// The whole report, for a pull request.
    pub fn markdown(&self) -> String {
        let [a, b] = self.paths.each_ref().map(|path| markdown::escape(path));
        let mut blocks = vec![format!("Before (A): {a}. After (B): {b}.")];
        blocks.extend(self.tables(usize::MAX).iter().map(markdown::table));
        let items: Vec<_> = self
            .listed_findings()
            .iter()
            .map(|line| format!("- {}", markdown::escape(line)))
            .collect();
        blocks.extend((!items.is_empty()).then(|| items.join("\n")));
        blocks.push(format!("**{}**", markdown::escape(&self.summary)));
        blocks.join("\n\n") + "\n"
    }

    /// One page that needs no network and no script, with the `timelines` of some of the `pairs`
    /// of traces. The template escapes every value.
    pub fn html(&self, timelines: &[Timelines], pairs: usize) -> io::Result<String> {
        let page = Page { report: self, tables: self.tables(usize::MAX), timelines, pairs };
        page.render().map_err(io::Error::other)
    }
}
