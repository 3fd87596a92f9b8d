//! Reads the sanitizer's logs of all processes into one report, also while the processes run.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use streamgate_hazards::{
    Kind,
    log::{self, Entry, UNLOGGED},
};
use streamgate_reports::sanitized::{Finding, Sanitized, Severity, Stack};

use super::{
    counters::{Counters, Totals},
    suppressions::Suppressions,
    symbols::Symbols,
};
use crate::workspace::Workspace;

/// Findings of one kind are merged if they agree in this many frames of the call at fault.
const MERGED_FRAMES: usize = 4;
/// The stored kind of a finding whose real kind is not known.
const UNREADABLE: &str = "unreadable";

/// What the sanitizer or the guard saw in all processes.
#[derive(Clone, Debug, Default)]
pub struct SanitizerReport {
    /// The form that results and `sanitize --json` have.
    pub stored: Sanitized,
    /// The kind and the headline of the first error whose kind is known.
    pub first_error: Option<(Kind, String)>,
    /// Why findings may be missing, if they may.
    pub gap: Option<String>,
}

pub struct LogReader<'a> {
    folder: &'a Path,
    suppressions: &'a Suppressions,
    symbols: Symbols<'a>,
    logs: BTreeMap<PathBuf, LogState>,
    report: SanitizerReport,
    /// Pairs of a log and the index of a finding that its process has made.
    made_by: BTreeSet<(PathBuf, usize)>,
}

/// How far one process's log has been read.
#[derive(Default)]
struct LogState {
    bytes_read: usize,
    /// The library that each row of the process's counters belongs to.
    libraries: BTreeMap<usize, String>,
    /// Provisional findings, each reported only if its counter ends above zero.
    provisional: Vec<(usize, Entry)>,
}

impl<'a> LogReader<'a> {
    pub fn new(folder: &'a Path, workspace: &'a Workspace, suppressions: &'a Suppressions) -> Self {
        Self {
            folder,
            suppressions,
            symbols: Symbols::new(workspace),
            logs: BTreeMap::new(),
            report: SanitizerReport::default(),
            made_by: BTreeSet::new(),
        }
    }

    /// Reads what has been logged since the last call, and returns the new findings.
    pub fn poll(&mut self) -> &[Finding] {
        let known = self.report.stored.findings.len();
        let files = fs::read_dir(self.folder).into_iter().flatten().flatten();
        // A process has counters from its start, but a log only once it has written an entry.
        let logs: BTreeSet<_> = (files.map(|entry| entry.path()))
            .filter(|path| path.extension().is_some_and(|ending| ending == "counts"))
            .map(|path| path.with_extension("log"))
            .collect();
        for path in logs {
            let mut state = self.logs.remove(&path).unwrap_or_default();
            self.read_new_lines(&path, &mut state);
            self.logs.insert(path, state);
        }
        &self.report.stored.findings[known..]
    }

    pub fn has_error(&mut self) -> bool {
        self.poll();
        self.report.first_error.is_some()
    }

    /// Reads the rest. The processes must have ended.
    pub fn finish(mut self) -> SanitizerReport {
        self.poll();
        let mut totals = Totals::default();
        for (path, state) in std::mem::take(&mut self.logs) {
            let counters = Counters::read(&path);
            totals.add(&counters, &state.libraries);
            for (counter, entry) in state.provisional {
                if counters.finding(counter) > 0 {
                    self.add_entry(&path, entry);
                }
            }
            if let count @ 1.. = counters.finding(UNLOGGED) {
                let message = format!(
                    "{count} findings are not in the log: the process could not write it, or had 1000 others"
                );
                self.add_gap(&path, Severity::Error, message);
            } else if is_longer(&path, state.bytes_read) {
                self.add_gap(&path, Severity::Note, "a log ends in the middle of a line".into());
            }
        }
        let stored = Sanitized { findings: self.report.stored.findings, ..totals.into_stored() };
        SanitizerReport { stored, ..self.report }
    }

    fn read_new_lines(&mut self, path: &Path, state: &mut LogState) {
        if !is_longer(path, state.bytes_read) {
            return;
        }
        let bytes = fs::read(path).unwrap_or_default();
        let new = bytes.get(state.bytes_read..).unwrap_or_default();
        for line in new.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"))
        {
            state.bytes_read += line.len();
            match serde_json::from_slice(line) {
                Ok(Entry::Module { row, path }) => {
                    (state.libraries.entry(row))
                        .and_modify(|name| *name = "other files".into())
                        .or_insert_with(|| self.symbols.name(&path));
                }
                Ok(entry @ Entry::Finding { tally: Some(counter), .. }) => {
                    state.provisional.push((counter, entry));
                }
                Ok(entry) => self.add_entry(path, entry),
                Err(_) => {
                    let line = String::from_utf8_lossy(line);
                    let message = format!("a line of a log is damaged: {}", line.trim_end());
                    self.add_gap(path, Severity::Note, message);
                }
            }
        }
    }

    fn add_entry(&mut self, log: &Path, entry: Entry) {
        let Entry::Finding { kind, is_certain, message, stacks, .. } = entry else { return };
        let with_symbols = |(role, stack): (String, log::Stack)| {
            let frames = stack.frames.iter();
            let frames = frames.flat_map(|(file, address)| self.symbols.frames(file, *address));
            Stack { role, frames: frames.collect(), call: stack.call }
        };
        let finding =
            finding(kind.to_string(), message, stacks.into_iter().map(with_symbols).collect());
        let severity = match is_certain {
            _ if self.suppressions.cover(kind, &finding) => Severity::Suppressed,
            true => Severity::Error,
            false => Severity::Note,
        };
        if severity == Severity::Error {
            self.report.first_error.get_or_insert_with(|| (kind, finding.headline()));
        }
        self.add(log, severity, finding);
    }

    /// Records that a part of a log is lost. It is an error only if a finding is known to be in it.
    fn add_gap(&mut self, log: &Path, severity: Severity, message: String) {
        self.report.gap.get_or_insert_with(|| message.clone());
        self.add(log, severity, finding(UNREADABLE.into(), message, Vec::new()));
    }

    /// Adds the finding, or counts one more process for an equal finding.
    fn add(&mut self, log: &Path, severity: Severity, finding: Finding) {
        let finding = Finding { severity: severity.to_string(), ..finding };
        let key = |finding: &Finding| {
            let frames = finding.stacks.iter().take(1).flat_map(|stack| &stack.frames);
            let frames: Vec<_> = frames.take(MERGED_FRAMES).cloned().collect();
            (finding.kind.clone(), finding.severity(), frames)
        };
        let findings = &mut self.report.stored.findings;
        let known = findings.iter().position(|known| key(known) == key(&finding));
        let index = known.unwrap_or(findings.len());
        findings.extend(known.is_none().then_some(finding));
        if self.made_by.insert((log.into(), index)) {
            findings[index].processes += 1;
        }
    }
}

fn is_longer(path: &Path, bytes: usize) -> bool {
    fs::metadata(path).is_ok_and(|file| file.len() > bytes as u64)
}

/// A finding with no severity yet. The first of `stacks` is that of the call at fault.
fn finding(kind: String, message: String, stacks: Vec<Stack>) -> Finding {
    let at_fault = stacks.first().cloned().unwrap_or_default();
    // CUDA's runtime only passes on what its caller asks.
    let caller = at_fault.frames.iter().find(|frame| !frame.library.contains("libcudart"));
    let library = caller.map_or("unknown code".into(), |frame| frame.library.clone());
    Finding { kind, message, call: at_fault.call, library, stacks, ..Finding::default() }
}
