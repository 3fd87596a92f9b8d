//! Gathers the logs of all processes into one account. It can be done while they run.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use streamgate_hazards::{
    Habits,
    log::{self, COUNTS, Count, Entry, MODULES, UNLOGGED},
};
use streamgate_reports::sanitized::{Caller, Finding, Ordering, Sanitized, Stack};

use super::{Suppressions, symbols::Symbols};
use crate::workspace::Workspace;

/// Findings are one if they agree in this many frames of their use.
const PLACE_FRAMES: usize = 4;

pub struct Logs<'a> {
    folder: &'a Path,
    suppressions: &'a Suppressions,
    symbols: Symbols<'a>,
    /// For each log, how many bytes of it have been read, and the file of each row of its counts.
    progress: BTreeMap<PathBuf, (usize, BTreeMap<usize, String>)>,
    findings: Vec<Finding>,
    /// Each log, with the index of a finding that its process has made.
    made: BTreeSet<(PathBuf, usize)>,
    /// Each with its log and its tally there.
    suspects: Vec<(PathBuf, usize, Entry)>,
}

/// What a log's process has counted.
struct Counters {
    rows: Vec<u64>,
    tallies: Vec<u64>,
}

impl Counters {
    fn read(log: &Path) -> Self {
        let bytes = fs::read(log.with_extension("counts")).unwrap_or_default();
        let mut words = bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
        Self { rows: words.by_ref().take(MODULES * COUNTS).collect(), tallies: words.collect() }
    }
}

impl<'a> Logs<'a> {
    pub fn new(folder: &'a Path, workspace: &'a Workspace, suppressions: &'a Suppressions) -> Self {
        Self {
            folder,
            suppressions,
            symbols: Symbols::new(workspace),
            progress: BTreeMap::new(),
            findings: Vec::new(),
            made: BTreeSet::new(),
            suspects: Vec::new(),
        }
    }

    /// The findings that are new since the last call.
    pub fn poll(&mut self) -> &[Finding] {
        let known = self.findings.len();
        let mut logs: Vec<_> = fs::read_dir(self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect();
        logs.sort();
        for path in logs
            .into_iter()
            .filter(|path| path.extension().is_some_and(|ending| ending == "counts"))
        {
            let path = path.with_extension("log");
            let (mut done, mut files) = self.progress.remove(&path).unwrap_or_default();
            let has_grown = fs::metadata(&path).is_ok_and(|file| file.len() > done as u64);
            let bytes = if has_grown { fs::read(&path).unwrap_or_default() } else { Vec::new() };
            for line in bytes
                .get(done..)
                .unwrap_or_default()
                .split_inclusive(|&byte| byte == b'\n')
                .filter(|line| line.ends_with(b"\n"))
            {
                done += line.len();
                match serde_json::from_slice(line) {
                    Ok(Entry::Module { row, path }) => {
                        _ = files
                            .entry(row)
                            .and_modify(|name| *name = "other files".into())
                            .or_insert_with(|| self.symbols.name(&path))
                    }
                    Ok(entry @ Entry::Finding { tally: Some(tally), .. }) => {
                        self.suspects.push((path.clone(), tally, entry))
                    }
                    Ok(entry) => self.add_entry(&path, entry),
                    // It can only be a finding that a full disk has torn.
                    Err(_) => self.add_unreadable(&path, String::from_utf8_lossy(line).into()),
                }
            }
            self.progress.insert(path, (done, files));
        }
        &self.findings[known..]
    }

    fn add_entry(&mut self, log: &Path, entry: Entry) {
        if let Entry::Finding { kind, is_certain, message, stacks, .. } = entry {
            self.add(log, kind.to_string(), is_certain, message, stacks);
        }
    }

    fn add_unreadable(&mut self, log: &Path, message: String) {
        self.add(log, "unreadable".into(), true, message, Vec::new());
    }

    /// What only the end of the processes settles.
    fn add_tallied(&mut self, counters: &BTreeMap<PathBuf, Counters>) {
        let count =
            |log: &Path, index: usize| counters[log].tallies.get(index).copied().unwrap_or(0);
        for (log, tally, entry) in std::mem::take(&mut self.suspects) {
            if count(&log, tally) > 0 {
                self.add_entry(&log, entry);
            }
        }
        for log in counters.keys().filter(|log| count(log, UNLOGGED) > 0) {
            let message = format!(
                "{} findings are not in the log: the process could not write it, or had 1000 others",
                count(log, UNLOGGED)
            );
            self.add_unreadable(log, message);
        }
    }

    fn add(
        &mut self,
        log: &Path,
        kind: String,
        is_certain: bool,
        message: String,
        stacks: Vec<(String, log::Stack)>,
    ) {
        let symbolised = |(role, stack): (String, log::Stack)| {
            let frames = stack
                .frames
                .iter()
                .flat_map(|(file, address)| self.symbols.frames(file, *address))
                .collect();
            Stack { role, call: stack.call, frames }
        };
        let stacks: Vec<Stack> = stacks.into_iter().map(symbolised).collect();
        let used = stacks.first().cloned().unwrap_or_default();
        // CUDA's runtime only passes on what its caller asks.
        let caller = used.frames.iter().find(|frame| !frame.library.contains("libcudart"));
        let library = caller.map_or("unknown code".into(), |frame| frame.library.clone());
        let mut finding = Finding {
            kind,
            severity: String::new(),
            message,
            call: used.call,
            library,
            processes: 0,
            stacks,
        };
        finding.severity = match () {
            () if self.suppressions.cover(&finding) => "suppressed",
            () if is_certain => "error",
            () => "note",
        }
        .into();
        let place = |finding: &Finding| {
            let frames = finding
                .stacks
                .iter()
                .take(1)
                .flat_map(|stack| stack.frames.iter().take(PLACE_FRAMES));
            (finding.kind.clone(), finding.severity.clone(), frames.cloned().collect::<Vec<_>>())
        };
        let known = self.findings.iter().position(|known| place(known) == place(&finding));
        let index = known.unwrap_or(self.findings.len());
        self.findings.extend(known.is_none().then_some(finding));
        if self.made.insert((log.into(), index)) {
            self.findings[index].processes += 1;
        }
    }

    pub fn finish(mut self) -> Sanitized {
        self.poll();
        let counters = self.progress.keys().map(|log| (log.clone(), Counters::read(log))).collect();
        self.add_tallied(&counters);
        let mut totals: BTreeMap<String, [u64; COUNTS]> = BTreeMap::new();
        for (log, (_, files)) in &self.progress {
            for (row, counts) in counters[log]
                .rows
                .chunks(COUNTS)
                .enumerate()
                .filter(|(_, counts)| counts.iter().any(|&count| count > 0))
            {
                let total = totals.entry(files.get(&row).cloned().unwrap_or_default()).or_default();
                for (column, (total, count)) in total.iter_mut().zip(counts).enumerate() {
                    *total = if column == Count::Habits as usize {
                        *total | count
                    } else {
                        *total + count
                    };
                }
            }
        }
        let sum = |count: Count| totals.values().map(|counts| counts[count as usize]).sum();
        let (kept_alive, released) = (sum(Count::Kept), sum(Count::Released));
        let caller = |(library, counts): (String, [u64; COUNTS])| {
            let of = |count: Count| counts[count as usize];
            let ordering =
                Habits(of(Count::Habits)).resemblance().map(|(variants, because)| Ordering {
                    resembles: variants.into_iter().map(Into::into).collect(),
                    because: because.into(),
                });
            let other_calls = of(Count::Calls) + of(Count::EventsMade);
            Caller {
                library,
                launches: of(Count::Launches),
                records: of(Count::Records),
                waits: of(Count::Waits),
                other_calls,
                ordering,
            }
        };
        Sanitized {
            findings: self.findings,
            libraries: totals.into_iter().map(caller).collect(),
            kept_alive,
            released,
        }
    }
}
