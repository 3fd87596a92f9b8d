//! Reads the sanitizer's logs of all processes into one report, also while the processes run.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use streamgate_hazards::{
    Kind,
    log::{self, Entry, UNLOGGED},
};
use streamgate_reports::sanitized::{Coverage, Finding, Frame, Sanitized, Severity, Stack};

use super::{
    config::SanitizerConfig,
    counters::{Counters, Totals},
    order,
    symbols::Symbols,
    wording::{self, finding},
};
use crate::workspace::Workspace;

/// Findings of one kind are merged if they agree in this many frames of the call at fault, and in their
/// Python lines. Races must agree in both their stacks.
const MERGED_FRAMES: usize = 4;
/// The shortest time between two comparisons of the ranks' orders, while they run.
const ORDER_INTERVAL: Duration = Duration::from_millis(200);
/// The stored kind of a finding whose real kind is not known.
const UNREADABLE: &str = "unreadable";

/// What the sanitizer or the guard saw in all processes.
#[derive(Clone, Debug, Default)]
pub struct SanitizerReport {
    /// The form that results and `sanitize --json` have.
    pub stored: Sanitized,
    /// How often each of the stored findings was made, in all processes.
    pub counts: Vec<u64>,
    /// The kind and the headline of the first error whose kind is known.
    pub first_error: Option<(Kind, String)>,
    /// Why findings may be missing, if they may.
    pub gap: Option<String>,
}

pub struct LogReader<'a> {
    folder: &'a Path,
    config: &'a SanitizerConfig,
    symbols: Symbols<'a>,
    logs: BTreeMap<PathBuf, LogState>,
    report: SanitizerReport,
    /// Pairs of a log and the index of a finding that its process has made.
    made_by: BTreeSet<(PathBuf, usize)>,
    /// The process and the site of each call in an inversion that has been reported.
    inversions: BTreeSet<[(PathBuf, u32); 3]>,
    last_comparison: Instant,
}

/// How far one process's log has been read.
#[derive(Default)]
struct LogState {
    bytes_read: usize,
    /// The library that each row of the process's counters belongs to.
    libraries: BTreeMap<usize, String>,
    /// Provisional findings, each reported only if its counter ends above zero.
    provisional: Vec<(usize, Entry)>,
    /// Pairs of a counter and the index of the finding whose repeats it counts.
    counted: Vec<(usize, usize)>,
    python_frames: HashMap<u64, Frame>,
    sites: HashMap<u32, log::Stack>,
}

impl<'a> LogReader<'a> {
    pub fn new(folder: &'a Path, workspace: &'a Workspace, config: &'a SanitizerConfig) -> Self {
        Self {
            folder,
            config,
            symbols: Symbols::new(workspace),
            logs: BTreeMap::new(),
            report: SanitizerReport::default(),
            made_by: BTreeSet::new(),
            inversions: BTreeSet::new(),
            last_comparison: Instant::now(),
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
        if self.last_comparison.elapsed() >= ORDER_INTERVAL {
            self.compare_orders();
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
        self.compare_orders();
        let mut counts = HashMap::<usize, u64>::new();
        let (mut totals, mut coverage) = (Totals::default(), Coverage::default());
        for (path, mut state) in std::mem::take(&mut self.logs) {
            let counters = Counters::read(&path);
            totals.add(&counters, &state.libraries);
            counters.add_coverage(&mut coverage);
            for (counter, entry) in std::mem::take(&mut state.provisional) {
                if counters.finding(counter) > 0 {
                    let index = self.add_entry(&path, &state, entry);
                    state.counted.extend(index.map(|index| (counter, index)));
                }
            }
            for &(counter, index) in &state.counted {
                *counts.entry(index).or_default() += counters.finding(counter);
            }
            if let count @ 1.. = counters.finding(UNLOGGED) {
                let message = format!(
                    "{count} {} not in the log: the process could not write it, or had 1000 others",
                    if count == 1 { "finding is" } else { "findings are" }
                );
                self.add_gap(&path, Severity::Error, message);
            } else if is_longer(&path, state.bytes_read) {
                self.add_gap(&path, Severity::Note, "a log ends in the middle of a line".into());
            }
        }
        let stored = Sanitized {
            findings: self.report.stored.findings,
            coverage: self.config.races.then_some(coverage),
            ..totals.into_stored()
        };
        let counts = (0..stored.findings.len())
            .map(|index| counts.get(&index).copied().unwrap_or(1))
            .collect();
        SanitizerReport { stored, counts, ..self.report }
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
                Ok(Entry::PythonLine { id, function, file, line }) => {
                    let (function, source) = (Some(function), Some(format!("{file}:{line}")));
                    state.python_frames.insert(
                        id,
                        Frame { library: Frame::PYTHON.into(), address: 0, function, source },
                    );
                }
                Ok(Entry::Site { id, stack }) => _ = state.sites.insert(id, stack),
                Ok(Entry::Counted { counter, finding }) => {
                    let index = self.add_entry(path, state, *finding);
                    state.counted.extend(index.map(|index| (counter, index)));
                }
                Ok(entry) => _ = self.add_entry(path, state, entry),
                Err(_) => {
                    let line = String::from_utf8_lossy(line);
                    let message = format!("a line of a log is damaged: {}", line.trim_end());
                    self.add_gap(path, Severity::Note, message);
                }
            }
        }
    }

    /// Reports the collectives that two ranks have issued in opposite orders.
    fn compare_orders(&mut self) {
        self.last_comparison = Instant::now();
        let logs = std::mem::take(&mut self.logs);
        let processes = Vec::from_iter(&logs);
        let rings = Vec::from_iter(logs.keys().map(|path| order::read_ring(path)));
        for inversion in order::inversions(&rings) {
            let calls = [inversion.first[1], inversion.first[0], inversion.second[1]];
            // A site that has not been read yet will be there at the next comparison.
            let [Some(later), Some(earlier), Some(other)] =
                calls.map(|(process, call)| processes[process].1.sites.get(&call.site))
            else {
                continue;
            };
            if self
                .inversions
                .insert(calls.map(|(process, call)| (processes[process].0.clone(), call.site)))
            {
                let message = wording::inversion(&inversion, [&earlier.call, &later.call]);
                let sites = [("use", later), ("earlier", earlier), ("other-rank", other)]
                    .into_iter()
                    .zip(calls);
                let stacks = sites
                    .map(|((role, site), (process, _))| {
                        self.with_symbols(processes[process].1, role, site)
                    })
                    .collect();
                self.add_finding(
                    processes[calls[0].0].0,
                    Kind::CommunicatorOrder,
                    true,
                    &message,
                    stacks,
                );
            }
        }
        self.logs = logs;
    }

    fn with_symbols(&mut self, state: &LogState, role: &str, stack: &log::Stack) -> Stack {
        let frames =
            stack.frames.iter().flat_map(|(file, address)| match file.as_os_str().is_empty() {
                true => state.python_frames.get(address).cloned().into_iter().collect(),
                false => self.symbols.frames(file, *address),
            });
        Stack { role: role.into(), frames: frames.collect(), call: stack.call.clone() }
    }

    /// Adds an entry that is a finding, and returns the finding's index.
    fn add_entry(&mut self, log: &Path, state: &LogState, entry: Entry) -> Option<usize> {
        let Entry::Finding { kind, is_certain, message, stacks, .. } = entry else { return None };
        let stacks =
            stacks.iter().map(|(role, stack)| self.with_symbols(state, role, stack)).collect();
        Some(self.add_finding(log, kind, is_certain, &message, stacks))
    }

    fn add_finding(
        &mut self,
        log: &Path,
        kind: Kind,
        is_certain: bool,
        message: &str,
        stacks: Vec<Stack>,
    ) -> usize {
        let finding = finding(kind.to_string(), message, stacks);
        let severity = match is_certain {
            _ if self.config.suppressions.cover(kind, &finding) => Severity::Suppressed,
            true if kind.is_warning() => Severity::Warning,
            true => Severity::Error,
            false => Severity::Note,
        };
        if severity == Severity::Error {
            self.report.first_error.get_or_insert_with(|| (kind, finding.headline()));
        }
        self.add(log, severity, finding, kind.is_race())
    }

    /// Records that a part of a log is lost. It is an error only if a finding is known to be in it.
    fn add_gap(&mut self, log: &Path, severity: Severity, message: String) {
        self.report.gap.get_or_insert_with(|| message.clone());
        self.add(log, severity, finding(UNREADABLE.into(), &message, Vec::new()), false);
    }

    /// Adds the finding, or counts one more process for an equal finding. Returns its index.
    fn add(&mut self, log: &Path, severity: Severity, finding: Finding, is_race: bool) -> usize {
        fn key(finding: &Finding, is_race: bool) -> impl Iterator<Item = &Frame> {
            let stacks = finding.stacks.iter().enumerate();
            let stacks = stacks
                .filter(move |(index, stack)| *index == 0 || is_race && stack.role == "earlier");
            let frames = stacks.flat_map(|(_, stack)| stack.frames.iter().enumerate());
            frames
                .filter(move |(depth, frame)| {
                    is_race || *depth < MERGED_FRAMES || frame.library == Frame::PYTHON
                })
                .map(|(_, frame)| frame)
        }
        let finding = Finding { severity: severity.to_string(), ..finding };
        let findings = &mut self.report.stored.findings;
        let known = findings.iter().position(|known| {
            (&known.kind, &known.severity) == (&finding.kind, &finding.severity)
                && key(known, is_race).eq(key(&finding, is_race))
        });
        let index = known.unwrap_or(findings.len());
        findings.extend(known.is_none().then_some(finding));
        if self.made_by.insert((log.into(), index)) {
            findings[index].processes += 1;
        }
        index
    }
}

fn is_longer(path: &Path, bytes: usize) -> bool {
    fs::metadata(path).is_ok_and(|file| file.len() > bytes as u64)
}
